import numpy as np
import pytest
import quimb.tensor as qtn
import reference as ref
from numpy.testing import assert_allclose
from tenpy.algorithms import dmrg
from tenpy.algorithms.exact_diag import get_full_wavefunction
from tenpy.linalg.np_conserved import ChargeInfo, LegCharge
from tenpy.models.spins import SpinChain
from tenpy.models.tf_ising import TFIChain
from tenpy.networks.mps import MPS
from tenpy.networks.purification_mps import PurificationMPS
from tenpy.networks.site import GroupedSite, Site, SpinHalfSite, SpinSite

import tnreupload as tnr

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:tenpy")


def test_mixed_bonds_and_types_keep_their_order_and_phase():
    states = [ref.draw_random_mps(9, bond, bond, real=bond % 2) for bond in (12, 1, 20, 3, 2)]
    states[1].exponent = 400.0
    data = tnr.Ensemble.from_mps(iter(states), {"name": list("abcde")})
    states[1].exponent = 0.0
    expected = [ref.to_normalized_vector(state) for state in states]
    assert_allclose(data.to_dense(), expected, atol=1e-12)
    assert_allclose([np.ravel(state.to_dense()) for state in data], expected, atol=1e-12)


@pytest.mark.parametrize("scale", [1e-200, 1e-30, 1e30, 1e200])
def test_any_scale_is_normalised(scale):
    state = ref.draw_random_mps(100, 3, 0)
    assert abs(tnr.overlaps([ref.randomize_gauge(state, 0, scale)], [state])) == pytest.approx(
        1, abs=1e-12
    )
    vectors = ref.draw_random_vectors(2, 3, 0)
    assert_allclose(tnr.Ensemble.from_dense(scale * vectors).to_dense(), vectors)


def test_single_precision_is_normalised_in_double():
    state = ref.draw_random_mps(5, 3, 0).astype("complex64")
    expected = ref.to_normalized_vector(state.astype("complex128"))
    assert_allclose(tnr.Ensemble.from_mps([state]).to_dense()[0], expected, atol=1e-13)
    dense = tnr.Ensemble.from_dense([state.to_dense()]).to_dense()
    assert np.linalg.norm(dense) == pytest.approx(1, abs=1e-14)


def test_import_copies_its_input():
    vectors = np.array([[3.0, 4]])
    data = tnr.Ensemble.from_dense(vectors)
    assert vectors.tolist() == [[3, 4]]
    vectors[:] = 0
    data.to_dense()[:] = 0
    data[0][0].data[:] = 0
    assert_allclose(data.to_dense(), [[0.6, 0.8]])


@pytest.mark.parametrize("conserve", ["Sz", "parity", None])
@pytest.mark.parametrize("site", [SpinHalfSite, lambda conserve: SpinSite(0.5, conserve)])
def test_tenpy_up_is_zero_whatever_is_conserved(site, conserve):
    state = MPS.from_product_state([site(conserve)] * 3, ["up", "up", "down"], unit_cell_width=3)
    assert_allclose(tnr.Ensemble.from_mps([state]).to_dense(), np.eye(8)[[0b001]])


@pytest.mark.parametrize("conserve", ["Sz", "parity", None])
def test_tenpy_ground_state_in_mixed_forms(conserve):
    fields = np.linspace(-0.3, 0.2, 6)
    model = SpinChain({"L": 6, "Jx": 4, "Jy": 4, "Jz": 2, "hz": 2 * fields, "conserve": conserve})
    state = MPS.from_product_state(model.lat.mps_sites(), ["up", "down"] * 3, unit_cell_width=6)
    dmrg.run(state, model, {"trunc_params": {"chi_max": 8, "svd_min": 1e-12}})
    state.convert_form(["A", "A", "C", "G", "Th", "B"])
    _, expected = ref.compute_ground_state(6, {"XX": 1, "YY": 1, "ZZ": 0.5, "Z": -fields})
    assert ref.compute_infidelity(tnr.Ensemble.from_mps([state]).to_dense(), expected) < 1e-10


def test_tenpy_ising_chain_keeps_tenpys_axes():
    model = TFIChain({"L": 5, "g": 1.2})
    state = MPS.from_product_state(model.lat.mps_sites(), ["up"] * 5, unit_cell_width=5)
    dmrg.run(state, model, {"trunc_params": {"chi_max": 8, "svd_min": 1e-12}})
    _, expected = ref.compute_ground_state(5, {"XX": -1, "Z": -1.2})
    assert ref.compute_infidelity(tnr.Ensemble.from_mps([state]).to_dense(), expected) < 1e-10


VALID_STATE = ref.draw_random_mps(4, 2, 0)


def fill_tensor(value):
    state = VALID_STATE.copy()
    state[2].modify(data=np.full(state[2].shape, value))
    return state


@pytest.mark.parametrize(
    ("state", "message"),
    [
        (fill_tensor(0.0), "is zero"),
        (VALID_STATE - VALID_STATE, "is zero"),
        (fill_tensor(np.nan), "NaN"),
        (fill_tensor(np.inf), "infinity"),
        (ref.draw_random_mps(5, 2, 0), "5 qubits"),
        (qtn.MPS_rand_state(4, 2, phys_dim=3), "dimension 3"),
        (qtn.MPS_rand_state(4, 2, cyclic=True), "periodic"),
        (qtn.PEPS.rand(2, 2, 2), "not a quimb or TeNPy MPS"),
        (VALID_STATE.reindex({"k2": "q"}), "lacks its physical index 'k2'"),
        (VALID_STATE.gate(np.eye(2), 1, contract=False), "5 tensors for 4 sites"),
        (fill_tensor(np.nan).reindex({"k0": "k1", "k1": "k0"}), "NaN"),
        (PurificationMPS.from_infiniteT([SpinHalfSite()] * 4, unit_cell_width=4), "mixed state"),
        (np.ones(16), "not a quimb or TeNPy MPS"),
    ],
)
def test_invalid_mps_error_gives_index_and_cause(state, message):
    with pytest.raises(ValueError, match=f"State 1 .*{message}"):
        tnr.Ensemble.from_mps([VALID_STATE, state])


@pytest.mark.parametrize(
    ("array", "labels", "message"),
    [
        ([[1, 0], [0, 0]], None, "State 1 is zero"),
        ([[1, 0], [np.nan, 0]], None, "State 1 holds NaN"),
        ([[1, 0], [1, 0, 0, 0]], None, "State 1 has 4 amplitudes"),
        ([[1, 0, 0]], None, r"shape \(1, 3\)"),
        ([], None, "shape"),
        ([["a", "b"]], None, "amplitudes"),
        ([[1, 0]], {"g": [1, 2]}, "label 'g'"),
        ([[1, 0]], [1], "Give a dict"),
    ],
)
def test_invalid_array_error_gives_the_cause(array, labels, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tnr.Ensemble.from_dense(array, labels)


def build_custom_site(charges):
    return Site(LegCharge.from_qflat(ChargeInfo([1]), charges), sort_charge=True)


@pytest.mark.parametrize("charges", [[1, -1], [-1, 1], [0, 0]])
def test_tenpy_site_without_labels_keeps_its_original_basis(charges):
    state = MPS.from_product_state([build_custom_site(charges)] * 3, [0, 0, 1], unit_cell_width=3)
    assert_allclose(get_full_wavefunction(state), np.eye(8)[0b001])
    assert_allclose(tnr.Ensemble.from_mps([state]).to_dense(), np.eye(8)[[0b001]])


@pytest.mark.parametrize("charges", ["same", "drop", "independent"])
@pytest.mark.parametrize("conserve", ["Sz", "parity", None])
def test_tenpy_grouped_site_keeps_the_basis_of_its_member(conserve, charges):
    sites = [GroupedSite([SpinHalfSite(conserve)], charges=charges)] * 3
    state = MPS.from_product_state(sites, ["up_0", "up_0", "down_0"], unit_cell_width=3)
    assert_allclose(tnr.Ensemble.from_mps([state]).to_dense(), np.eye(8)[[0b001]])


@pytest.mark.parametrize("seed", range(4))
def test_permuted_quimb_states_import_as_the_logical_state(seed):
    rng = np.random.RandomState(seed)
    circuit, gates = qtn.CircuitPermMPS(6, cutoff=1e-24), []
    for _ in range(8):
        matrix = np.linalg.qr(rng.normal(size=(4, 4, 2)) @ [1, 1j])[0]
        qubits = rng.permutation(6)[:2].tolist()
        circuit.apply_gate_raw(matrix, qubits)
        gates.append((matrix, qubits))
    actual = tnr.Ensemble.from_mps(circuit.psi).to_dense()[0]
    assert_allclose(actual, np.ravel(ref.simulate_statevector(gates, 6)), atol=1e-10)

    state, order = ref.draw_random_mps(6, 3, seed), rng.permutation(6)
    reindexed = state.reindex({f"k{site}": f"k{qubit}" for site, qubit in enumerate(order)})
    expected = ref.to_normalized_vector(state).reshape([2] * 6).transpose(np.argsort(order))
    assert_allclose(tnr.Ensemble.from_mps(reindexed).to_dense()[0], expected.ravel(), atol=1e-12)


def test_permutation_that_needs_a_large_bond_is_rejected(monkeypatch):
    monkeypatch.setattr("tnreupload.contraction.quimb_conversion.MAX_REORDERED_BOND", 16)
    interleaved = {f"k{site}": f"k{site // 2 + 20 * (site % 2)}" for site in range(40)}
    with pytest.raises(tnr.LimitError, match="permuted"):
        tnr.Ensemble.from_mps(ref.draw_random_mps(40, 2, 0).reindex(interleaved))


@pytest.mark.parametrize("dtype", [np.complex128, np.complex64])
@pytest.mark.parametrize(("count", "qubits"), [(64, 8), (50, 8), (1, 3), (16, 4), (64, 2)])
def test_states_as_columns_are_rejected(tmp_path, count, qubits, dtype):
    columns = ref.draw_random_vectors(count, qubits, 0).T.astype(dtype)
    np.save(tmp_path / "a.npy", columns)
    np.savez(tmp_path / "a.npz", states=columns)
    for path in tmp_path.iterdir():
        with pytest.raises(tnr.FileFormatError, match=r"columns.*transpose"):
            tnr.load(path)
    with pytest.raises(ValueError, match=r"columns.*transpose"):
        tnr.Ensemble.from_dense(columns)


@pytest.mark.parametrize(
    "rows", [np.eye(4), [[1, 0, 0, 1], [0, 1, -1, 0]], [[1, 1]], [[3, 4], [5, 12]], np.ones((4, 2))]
)
def test_rows_of_any_norm_are_accepted(rows):
    expected = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    assert_allclose(tnr.Ensemble.from_dense(np.array(rows)).to_dense(), expected)
