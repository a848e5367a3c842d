"""Segments and repeated ladders, against a plain simulator and Qiskit."""

import numpy as np
import pytest
import reference as ref
from hypothesis import given
from hypothesis import strategies as st
from qiskit import qasm2
from qiskit.quantum_info import Statevector

import tnreupload as tnr


def order_gates(layer_count, pair_count, segment_length=None, bond_qubits=None):
    """List (layer, pair) in the order that the manual gives."""
    positions = list(np.ndindex(layer_count, pair_count))
    if segment_length:
        return sorted(positions, key=lambda gate: (gate[0], gate[1] % segment_length))
    return sorted(positions, key=lambda gate: (gate[1] + gate[0] % bond_qubits, gate[0]))


LAYOUTS = st.one_of(
    st.fixed_dictionaries({"segment_length": st.integers(2, 9)}),
    st.fixed_dictionaries({"bond_qubits": st.integers(1, 3)}),
)


@given(LAYOUTS, st.integers(2, 9), st.integers(1, 4), st.sampled_from([6, 15]))
def test_states_and_exports_follow_the_documented_order(layout, qubits, layer_count, angle_count):
    params = np.random.RandomState(qubits).randn(2, layer_count, qubits - 1, angle_count)
    generator = tnr.Generator(tnr.Staircase(**layout), params)
    gates = ref.list_staircase_gates(params, 0.4)
    order = order_gates(layer_count, qubits - 1, **layout)
    expected = ref.simulate_statevector([gates[p * (qubits - 1) + n] for p, n in order], qubits)
    assert generator.states([0.4]).to_dense()[0] == pytest.approx(expected, abs=1e-12)

    parsed = qasm2.loads(generator.to_qasm(0.4))
    bound = generator.to_qiskit().assign_parameters(generator.angles([0.4])[0])
    for circuit in parsed, bound:
        assert ref.compute_infidelity(Statevector(circuit).reverse_qargs().data, expected) < 1e-12
    cnot_count = (2 if angle_count == 6 else 3) * len(order)
    assert parsed.count_ops()["cx"] == generator.resources.cnots == cnot_count
    assert generator.resources.depth == parsed.depth(lambda gate: len(gate.qubits) == 2)


@pytest.mark.parametrize("qubits", [30, 300])
def test_depth_of_segments_does_not_depend_on_the_chain(qubits):
    params = 0.3 * np.random.RandomState(0).randn(1, 3, qubits - 1, 6)
    generator = tnr.Generator(tnr.Staircase(segment_length=4), params)
    assert generator.resources.depth == 2 * 4 * 3
    if qubits == 30:
        replay = ref.simulate_mps(ref.parse_qasm_gates(generator.to_qasm(0)), qubits)
        assert abs(replay.overlap(generator.states([0])[0])) == pytest.approx(1, abs=1e-9)


@pytest.mark.parametrize("layout", [{"segment_length": 2}, {"bond_qubits": 2}])
def test_layout_survives_a_file(layout, tmp_path):
    generator = tnr.Generator(tnr.Staircase(**layout), np.random.RandomState(0).randn(2, 3, 5, 6))
    tnr.save(tmp_path / "model.h5", generator)
    assert tnr.load(tmp_path / "model.h5").to_qasm(0.1) == generator.to_qasm(0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"segment_length": 1}, "`segment_length` .* got 1"),
        ({"bond_qubits": 0}, "`bond_qubits` .* got 0"),
        ({"segment_length": 2, "bond_qubits": 2}, "different layouts"),
    ],
)
def test_invalid_layout_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        tnr.Staircase(**options)
