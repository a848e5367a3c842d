"""What `fit` learns with its default settings."""

import numpy as np
import pytest
import reference as ref

import tnreupload as tnr


def make_ising_data(qubits, low, high, count):
    return tnr.datasets.tfim(qubits, tnr.Uniform(low, high).quantiles(count))


def compute_model_error(generator, held_out):
    return tnr.wasserstein(generator.states(generator.noise.quantiles(len(held_out))), held_out)


def test_fit_matches_exact_diagonalization_on_ten_qubits():
    result = tnr.fit(make_ising_data(10, 1.3, 1.5, 100))
    fields = tnr.Uniform(1.3, 1.5).quantiles(15)
    exact = [ref.compute_ground_state(10, {"ZZ": -1, "X": -field})[1] for field in fields]
    assert compute_model_error(result.generator, tnr.Ensemble.from_dense(exact)) <= 1e-7
    assert result.stop is tnr.Stop.CONVERGED
    assert [stage.layers for stage in result.stages] == [1, 2, 3][: result.generator.layers]
    assert result.generator.resources.cnots == 2 * 9 * result.generator.layers


def test_ordered_phase_keeps_one_bit_of_entropy_and_exports():
    result = tnr.fit(make_ising_data(40, 0.2, 0.4, 100))
    generator, held_out = result.generator, make_ising_data(40, 0.2, 0.4, 300)
    assert compute_model_error(generator, held_out) <= result.constant_baseline / 1e4
    assert generator.sample(5, seed=0).entropy() == pytest.approx(1, abs=0.01)
    replayed = ref.simulate_mps(ref.parse_qasm_gates(generator.to_qasm(0.3)), 40)
    assert abs(replayed.overlap(generator.states([0.3])[0])) == pytest.approx(1, abs=1e-8)


def test_fit_learns_gapless_xxz_chain():
    def diagonalize_xxz(count):
        anisotropies = tnr.Uniform(0.2, 0.9).quantiles(count)
        terms = ({"XX": 1, "YY": 1, "ZZ": anisotropy} for anisotropy in anisotropies)
        return tnr.Ensemble.from_dense([ref.compute_ground_state(6, each)[1] for each in terms])

    result = tnr.fit(diagonalize_xxz(64))
    error = compute_model_error(result.generator, diagonalize_xxz(101))
    assert error <= result.constant_baseline / 3000


def test_result_depends_on_seed_but_not_on_order_or_phases():
    vectors = tnr.datasets.tfim(4, tnr.Uniform(0.8, 1.2), size=32, seed=0).to_dense()
    rng = np.random.RandomState(0)
    permuted = (vectors * np.exp(2j * np.pi * rng.rand(32, 1)))[rng.permutation(32)]
    first, repeated, shuffled = (
        tnr.fit(tnr.Ensemble.from_dense(states), circuit=tnr.Staircase(1), steps=30).generator
        for states in (vectors, vectors, permuted)
    )
    assert np.array_equal(first.params, repeated.params)
    assert shuffled.circuit.gates == "real"
    xs = np.linspace(-1, 1, 5)
    infidelities = ref.compute_infidelity(
        first.states(xs).to_dense(), shuffled.states(xs).to_dense()
    )
    assert infidelities.max() < 1e-11


def test_fit_learns_complex_states_of_time_evolution():
    energies, basis = np.linalg.eigh(ref.build_hamiltonian(4, {"ZZ": -1, "X": -1}).toarray())

    def evolve_states(count):
        phases = np.exp(-1j * np.outer(tnr.Uniform(0.4, 1.0).quantiles(count), energies))
        return tnr.Ensemble.from_dense((phases * basis[0]) @ basis.T)

    result = tnr.fit(evolve_states(64))
    assert result.generator.circuit.gates == "complex"
    assert (
        compute_model_error(result.generator, evolve_states(200)) <= result.constant_baseline / 1e4
    )


def test_six_noise_dimensions_keep_spread_of_data():
    train, held_out = (tnr.datasets.cluster(2, 0.06, 300, seed=seed) for seed in (0, 1))
    generator = tnr.fit(train).generator
    report = tnr.evaluate(generator.sample(300, seed=0), held_out, train)
    assert generator.noise.dims == 6
    assert report.wasserstein <= 1.2 * report.training_baseline
    assert 0.8 <= report.spread <= 1.2


def test_fit_learns_closed_curve():
    result = tnr.fit(tnr.datasets.ring(64, sampling="quantiles"))
    assert result.wasserstein < 1e-4


@pytest.mark.filterwarnings("ignore:The fit is no better")
@pytest.mark.parametrize(("gates", "expected"), [(None, {"real", "complex"}), ("real", {"real"})])
def test_complex_gates_are_tried_when_real_layers_stall(gates, expected):
    random_state = np.random.RandomState(0).normal(size=(1, 2**8))
    gate_types = set()

    def stop_if_complex_or_deep(step):
        gate_types.add(step.generator.circuit.gates)
        return "complex" in gate_types or step.layers > 3

    tnr.fit(random_state, circuit=tnr.Staircase(gates=gates), callbacks=[stop_if_complex_or_deep])
    assert gate_types == expected


def test_fit_learns_categories_on_long_chain(tmp_path):
    data = {"weak": make_ising_data(30, 2.0, 2.2, 32), "strong": make_ising_data(30, 3.0, 3.5, 32)}
    tnr.save(tmp_path / "model.h5", tnr.fit(data, circuit=tnr.Staircase(2)).generator)
    generator = tnr.load(tmp_path / "model.h5")
    for name, states in data.items():
        report = tnr.evaluate(generator.sample(200, seed=0, category=name), states)
        assert report.wasserstein < report.constant_baseline / 10


def test_fit_accepts_gaussian_noise():
    data = tnr.datasets.tfim(4, tnr.Normal(1.5, 0.1).quantiles(64))
    result = tnr.fit(data, noise=tnr.Normal(0, 2), circuit=tnr.Staircase(2))
    report = tnr.evaluate(result.generator.sample(2000, seed=0), data)
    assert report.wasserstein < report.constant_baseline / 20
    assert report.worst_nearest < report.constant_baseline * 3


@pytest.mark.parametrize("copy_count", [1, 3])
def test_fit_learns_single_state(copy_count):
    vectors = np.repeat(ref.draw_random_vectors(1, 2, 0), copy_count, axis=0)
    result = tnr.fit(vectors)
    assert result.stop is tnr.Stop.CONVERGED
    assert ref.compute_infidelity(result.generator.sample(4).to_dense(), vectors[0]).max() < 1e-9


def test_orthogonal_states_get_equal_weights():
    result = tnr.fit(np.eye(4)[[0, 3]])
    weights = np.abs(result.generator.states(np.linspace(-1, 1, 200)).to_dense()) ** 2
    assert weights.mean(0) == pytest.approx([0.5, 0, 0, 0.5], abs=0.05)
    assert result.wasserstein < 0.05


def test_fit_no_better_than_constant_warns():
    circuit = tnr.Staircase(1, degree=0)
    with pytest.warns(UserWarning, match="no better than the constant"):
        result = tnr.fit(make_ising_data(4, 1.0, 1.01, 64), circuit=circuit, steps=5)
    assert result.stop is tnr.Stop.NO_BETTER_THAN_CONSTANT


def test_series_of_high_degree_stays_accurate_beyond_the_outermost_draws():
    result = tnr.fit(make_ising_data(30, 0.5, 1.5, 100))
    assert result.generator.circuit.degree >= 16
    held_out = make_ising_data(30, 0.5, 1.5, 1000)
    assert compute_model_error(result.generator, held_out) < 2 * result.wasserstein
