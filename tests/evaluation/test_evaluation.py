"""Reports and figures, against dense vectors."""

import functools
import json

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

import tnreupload as tnr

QUBITS = 5
PAULI = {"X": [[0, 1], [1, 0]], "Y": [[0, -1j], [1j, 0]], "Z": [[1, 0], [0, -1]]}


def compute_expectations(vectors, letters):
    """Return each vector's expectation of Pauli letters, given by site."""
    matrix = functools.reduce(
        np.kron, [PAULI.get(letters.get(n), np.eye(2)) for n in range(QUBITS)]
    )
    return np.einsum("ia,ab,ib->i", vectors.conj(), matrix, vectors).real


def compute_costs(a, b):
    return 1 - np.abs(a.to_dense().conj() @ b.to_dense().T)


def compute_assignment_cost(cost):
    return cost[linear_sum_assignment(cost)].mean()


@pytest.fixture(scope="module")
def held_out():
    return tnr.datasets.tfim(QUBITS, tnr.Uniform(1, 2).quantiles(40))


@pytest.fixture(scope="module")
def samples():
    params = np.random.RandomState(0).normal(size=(3, 2, QUBITS - 1, 15))
    return tnr.Generator(tnr.Staircase(), params).sample(40, seed=0)


@pytest.fixture(scope="module")
def train():
    states = tnr.datasets.tfim(QUBITS, tnr.Uniform(1, 2).quantiles(20))
    return states + states


@pytest.fixture(scope="module")
def report(samples, held_out, train):
    return tnr.evaluate(samples, held_out, train)


def test_distances_match_dense_vectors(report, samples, held_out, train):
    cost, held_out_costs = compute_costs(samples, held_out), compute_costs(held_out, held_out)
    expected = {
        "wasserstein": compute_assignment_cost(cost),
        "constant_baseline": held_out_costs.mean(1).min(),
        "training_baseline": compute_assignment_cost(compute_costs(train, held_out)),
        "nearest": cost.min(1).mean(),
        "worst_nearest": cost.min(1).max(),
        "spread": compute_costs(samples, samples).mean() / held_out_costs.mean(),
    }
    assert {name: getattr(report, name) for name in expected} == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("side", ["samples", "held_out"])
def test_observables_match_dense_vectors(report, side, request):
    vectors = request.getfixturevalue(side).to_dense()
    expected = {
        f"magnetisation_{a.lower()}": np.mean(
            [compute_expectations(vectors, {n: a}) for n in range(QUBITS)], 0
        )
        for a in "XYZ"
    }
    for a in "XZ":
        pairs = [compute_expectations(vectors, {2: a, 2 + r: a}) for r in (1, 2)]
        expected[f"correlation_{2 * a.lower()}"] = np.transpose(pairs)
    spectra = [np.linalg.svdvals(vectors.reshape(40, 2**cut, -1)) ** 2 for cut in range(1, QUBITS)]
    expected["entropy"] = np.transpose([-(p * np.log2(p)).sum(1) for p in spectra])
    for name, rows in expected.items():
        actual = vars(report.observables[name])
        assert actual[side] == pytest.approx(rows.mean(0), abs=1e-8)
        assert actual[f"{side}_error"] == pytest.approx(rows.std(0, ddof=1) / 40**0.5, abs=1e-8)


@pytest.mark.parametrize("disorder", [False, True])
def test_energy_is_under_the_nearest_hamiltonian(samples, held_out, disorder):
    if disorder:
        held_out = tnr.datasets.tfim(QUBITS, tnr.Uniform(0.5, 2, dims=QUBITS), size=3, seed=0)
    nearest, vectors = compute_costs(samples, held_out).argmin(1), samples.to_dense()
    fields = np.broadcast_to(held_out.labels["field"][nearest].reshape(40, -1), (40, QUBITS))
    energies = -sum(compute_expectations(vectors, {n: "Z", n + 1: "Z"}) for n in range(QUBITS - 1))
    energies -= sum(fields[:, n] * compute_expectations(vectors, {n: "X"}) for n in range(QUBITS))
    report = tnr.evaluate(samples, held_out)
    assert report.observables["energy_per_site"].samples == pytest.approx(energies.mean() / QUBITS)
    excess = np.mean(energies - held_out.energies[nearest]) / QUBITS
    assert report.excess_energy == pytest.approx(excess)


def test_verdict_matches_the_distances(report, held_out):
    assert "no better than the constant" in report.verdict and "More layers" in report.verdict
    best = compute_costs(held_out, held_out).mean(1).argmin()
    constant = tnr.evaluate(held_out[[best] * 3], held_out).verdict
    assert "no better than the constant" in constant and "vary less" in constant
    good = tnr.evaluate(held_out[1::3], held_out).verdict
    assert "times below the constant" in good and "would help" not in good
    assert "match the held-out" in tnr.evaluate(held_out, held_out).verdict


def test_verdict_attributes_sparse_sets_to_sampling():
    exact_samples, held_out = (tnr.datasets.cluster(2, 0.06, 100, seed=seed) for seed in (0, 1))
    verdict = tnr.evaluate(exact_samples, held_out).verdict
    assert "gaps between held-out states" in verdict and "layers" not in verdict


def test_subsample_is_independent_of_state_order(held_out, monkeypatch):
    monkeypatch.setattr("tnreupload.evaluation.observables.get_subsample_size", lambda qubits: 8)
    shuffled = held_out[np.random.RandomState(0).permutation(40)]
    entropy = tnr.evaluate(shuffled, held_out).observables["entropy"]
    assert entropy.samples_count == 8 and entropy.samples == pytest.approx(entropy.held_out)
    assert entropy.samples[1] == pytest.approx(held_out.entropy(2).mean(), rel=0.01)


def test_report_round_trips_through_json(report):
    record = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    assert tnr.Report.from_dict(record) == report
    assert f"{report.wasserstein:.2e}" in str(report) and "floor" in str(report)


@pytest.mark.parametrize("size", [2, 4])
def test_single_states_on_few_qubits_give_a_report_and_figures(size, tmp_path):
    a, b = np.eye(size)[:1], np.eye(size)[1:2]
    report = tnr.evaluate(a, b)
    assert (report.wasserstein, report.spread, report.excess_energy) == (1, None, None)
    assert "all one state" in str(report)
    for figure in tnr.plots.observables(report), tnr.plots.magnetisation(a, b):
        tnr.plots.save(tmp_path / "figure.png", figure)
        assert (tmp_path / "figure.png").read_bytes().startswith(b"\x89PNG")


def test_histogram_skips_observables_fixed_by_symmetry():
    singlets = tnr.datasets.xxz(4, [0.2, 0.5, 0.9])
    assert "mean of ZZ" in tnr.plots.magnetisation(singlets, singlets).axes[0].get_xlabel()


def test_evaluate_rejects_different_qubit_counts(held_out):
    with pytest.raises(ValueError, match="`samples` has 1 qubits but `held_out` has 5"):
        tnr.evaluate(np.eye(2), held_out)


def test_figures_show_the_numbers_and_keep_titles_as_text(report, samples, held_out, tmp_path):
    figure = tnr.plots.observables(report, title=r"$\nonsense{$")
    tnr.plots.save(tmp_path / "figure.png", figure)  # as a formula, the title would raise
    data, generated = (line.get_ydata().tolist() for line in figure.axes[3].lines)
    entropy = report.observables["entropy"]
    assert (data, generated) == (entropy.held_out, entropy.samples)
    axes = tnr.plots.magnetisation(samples, held_out).axes[0]
    fractions, edges = axes.lines[0].get_ydata().astype(float), axes.patches[0].get_data().edges
    assert fractions * 40 == pytest.approx(np.histogram(samples.expectation("X"), edges)[0])


def test_evaluate_reports_held_out_states_that_are_training_states(samples, held_out):
    with pytest.warns(UserWarning, match="10 of the 40 held-out states are also training"):
        report = tnr.evaluate(samples, held_out, held_out[::4])
    assert report.notes[0].startswith("10 of the 40")


def test_disordered_energy_includes_identity_terms():
    couplings = {"g": tnr.Uniform(1, 2, dims=3)}
    states = tnr.datasets.ground_states(3, {"ZZ": -1, "X": "g", "I": 5}, couplings, size=2, seed=0)
    assert tnr.evaluate(states, states).excess_energy == pytest.approx(0, abs=1e-8)
