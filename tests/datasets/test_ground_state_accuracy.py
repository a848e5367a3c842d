"""Hamiltonians on which a local search or a shared error limit gives a wrong state."""

import dask
import distributed
import numpy as np
import pytest
import quimb.tensor as qtn
import reference

import tnreupload as tnr
from tnreupload.datasets import exact_diagonalization, ground_states
from tnreupload.states.representations import SharedBasisMPS

HEISENBERG = {"XX": "j", "YY": "j", "ZZ": "j"}


def compute_squared_spin(data):
    return sum(data.correlations(2 * letter).sum((1, 2)) for letter in "XYZ") / 4


@pytest.mark.usefixtures("each_solver")
@pytest.mark.parametrize("fields", [[0.5, 0.75, 1, 1.5, 2, 1e6], np.logspace(-6, 6, 41)])
def test_each_state_meets_the_tolerance_at_its_own_scale(fields):
    data = tnr.datasets.tfim(8, fields)
    for state, energy, field in zip(data.to_dense(), data.energies, fields, strict=True):
        expected = reference.compute_ground_state(8, {"ZZ": -1, "X": -field}, {"X": 1})[1]
        allowed = 1e-10 * 8 * np.hypot(1, field)
        assert energy == pytest.approx(reference.compute_ising_energy(8, field), abs=allowed)
        assert reference.compute_infidelity(state, expected) <= 1e-8


@pytest.mark.usefixtures("each_solver")
@pytest.mark.parametrize("tolerance", [1e-10, 1e-13])
@pytest.mark.parametrize(
    "bonds",
    [
        [0.7, 0.01, 0.24, 0.0006, 0.58, 0.49, 0.014, 0.67, 0.0002],
        [0.002, 0.12, 0.22, 2e-5, 0.003, 0.8, 0.0003, 0.002, 0.85],
    ],
)
def test_disordered_antiferromagnet_is_the_exact_singlet(bonds, tolerance):
    data = ground_states(10, HEISENBERG, {"j": [bonds]}, tolerance=tolerance)
    matrix = reference.build_hamiltonian(10, dict.fromkeys(HEISENBERG, np.array(bonds)))
    error = abs(data.energies[0] - np.linalg.eigvalsh(matrix.toarray())[0])
    assert error <= min(10 * tolerance, 10 * data.energy_errors[0])
    assert compute_squared_spin(data)[0] == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(("qubits", "power"), [(24, 3), (21, 3), (30, 12)])
def test_long_disordered_antiferromagnet_has_minimal_spin(qubits, power):
    bonds = np.random.RandomState(qubits).uniform(size=(2, qubits - 1)) ** power
    data = ground_states(qubits, HEISENBERG, {"j": bonds})
    np.testing.assert_allclose(compute_squared_spin(data), 0.75 * (qubits % 2), atol=1e-5)


@pytest.mark.parametrize("ratio", [2, 3, 4, 5, 50])
def test_edge_spins_of_a_dimerised_chain_form_a_singlet(ratio):
    data = ground_states(38, {"XX": "j", "YY": "j"}, {"j": [np.resize([1, ratio], 37)]})
    assert data.expectation("XX", sites=[0, 37])[0] == pytest.approx(ratio**-2 - 1, abs=1e-4)


def test_tie_without_a_theorem_follows_the_neighbouring_couplings():
    # The field favours the Z flip +1, but YY selects -1, by a gap of order r**(N/2).
    terms = {"XX": -1, "YY": "-r", "Z": 1e-4}
    assert ground_states(14, terms, {"r": 1e-3}).provenance["sectors"] == [{"Z": 1}]
    scan = ground_states(14, terms, {"r": [1e-3, 0.1, 0.3]})
    np.testing.assert_allclose(scan.expectation("Z" * 14), -1, atol=1e-9)


@pytest.mark.usefixtures("each_solver")
@pytest.mark.parametrize("constant", [1e5, 1e6, -1e6])
def test_constant_in_an_mpo_does_not_cost_precision(constant):
    def build_operator():
        return qtn.MPO_ham_ising(6, j=-4, bx=2.6) + constant * qtn.MPO_identity(6)

    energy = ground_states(6, build_operator).energies[0]
    assert energy - constant == pytest.approx(reference.compute_ising_energy(6, 1.3), abs=2e-9)


@pytest.mark.usefixtures("each_solver")
def test_terms_of_range_five_converge():
    data = ground_states(8, {"ZIIIZ": -1, "X": -0.7})
    assert data.energies[0] == pytest.approx(-6.88186021, abs=1e-8)


@pytest.mark.parametrize("qubits", [6, 14])
def test_single_precision_mpo_is_accepted(qubits):
    operator = qtn.MPO_ham_heis(qubits, j=(1, 0.7, 0.4), bz=0.3).astype("complex128")
    operator[0].modify(data=operator[0].data * np.exp(0.7j))
    operator[1].modify(data=operator[1].data * np.exp(-0.7j))
    operator.compress(cutoff=0)
    operator = operator.astype("complex64")
    terms = {"XX": 0.25, "YY": 0.175, "ZZ": 0.1, "Z": -0.15}
    expected = reference.compute_ground_state(qubits, terms)[0]
    assert ground_states(qubits, lambda: operator).energies[0] == pytest.approx(expected, abs=1e-5)


def test_long_chain_matches_free_fermions():
    data = tnr.datasets.tfim(3500, [1.4])
    # The squared mode energies are the eigenvalues of a tridiagonal matrix.
    diagonal = np.append(1.4**2, np.full(3499, 1 + 1.4**2))
    expected = -np.sqrt(reference.linalg.eigvalsh_tridiagonal(diagonal, np.full(3499, 1.4))).sum()
    assert abs(data.energies[0] - expected) <= min(1e-10 * 3500, 10 * data.energy_errors[0])


@pytest.mark.parametrize("anisotropy", [-0.999, -0.99999, -1.0001])
def test_error_estimate_holds_where_the_gap_closes(anisotropy):
    data = tnr.datasets.xxz(14, anisotropy)
    terms = {"XX": 1, "YY": 1, "ZZ": anisotropy}
    expected = reference.compute_ground_state(14, terms, {"X": -1})[0]
    assert abs(data.energies[0] - expected) <= min(14e-10, 10 * data.energy_errors[0])


@pytest.mark.parametrize("qubits", [4, 10, 30])
def test_smooth_family_shares_one_basis(qubits):
    ((_, states),) = tnr.datasets.tfim(qubits, np.linspace(1.3, 1.5, 100)).parts
    assert isinstance(states, SharedBasisMPS)
    assert states.bond_dimension <= 48


@pytest.mark.usefixtures("each_solver")
@pytest.mark.parametrize("count", [5, 40])
def test_phases_are_continuous_along_a_scan(count):
    terms = {"ZZ": -1, "XY": "d", "YX": "-d", "X": -1.2}
    vectors = ground_states(6, terms, {"d": np.linspace(-0.3, 0.3, count)}).to_dense()
    assert np.vecdot(vectors[:-1], vectors[1:]).real.min() > 0.9


def test_provenance_claims_an_open_boundary_only_if_it_is_known():
    def build_ring():
        closing = qtn.MPO_product_operator([reference.PAULI[letter] for letter in "ZIIZ"])
        return qtn.MPO_ham_ising(4, j=-4, bx=3) - closing

    from_mpo = ground_states(4, build_ring)
    from_terms = ground_states(4, {"ZZ": -1, "ZIIZ": -1, "X": -1.5})
    assert from_mpo.energies[0] == pytest.approx(from_terms.energies[0])
    assert from_mpo.provenance["boundary"] is from_terms.provenance["boundary"] is None
    assert tnr.datasets.tfim(4, 1.5).provenance["boundary"] == "open"


def test_dask_client_is_an_executor(tmp_path):
    fields = np.linspace(0.5, 1.5, 30)
    options = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with (
        dask.config.set(temporary_directory=tmp_path),
        distributed.Client(
            processes=False, protocol="tcp://", host="127.0.0.1", **options
        ) as client,
    ):
        actual = tnr.datasets.tfim(8, fields, executor=client)
        with pytest.raises(tnr.ConvergenceError):
            tnr.datasets.tfim(8, fields, max_bond=1, executor=client)
    np.testing.assert_array_equal(actual.to_dense(), tnr.datasets.tfim(8, fields).to_dense())


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("letter", "XYZ")
@pytest.mark.parametrize("anisotropy", [-2, 0.5, 3])
def test_odd_chain_reaches_the_ground_state_in_any_sector(anisotropy, letter, sign, monkeypatch):
    monkeypatch.setattr(exact_diagonalization, "MAX_DIMENSION", 0)
    terms = {"XX": 1, "YY": 1, "ZZ": anisotropy}
    data = ground_states(7, terms, sector={letter: sign})
    expected = reference.compute_ground_state(7, terms, {letter: sign})[1]
    assert reference.compute_infidelity(data.to_dense()[0], expected) <= 1e-8


def test_rounding_noise_in_an_mpo_does_not_break_its_symmetry():
    operator = qtn.MPO_ham_ising(24, j=-4, bx=0.4) + qtn.MPO_ham_ising(24, j=-1, bx=0.1)
    operator.compress(cutoff=1e-20)
    data = ground_states(24, lambda: operator)
    assert data.expectation("X" * 24)[0] == pytest.approx(1, abs=1e-9)


@pytest.mark.usefixtures("each_solver")
@pytest.mark.parametrize(
    "anisotropies", [[-3, -3, 0.5, 0.5, 0.5], [-3, -3, -3, -3, -3, -0.2, 0.5]], ids=["6", "8"]
)
def test_xxz_chain_with_ferromagnetic_bonds_may_be_magnetised(anisotropies):
    qubits, terms = len(anisotropies) + 1, {"XX": 1, "YY": 1}
    data = ground_states(qubits, terms | {"ZZ": "d"}, {"d": [anisotropies]})
    matrix = reference.build_hamiltonian(qubits, terms | {"ZZ": np.array(anisotropies)})
    assert data.energies[0] == pytest.approx(np.linalg.eigvalsh(matrix.toarray())[0], abs=1e-8)


def compute_classical_energy(couplings):
    """Minimise Z, ZZ and ZIZ terms by a transfer matrix over pairs of adjacent spins."""
    fields, nearest, second = couplings["Z"], couplings["ZZ"], couplings["ZIZ"]
    pairs = [(a, b) for a in (1, -1) for b in (1, -1)]
    lowest = {(a, b): fields[0] * a + fields[1] * b + nearest[0] * a * b for a, b in pairs}
    for field, near, far in zip(fields[2:], nearest[1:], second, strict=True):
        lowest = {
            (b, c): min(lowest[a, b] + c * (field + near * b + far * a) for a in (1, -1))
            for b, c in pairs
        }
    return min(lowest.values())


@pytest.mark.parametrize(("axis", "transverse"), ["ZX", "XZ", "YZ"])
@pytest.mark.parametrize("seed", [11, 29, 95])
def test_frustrated_nearly_classical_chain_reaches_its_global_minimum(seed, axis, transverse):
    rng, qubits = np.random.RandomState(seed), 50
    couplings = {
        "Z": 0.05 * rng.normal(size=qubits),
        "ZZ": np.full(qubits - 1, -1),
        "ZIZ": np.full(qubits - 2, 0.6),
    }
    terms = {name.replace("Z", axis): name for name in couplings} | {transverse: 1e-6}
    data = ground_states(qubits, terms, {name: [values] for name, values in couplings.items()})
    assert data.energies[0] == pytest.approx(compute_classical_energy(couplings), abs=1e-7)
