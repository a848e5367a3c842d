"""`Generator.apply` and `TransportLoss` in a user's JAX code, against plain simulators."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import quimb as qu
import reference as ref
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from random_generators import KINDS, build_random_generator

import tnreupload as tnr

SITES = [3, 0]


def reduce_vector(vector, sites):
    """Return the density matrix of `sites`, summed from its Pauli expectation values."""
    qubits, matrix = len(vector).bit_length() - 1, 0
    for indices in np.ndindex(*[4] * len(sites)):
        string = "".join("IXYZ"[index] for index in indices)
        value = np.vdot(vector, ref.build_sparse_pauli(string, sites, qubits) @ vector)
        matrix = matrix + value * ref.build_pauli_matrix(string)
    return matrix / 2 ** len(sites)


def list_gates(kind, params, x):
    if kind in ("real", "complex"):
        return ref.list_staircase_gates(params, x)
    return ref.list_reuploading_gates(params, x, kind)


def compute_observables(states, cut=2):
    density = states.compute_reduced_density_matrix(SITES)[0].ravel()
    values = [states.expectation("XZ", sites=[1, 2]), states.entropy(cut)]
    return jnp.concatenate([*values, density.real, density.imag])


def differentiate_along(function, params, x):
    """Return central differences along a random direction in `params`, and in `x`."""
    direction, step = np.random.RandomState(1).randn(*params.shape) / params.size**0.5, 1e-5
    slopes = [
        (function(params + dp, x + dx) - function(params - dp, x - dx)) / (2 * step)
        for dp, dx in [(step * direction, 0), (0, step)]
    ]
    return direction, slopes


@pytest.mark.parametrize(
    ("kind", "qubits", "differentiate"),
    [("complex", 4, jax.jacfwd), ("real", 13, jax.jacrev), ("ring", 14, jax.jacrev)],
)
def test_values_and_derivatives_match_a_simulator(kind, qubits, differentiate):
    generator = build_random_generator(kind, qubits, 2 - (kind == "ring"))[0]
    operator = ref.build_sparse_pauli("XZ", [1, 2], qubits)

    def simulate_observables(params, x):
        state = ref.simulate_statevector(list_gates(kind, params, x), qubits)
        density = reduce_vector(state, SITES).ravel()
        value = ref.compute_expectation(state[None], operator).real
        return np.r_[value, ref.compute_entropy(state[None], 2), density.real, density.imag]

    direction, expected = differentiate_along(simulate_observables, generator.params, 0.3)

    def evaluate_at(point):
        states = generator.apply(generator.params + point[0] * direction, point[1])
        assert states._is_dense == (qubits == 4)
        return (compute_observables(states),) * 2

    with jax.enable_x64(True):
        slopes, values = jax.jit(differentiate(evaluate_at, has_aux=True))(np.array([0, 0.3]))
    assert_allclose(values, simulate_observables(generator.params, 0.3), atol=1e-11)
    assert_allclose(np.transpose(slopes), expected, atol=1e-7)


@pytest.mark.parametrize("kind", ["complex", "ring"])
def test_long_chain_matches_quimb_in_single_precision(kind):
    generator = build_random_generator(kind, 100, 2, scale=0.3)[0]

    def simulate_expectation(params, x):
        state = ref.simulate_mps(list_gates(kind, params, x), 100)
        return state.local_expectation_canonical(qu.pauli("Z"), 50).real

    def compute_expectation(params, x):
        states = generator.apply(params, x)
        return states.expectation("Z", sites=50)[0], states.entropy()

    direction, expected = differentiate_along(simulate_expectation, generator.params, 0.3)
    differentiate = jax.value_and_grad(compute_expectation, (0, 1), has_aux=True)
    with jax.enable_x64(False):
        (value, entropy), (gradient, slope) = jax.jit(differentiate)(generator.params, 0.3)
    assert gradient.dtype == np.float32
    assert_allclose(value, simulate_expectation(generator.params, 0.3), atol=1e-4)
    assert_allclose([np.vdot(gradient, direction), slope], expected, atol=1e-4)
    assert_allclose(entropy, generator.states([0.3]).entropy(), atol=1e-3)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("qubits", [4, 30])
def test_single_precision_parameters_are_not_promoted(kind, qubits):
    generator, xs = build_random_generator(kind, qubits, 1)[0], np.array([0.1, 0.2])
    data = tnr.Ensemble.from_mps([ref.draw_random_mps(qubits, 2, 0)])
    loss = tnr.TransportLoss(generator, data, xs)

    def compute_results(params):
        states = generator.apply(params, xs)
        return compute_observables(states), states.log_overlaps(data), loss(params, np.ones((2, 1)))

    with jax.enable_x64(True):
        results = jax.eval_shape(compute_results, generator.params.astype(np.float32))
    assert [result.dtype for result in results] == [np.float32] * 3


@pytest.mark.parametrize(
    ("noise", "term_count", "xs"),
    [
        ({"a": tnr.Uniform(0, 1), "b": tnr.Uniform(2, 4)}, 6, [3.5, 0.2, 2.0]),
        (tnr.Normal([0, 1], [1, 2]), 6, [[0.3, -2.0], [1.5, 0.5]]),
    ],
)
def test_vmap_and_scan_over_noise_match_states(noise, term_count, xs):
    params = np.random.RandomState(0).randn(term_count, 2, 2, 6)
    generator = tnr.Generator(tnr.Staircase(), params, noise)

    def compute_vector(x):
        return generator.apply(params, x).to_dense()[0]

    expected = generator.states(xs).to_dense()
    assert_allclose(jax.jit(jax.vmap(compute_vector))(jnp.array(xs)), expected, atol=1e-5)
    assert_allclose(jax.lax.map(compute_vector, jnp.array(xs)), expected, atol=1e-5)


@pytest.mark.parametrize("options", [{"segment_length": 3}, {"bond_qubits": 2}])
@pytest.mark.parametrize("qubits", [5, 14])
def test_segments_and_ladders_match_their_exported_circuits(options, qubits):
    params = np.random.RandomState(0).randn(2, 3, qubits - 1, 6)
    generator = tnr.Generator(tnr.Staircase(3, **options), params)

    def simulate_population(params, x):
        gates = ref.parse_qasm_gates(generator.with_params(params).to_qasm(x))
        return reduce_vector(ref.simulate_statevector(gates, qubits), [2])[0, 0].real

    def compute_population(params, x):
        return generator.apply(params, x).compute_reduced_density_matrix(2)[0, 0, 0]

    direction, expected = differentiate_along(simulate_population, params, 0.3)
    differentiate = jax.jit(jax.value_and_grad(compute_population, (0, 1)))
    with jax.enable_x64(True):
        value, (gradient, slope) = differentiate(params.astype(np.float32), 0.3)
    assert value.dtype == np.float32
    assert_allclose(value, simulate_population(params, 0.3), atol=1e-5)
    assert_allclose([np.vdot(gradient, direction), slope], expected, atol=1e-4)


def test_first_use_changes_no_setting_and_traces_once():
    code = """
import jax, numpy as np, tnreupload as tnr
settings, traces = dict(jax.config.values), []
generator = tnr.Generator(tnr.Staircase(), np.zeros((1, 1, 1, 6)))
function = jax.jit(lambda x: traces.append(x) or generator.apply(generator.params, x).to_dense())
function(0.1), function(0.2)
assert len(traces) == 1 and settings.items() <= jax.config.values.items()
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_states_that_a_trace_has_used_remain_usable():
    generator = build_random_generator("real", 3, 1)[0]
    states = generator.apply(generator.params, [0.5])
    expected = generator.states([0.5]).expectation("Z")
    assert_allclose(jax.jit(lambda: states.expectation("Z"))(), expected, atol=1e-5)
    assert_allclose(states.expectation("Z"), expected, atol=1e-5)


@pytest.mark.parametrize(("kind", "qubits"), [("complex", 3), ("complex", 13), ("ring", 14)])
def test_overlaps_of_two_traced_batches_match_a_simulator(kind, qubits):
    generator, gates = build_random_generator(kind, qubits, 1)
    bras, kets = (
        np.array([ref.simulate_statevector(gates(x), qubits) for x in xs])
        for xs in ([0.1, 0.2], [0.3])
    )
    with jax.enable_x64(True):
        first, second = (generator.apply(generator.params, xs) for xs in ([0.1, 0.2], [0.3]))
        actual, logs = first.overlaps(second), first.log_overlaps(second)
    assert_allclose(actual, bras.conj() @ kets.T, atol=1e-12)
    assert_allclose(logs, np.log(np.abs(bras.conj() @ kets.T)), atol=1e-10)


@given(st.lists(st.integers(0, 7), min_size=1, max_size=3, unique=True), st.booleans())
def test_ensemble_density_matrices_match_pauli_expansion(sites, is_dense):
    states = tnr.Ensemble.from_mps([ref.draw_random_mps(8, 3, seed) for seed in range(2)])
    vectors = states.to_dense()
    states = tnr.Ensemble.from_dense(vectors) if is_dense else states
    expected = [reduce_vector(vector, sites) for vector in vectors]
    assert_allclose(states.compute_reduced_density_matrix(sites), expected, atol=1e-12)


def test_density_matrices_of_a_shared_basis_and_of_samples():
    generator = build_random_generator("complex", 13, 1, scale=0.1)[0]
    ground_states = tnr.datasets.tfim(13, np.linspace(1.3, 1.4, 200))
    for states in ground_states, generator.sample(200, seed=0):
        expected = reduce_vector(states[[77]].to_dense()[0], [9, 2])
        assert_allclose(states.compute_reduced_density_matrix([9, 2])[77], expected, atol=1e-8)
    with pytest.raises(tnr.LimitError, match="40 sites"):
        build_random_generator("real", 40, 1)[0].sample(1).compute_reduced_density_matrix(range(40))


@pytest.mark.parametrize(
    ("function", "remedy"),
    [
        (lambda g, p, x: g.states([x]), "generator.apply"),
        (lambda g, p, x: g.with_params(p), "generator.apply"),
        (lambda g, p, x: g.angles(x), "generator.apply"),
        (lambda g, p, x: g.to_qasm(x), "generator.apply"),
        (lambda g, p, x: tnr.datasets.tfim(2, x), "generator.apply"),
        (lambda g, p, x: tnr.Uniform(0, x), "generator.apply"),
        (lambda g, p, x: tnr.overlaps(g.apply(p, x), g.sample(1)), "`overlaps`"),
        (lambda g, p, x: tnr.wasserstein(g.apply(p, x), g.sample(1)), "TransportLoss"),
        (lambda g, p, x: tnr.Ensemble.from_dense([[x, x]]), "TracedStates"),
        (lambda g, p, x: tnr.transport_plan(x[None, None]), r"loss\(params, plan\)"),
        (lambda g, p, x: tnr.TransportLoss(g, g.sample(1), [0]).costs(p), r"loss\(params, plan\)"),
    ],
)
def test_numpy_function_names_the_traceable_one(function, remedy):
    generator = build_random_generator("real", 2, 1)[0]
    with pytest.raises(TypeError, match=remedy):
        jax.eval_shape(lambda params, x: function(generator, params, x), generator.params, 0.5)


def test_invalid_arguments_are_rejected():
    generator = build_random_generator("real", 2, 1)[0]
    params = generator.params
    for arguments, error, message in [
        ((params[1:], 0.0), ValueError, r"`params` must have shape \(3, 1, 1, 6\)"),
        ((params.astype(np.float16), 0.0), TypeError, "float32 or float64, got float16"),
        ((params, [[0.0, 0.0]]), ValueError, r"`noise` has shape \(1, 2\)"),
        ((params, np.nan), ValueError, "`noise` must hold finite"),
        ((params, 1.5), ValueError, "outside the trained range"),
    ]:
        with pytest.raises(error, match=message):
            generator.apply(*arguments)
    assert len(generator.apply(params, 1.5, extrapolate=True)) == 1
    stacked = jax.jit(jax.vmap(generator.apply, (None, 0)))(params, jnp.zeros(3))
    with pytest.raises(ValueError, match=r"leading axes \(3,\)"):
        stacked.expectation("Z")
