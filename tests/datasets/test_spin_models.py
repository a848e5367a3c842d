"""Ground states of the built-in chains."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
import reference

import tnreupload as tnr
from tnreupload.datasets import dmrg


def compute_ising_parity(qubits, field):
    return int(np.prod(np.where(np.broadcast_to(field, qubits) < 0, -1, 1)))


def compute_ising_errors(data):
    return data.energies - [
        reference.compute_ising_energy(data.qubits, g) for g in data.labels["field"]
    ]


@pytest.mark.parametrize(
    ("qubits", "fields"),
    [
        (2, np.linspace(-3, 3, 25)),
        (3, np.linspace(-3, 3, 25)),
        (17, np.linspace(0, 3, 60)),
        (41, np.linspace(-0.4, -0.2, 50)),
        (30, [0, 1e-300, 1e-6, 1, 1]),
        (100, np.linspace(1.3, 1.5, 200)),
    ],
)
def test_ising_energies_match_free_fermions_within_their_error_estimates(qubits, fields):
    data = tnr.datasets.tfim(qubits, fields)
    errors = compute_ising_errors(data)
    np.testing.assert_array_equal(data.labels["field"], fields)
    assert np.abs(errors).max() <= 1e-9 * qubits
    assert np.all(np.abs(errors) <= 3 * data.energy_errors + 1e-13 * qubits)
    assert data.energy_errors.max() <= 1e-9 * qubits
    parities = [compute_ising_parity(qubits, g) for g in fields]
    np.testing.assert_allclose(data.expectation("X" * qubits), parities, atol=1e-9)


@pytest.mark.parametrize("qubits", [2, 5, 8, 11])
@pytest.mark.usefixtures("each_solver")
def test_ising_states_match_exact_diagonalisation_in_the_parity_sector(qubits):
    data = tnr.datasets.tfim(qubits, tnr.Uniform(-2, 3), size=60, seed=qubits)[::6]
    data += tnr.datasets.tfim(qubits, 0)
    for state, g in zip(data.to_dense(), data.labels["field"], strict=True):
        sector = {"X": compute_ising_parity(qubits, g)}
        expected = reference.compute_ground_state(qubits, {"ZZ": -1, "X": -g}, sector)[1]
        assert reference.compute_infidelity(state, expected) <= 1e-8


def test_ordered_phase_has_one_bit_of_entropy_and_needs_few_anchors():
    data = tnr.datasets.tfim(40, tnr.Uniform(0.2, 0.4), size=300, seed=0)
    np.testing.assert_allclose(data.entropy(), 1, atol=0.01)
    assert data.provenance["dmrg_runs"] <= 8
    assert data.provenance["sectors"] == [{"X": 1}]


def test_disordered_fields_of_both_signs_match_free_fermions():
    fields = np.random.RandomState(0).uniform(-0.5, 2, (3, 20))
    data = tnr.datasets.tfim(20, fields)
    assert np.abs(compute_ising_errors(data)).max() <= 2e-8
    parities = [compute_ising_parity(20, row) for row in fields]
    np.testing.assert_allclose(data.expectation("X" * 20), parities, atol=1e-9)


@pytest.mark.parametrize(
    ("field", "longitudinal"),
    [
        (tnr.Uniform(1.2, 1.6), tnr.Uniform(0.05, 0.3)),
        (0.3, tnr.Uniform(-1e-3, 1e-3)),
        (0, tnr.Uniform(-1, 1)),
        (tnr.Uniform(-1, 1), 1e-5),
    ],
)
def test_longitudinal_field_matches_exact_diagonalisation(field, longitudinal):
    data = tnr.datasets.tfim(7, field, longitudinal, size=40, seed=0)
    for state, g, h in zip(data.to_dense(), *data.labels.values(), strict=True):
        expected = reference.compute_ground_state(7, {"ZZ": -1, "X": -g, "Z": -h})[1]
        assert reference.compute_infidelity(state, expected) <= 1e-8


def test_random_longitudinal_fields_match_the_classical_minimum():
    fields = np.random.RandomState(0).uniform(-0.6, 0.6, (5, 50))
    lowest = np.stack([-fields[:, 0], fields[:, 0]])  # by the direction of the last spin so far
    for h in fields.T[1:]:
        lowest = np.minimum(lowest - 1, lowest[::-1] + 1) + np.stack([-h, h])
    np.testing.assert_allclose(tnr.datasets.tfim(50, 0, fields).energies, lowest.min(0), atol=1e-8)


@pytest.mark.parametrize(("qubits", "tie"), [(2, {"X": -1}), (6, {"X": -1}), (7, {"Z": 1})])
@pytest.mark.usefixtures("each_solver")
def test_xxz_matches_exact_diagonalisation_in_the_documented_sector(qubits, tie):
    data = tnr.datasets.xxz(qubits, [-3, -1.1, -0.9, 0, *np.linspace(0.2, 0.9, 12), 1, 4])
    for state, energy, a in zip(data.to_dense(), data.energies, *data.labels.values(), strict=True):
        terms = {"XX": 1, "YY": 1, "ZZ": a}
        assert energy == pytest.approx(reference.compute_ground_state(qubits, terms)[0], abs=1e-9)
        assert (
            reference.compute_infidelity(
                state, reference.compute_ground_state(qubits, terms, tie)[1]
            )
            <= 1e-8
        )


def test_looser_tolerance_needs_fewer_anchors_and_is_met():
    fields = np.linspace(0.8, 1.2, 40)
    loose, tight = (tnr.datasets.tfim(16, fields, tolerance=t) for t in (1e-5, 1e-12))
    assert loose.provenance["dmrg_runs"] < tight.provenance["dmrg_runs"]
    assert 1e-9 < compute_ising_errors(loose).max() <= 1e-5 * 16 * 2
    assert np.all(compute_ising_errors(loose) <= 3 * loose.energy_errors)
    assert np.abs(compute_ising_errors(tight)).max() <= 1e-12 * 16 * 2


def test_dmrg_that_does_not_converge_is_an_error(monkeypatch):
    with pytest.raises(tnr.ConvergenceError, match=r"field=1\.0.*`max_bond` \(now 2\)"):
        tnr.datasets.tfim(20, 1.0, max_bond=2)
    monkeypatch.setattr(dmrg, "MAX_SWEEPS", 2)
    with pytest.raises(tnr.ConvergenceError, match="still moved"):
        tnr.datasets.tfim(20, 1.0)


@pytest.mark.parametrize(
    "pool",
    [ThreadPoolExecutor, lambda n: ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))],
    ids=["threads", "processes"],
)
def test_executor_gives_identical_states(pool):
    fields = np.linspace(0.5, 1.5, 30)
    with pool(2) as executor:
        parallel = tnr.datasets.tfim(8, fields, executor=executor)
        with pytest.raises(tnr.ConvergenceError):
            tnr.datasets.tfim(8, fields, max_bond=1, executor=executor)
    np.testing.assert_array_equal(parallel.to_dense(), tnr.datasets.tfim(8, fields).to_dense())


def test_seed_fixes_the_draws_and_couplings_are_independent():
    first, again, other = (
        tnr.datasets.tfim(2, tnr.Uniform(1, 2), tnr.Uniform(1, 2), size=200, seed=seed).labels
        for seed in (0, 0, 1)
    )
    np.testing.assert_array_equal(first["field"], again["field"])
    assert not np.any(first["field"] == other["field"])
    assert abs(np.corrcoef(first["field"], first["longitudinal"])[0, 1]) < 0.25


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"qubits": 1}, "`qubits` .* got 1"),
        ({"qubits": 4.0}, "`qubits` must be an integer"),
        ({"field": [1, np.nan]}, "`field` .* got nan"),
        ({"field": "1.4"}, "`field` must hold real numbers"),
        ({"field": []}, "`field` has shape"),
        ({"field": tnr.Uniform(1, 2)}, "Give `size`"),
        ({"field": np.ones((2, 3))}, r"shape \(states, 4\)"),
        ({"field": [1, 2], "longitudinal": [1, 2, 3]}, "lengths differ"),
        ({"tolerance": 1e-20}, "`tolerance` is 1e-20"),
        ({"max_bond": 0}, "`max_bond` .* got 0"),
        ({"executor": 2}, "`executor` is 2"),
    ],
)
def test_error_names_the_invalid_argument(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        tnr.datasets.tfim(**{"qubits": 4, "field": 1.0, **arguments})
