import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference as ref
from numpy.testing import assert_allclose
from random_generators import KINDS, build_random_generator
from scipy.stats import norm

import tnreupload as tnr
from tnreupload.contraction import column_engine, mps, statevector_engine

XS = np.array([-0.9, 0.2, 0.7])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("qubits", "layers"), [(1, 1), (1, 3), (2, 1), (2, 4), (3, 2), (5, 3), (8, 1), (9, 2)]
)
def test_every_engine_equals_gate_by_gate_simulation(kind, qubits, layers):
    generator, gates = build_random_generator(kind, qubits, layers)
    expected = np.array([ref.simulate_statevector(gates(x), qubits) for x in XS])
    grid = generator.build_gate_grid_at(XS[:, None])
    assert_allclose(generator.states(XS).to_dense(), expected, atol=1e-12)
    assert_allclose(statevector_engine.build_states(grid), expected, atol=1e-12)
    assert_allclose(mps.to_vectors(column_engine.to_mps(grid))[..., 0], expected, atol=1e-12)

    targets = ref.draw_random_vectors(3, qubits, seed=1)
    bras = [site.conj() for site in mps.from_vectors(targets)]
    expected_overlaps = expected @ targets.conj().T
    values, log_scales = column_engine.compute_overlaps(grid, bras)
    assert_allclose(values[..., 0] * np.exp(log_scales), expected_overlaps, atol=1e-12)
    values, log_scales = column_engine.compute_overlaps(grid, bras, paired=True)
    assert_allclose(
        values[:, 0, 0] * np.exp(log_scales[:, 0]), np.diag(expected_overlaps), atol=1e-12
    )


@pytest.mark.parametrize("engine", ["dense", "columns"])
@pytest.mark.parametrize(("kind", "layers"), [("real", 2), ("complex", 5), ("ring", 3)])
def test_traced_gradient_equals_finite_differences_of_the_simulator(kind, layers, engine):
    generator, _ = build_random_generator(kind, 4, layers)
    target = ref.draw_random_vectors(1, 4, seed=1)
    bras = mps.pad_sites(mps.from_vectors(target.conj()), 4)
    features = generator.compute_features_at(np.array([[0.3]]))
    start, base = generator.circuit.to_coordinates(generator.params, is_local=False)

    def compute_traced_overlap(coordinates):
        grid = generator.circuit.build_gate_grid(coordinates, features, base)
        if engine == "dense":
            return jnp.abs(statevector_engine.build_states(grid) @ target[0].conj())[0]
        values, log_scales = column_engine.compute_overlaps(grid, jnp.asarray(bras))
        return jnp.abs(values[0, 0, 0]) * jnp.exp(log_scales[0, 0])

    def simulate_overlap(p):
        gates = (
            ref.list_reuploading_gates(p[0], 0.3, kind)
            if kind == "ring"
            else ref.list_staircase_gates(p, 0.3)
        )
        return abs(np.vdot(target, ref.simulate_statevector(gates, 4)))

    step = 1e-6 * np.random.RandomState(2).standard_normal(start.shape)
    with jax.enable_x64(True):
        value, gradient = map(
            np.asarray, jax.jit(jax.value_and_grad(compute_traced_overlap))(start)
        )
    assert value == pytest.approx(simulate_overlap(start), abs=1e-12)
    assert 2 * np.vdot(gradient, step) == pytest.approx(
        simulate_overlap(start + step) - simulate_overlap(start - step), rel=1e-6
    )


def test_ring_of_three_layers_on_fifty_qubits():
    generator, gates = build_random_generator("ring", 50, 3)
    expected = tnr.Ensemble.from_mps([ref.simulate_mps(gates(0.2), 50)])
    states = generator.states([0.2])
    assert tnr.overlaps(expected, states)[0, 0] == pytest.approx(1, abs=1e-9)
    assert expected[0].overlap(states[0]) == pytest.approx(1, abs=1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_zero_parameters_and_noise_leave_every_qubit_in_zero(kind):
    states = build_random_generator(kind, 30, 2, scale=0)[0].states([0.0])
    assert states.expectation("Z") == pytest.approx(1)
    assert tnr.log_overlaps(states, states) == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize(
    ("noise", "x", "standard"),
    [
        (tnr.Uniform(2, 6), 5, 0.5),
        (tnr.Uniform(2, 2), 2, 0),
        (tnr.Normal(1, 2), 4, 2 * norm.cdf(1.5) - 1),
        (tnr.Uniform([0, 1], [4, 2]), [1, 1.9], [-0.5, 0.8]),
        (tnr.Normal(0, 1, dims=3), [1, -2, 0.3], 2 * norm.cdf([1, -2, 0.3]) - 1),
    ],
)
def test_staircase_standardises_its_noise(noise, x, standard):
    params = np.random.RandomState(0).standard_normal((10, 2, 2, 6))
    states = tnr.Generator(tnr.Staircase(), params, noise).states([x])
    assert_allclose(
        states.to_dense()[0],
        ref.simulate_statevector(ref.list_staircase_gates(params, standard), 3),
        atol=1e-12,
    )
    assert_allclose(states.labels["noise"], [x])


def test_each_category_has_its_own_series():
    params = np.random.RandomState(0).standard_normal((6, 2, 2, 6))
    noise = {"a": tnr.Uniform(-3, -1), "b": tnr.Uniform(1, 3)}
    generator = tnr.Generator(tnr.Staircase(), params, noise)
    states = generator.states([2.5, -2.2, 1.0])
    cases = [(params[1::2], 0.5), (params[::2], -0.2), (params[1::2], -1)]
    expected = [ref.simulate_statevector(ref.list_staircase_gates(*case), 3) for case in cases]
    assert_allclose(states.to_dense(), expected, atol=1e-12)
    assert states.labels["category"].tolist() == ["b", "a", "b"]
    assert np.all(generator.sample(50, seed=0, category="b").labels["noise"] >= 1)
    assert 400 < np.sum(generator.sample(1000, seed=0).labels["category"] == "a") < 600
    with pytest.raises(ValueError, match=r"`category` .* 'c'"):
        generator.sample(1, category="c")
    with pytest.raises(ValueError, match="outside the trained range"):
        generator.states([0.0])


def test_samples_follow_the_seed():
    generator, _ = build_random_generator("real", 3, 1)
    first, again, other = (generator.sample(4, seed=seed).to_dense() for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.allclose(first, other)


def test_extrapolation_requires_opt_in():
    params = np.array([0, 1.0]).reshape(2, 1, 1, 1)
    generator = tnr.Generator(tnr.Staircase(), params)
    with pytest.raises(ValueError, match="extrapolate=True"):
        generator.states([2])
    assert_allclose(
        generator.states([2], extrapolate=True).to_dense(), [[np.cos(0.6), np.sin(0.6)]]
    )


def test_local_chart_returns_the_papers_angles():
    generator, _ = build_random_generator("chain", 3, 2)
    circuit = generator.circuit
    coordinates, base = circuit.to_coordinates(generator.params, is_local=True)
    moved = coordinates + np.random.RandomState(1).standard_normal(coordinates.shape)
    state = statevector_engine.build_states(
        circuit.build_gate_grid(moved, generator.compute_features_at(np.array([[0.4]])), base)
    )
    expected = ref.simulate_statevector(
        ref.list_reuploading_gates(circuit.to_params(moved, base), 0.4), 3
    )
    assert ref.compute_infidelity(state, expected) < 1e-12


@pytest.mark.parametrize(
    ("build_object", "message"),
    [
        (lambda: tnr.Reuploading(0), "`layers` .* got 0"),
        (lambda: tnr.Reuploading(2.5), "an integer"),
        (lambda: tnr.Reuploading(2, "rign"), "Did you mean 'ring'"),
        (lambda: tnr.Generator("staircase", []), "`circuit`"),
        (lambda: tnr.Generator(tnr.Reuploading(2), np.zeros((3, 2, 3))), r"\(2, qubits, 3\)"),
        (lambda: tnr.Generator(tnr.Reuploading(1), np.full((1, 2, 3), np.nan)), "finite"),
        (lambda: tnr.Generator(tnr.Staircase(3), np.zeros((1, 2, 3, 6))), "layers=2"),
        (lambda: tnr.Generator(tnr.Staircase(), np.zeros((1, 2, 3, 5))), "6 or 15"),
        (lambda: build_random_generator("real", 2, 1)[0].states([[0, 0]]), "`xs` has shape"),
        (lambda: build_random_generator("chain", 100, 40)[0].states([0]).entropy(), "fewer layers"),
        (lambda: build_random_generator("ring", 100, 12)[0].states([0]).entropy(), "fewer layers"),
        (lambda: build_random_generator("chain", 100, 15)[0].states([0]).entropy(), "fewer layers"),
        (
            lambda: tnr.Generator(
                tnr.Reuploading(1),
                np.zeros((1, 1, 3)),
                {0: tnr.Uniform(0, 2), 1: tnr.Uniform(1, 3)},
            ),
            "overlap",
        ),
    ],
)
def test_invalid_input_is_named(build_object, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build_object()
