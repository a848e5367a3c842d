"""Ground states of a user's Hamiltonian: Pauli terms, MPOs, crossings and degeneracies."""

import numpy as np
import pytest
import quimb.tensor as qtn
import reference

import tnreupload as tnr

ground_states = tnr.datasets.ground_states
HEISENBERG = {"XX": 1, "YY": 1, "ZZ": 1}
RNG = np.random.RandomState(0)

FAMILIES = {
    "complex": (6, {"ZZ": -1, "XY": "d", "YX": "-d", "X": -1.2}, {"d": np.linspace(0, 1.5, 12)}),
    "tilted field": (8, {"ZZ": -1, "Y": "d", "X": -0.2}, {"d": [-0.138, 0.3, 1]}),
    "three sites": (8, {"ZXZ": -1, "X": "-h"}, {"h": [0.5, 1, 2]}),
    "magnetisation steps": (6, {**HEISENBERG, "Z": "h"}, {"h": np.linspace(0.1, 4.5, 20)}),
    "classical": (5, {"ZZ": -1, "Z": "0.5 * h"}, {"h": [-1, 0.1, 2]}),
    "constant": (5, {"ZZ": "-J", "X": -1, "II": 1e3, "I": "J"}, {"J": np.linspace(0.1, 2, 12)}),
    "two couplings": (
        6,
        {"ZZ": -1, "ZIZ": "k", "X": "-g"},
        {"k": RNG.uniform(0, 1, 15), "g": RNG.uniform(0.2, 1.5, 15)},
    ),
    "disorder": (
        7,
        {"XX": "J", "YY": "J", "ZZ": 0.5, "Z": "h"},
        {"J": RNG.uniform(0.5, 1.5, (5, 6)), "h": RNG.uniform(-3, 3, (5, 7))},
    ),
}


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.usefixtures("each_solver")
def test_pauli_terms_match_exact_diagonalisation(family):
    qubits, terms, couplings = FAMILIES[family]
    data = ground_states(qubits, terms, couplings)
    for n, state in enumerate(data.to_dense()):
        values = {name: data.labels[name][n] for name in couplings}
        numbers = {string: eval(str(factor), values) for string, factor in terms.items()}
        energy, expected = reference.compute_ground_state(qubits, numbers)
        assert data.energies[n] == pytest.approx(energy, abs=1e-9 * qubits)
        assert reference.compute_infidelity(state, expected) <= 1e-8


def test_lower_parity_sector_is_selected_across_repeated_crossings():
    fields = [0.7948275862068965, *np.linspace(0.1, 0.85, 9)]
    data = ground_states(12, {"XX": -1, "YY": -0.2, "Z": "h"}, {"h": fields})
    hopping = np.eye(12, k=1) + 0.2 * np.eye(12, k=-1)
    expected = [-reference.linalg.svdvals(h * np.eye(12) + hopping).sum() for h in fields]
    np.testing.assert_allclose(data.energies, expected, rtol=0, atol=1e-8)
    assert len(data.provenance["sectors"]) == 2


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("qubits", "bond", "field"), [(20, "XX", "Z"), (15, "ZZ", "Y")])
def test_sectors_that_tie_follow_the_preference(qubits, bond, field, sign):
    data = ground_states(qubits, {bond: -1, field: 0.1}, sector={field: sign})
    np.testing.assert_allclose(data.expectation(field * qubits), sign, atol=1e-9)
    assert data.energies[0] == pytest.approx(reference.compute_ising_energy(qubits, 0.1), abs=1e-8)


@pytest.mark.parametrize(
    ("qubits", "terms"),
    [
        (6, {"XX": 1, "YY": 1, "ZZ": -1}),
        (8, {"ZXZ": -1}),
        (20, {"ZZ": 1, "X": 0.2, "Z": 0.1}),
        (24, {"ZZ": -1, "X": 0.1, "Y": 0.1}),
        (24, {"ZZ": -1, "X": 0.2, "XY": 0.1, "YX": -0.1}),
        (4, {"I": 1}),
        (8, {"ZZ": 1, "Z": 0.1}),
        (20, {"ZZ": 1, "Z": 0.1}),
        (21, {"ZXZ": -1, "X": -0.05}),
        (21, {"ZIZ": -1, "X": -0.05}),
        (30, {"ZZZ": -1, "X": -0.1}),
    ],
    ids=str,
)
def test_degeneracy_within_a_sector_raises(qubits, terms):
    with pytest.raises(tnr.DegeneracyError, match="degenerate"):
        ground_states(qubits, terms)


def build_spiral_mpo(g, d):
    builder = qtn.SpinHam1D(S=1 / 2)
    builder += -4, "Z", "Z"
    builder += 4 * d, "X", "Y"
    builder += -2 * g, "X"
    builder += 0.6, "Y"
    return builder.build_mpo(6)


@pytest.mark.usefixtures("each_solver")
def test_function_that_returns_a_complex_mpo_matches_exact_diagonalisation():
    data = ground_states(6, build_spiral_mpo, {"g": [0.7, 1.5], "d": 0.4})
    for state, g in zip(data.to_dense(), data.labels["g"], strict=True):
        expected = reference.compute_ground_state(6, {"ZZ": -1, "XY": 0.4, "X": -g, "Y": 0.3})[1]
        assert reference.compute_infidelity(state, expected) <= 1e-8
    assert data[:1].expectation(build_spiral_mpo(0.7, 0.4))[0] == pytest.approx(data.energies[0])


def test_mpo_keeps_the_parity_of_the_ordered_phase():
    data = ground_states(24, lambda g: qtn.MPO_ham_ising(24, j=-4, bx=2 * g), {"g": [0.2, 0.3]})
    np.testing.assert_allclose(data.expectation("X" * 24), 1, atol=1e-9)
    assert data.energies[1] == pytest.approx(reference.compute_ising_energy(24, 0.3), abs=1e-8)


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_states_are_independent_of_the_energy_unit(unit):
    fields = np.linspace(0.5, 1.5, 20)
    data = ground_states(8, {"ZZ": -unit, "X": "-g"}, {"g": unit * fields})
    plain = tnr.datasets.tfim(8, fields)
    assert reference.compute_infidelity(data.to_dense(), plain.to_dense()).max() <= 1e-8
    np.testing.assert_allclose(data.energies / unit, plain.energies, rtol=1e-9)


@pytest.mark.parametrize(
    ("hamiltonian", "couplings", "message"),
    [
        ({"ZQ": 1}, {}, "'ZQ'"),
        ({"ZZZZZ": 1}, {}, "does not fit on 4 qubits"),
        ({"ZZ": "g**2"}, {"g": 1}, "coefficient of 'ZZ'"),
        ({"ZZ": 1j}, {}, "real number"),
        ({"ZZ": "feild"}, {"field": 1}, "Did you mean 'field'"),
        ({"ZZ": 1}, {"g": 1}, "no term uses it"),
        ({}, {}, "empty"),
        ("ZZ", {}, "dict of terms or a function"),
        ({"ZZ": "g"}, [1, 2], "`couplings` is"),
        (lambda: np.eye(16), {}, "not a quimb MPO"),
        (lambda: qtn.MPO_ham_heis(5), {}, "5 sites"),
        (lambda: qtn.MPO_ham_heis(4, cyclic=True), {}, "periodic"),
        (lambda: qtn.MPO_rand(4, 2, seed=0), {}, "not Hermitian"),
    ],
)
def test_invalid_hamiltonian_raises_with_the_cause(hamiltonian, couplings, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ground_states(4, hamiltonian, couplings)
