import numpy as np
import pytest
import reference as ref
from qiskit import qasm2
from qiskit.quantum_info import Statevector
from random_generators import KINDS, build_random_generator
from scipy.linalg import expm
from scipy.stats import special_ortho_group, unitary_group

import tnreupload as tnr


def simulate_with_qiskit(circuit):
    return Statevector(circuit).reverse_qargs().data


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("qubits", [1, 2, 5])
@pytest.mark.parametrize("scale", [0, 1e-8, 1])
def test_every_export_equals_the_state(kind, qubits, scale):
    generator, gates = build_random_generator(kind, qubits, 2, scale=scale)
    xs = [0.0, 0.6]
    for x, row in zip(xs, generator.angles(xs), strict=True):
        expected = ref.simulate_statevector(gates(x), qubits)
        parsed = qasm2.loads(generator.to_qasm(x), strict=True)
        replays = [
            simulate_with_qiskit(parsed),
            simulate_with_qiskit(generator.to_qiskit().assign_parameters(row)),
            np.asarray(generator.to_quimb(x).to_dense(optimize="greedy")).ravel(),
        ]
        assert ref.compute_infidelity(replays, expected).max() < 1e-12
    per_layer = {"real": 2, "complex": 3}.get(kind, 1) * (qubits - 1) + (
        kind == "ring" and qubits > 1
    )
    assert set(parsed.count_ops()) <= {"u3", "cx"}
    assert parsed.count_ops().get("cx", 0) == generator.resources.cnots == 2 * per_layer
    assert generator.resources.depth == parsed.depth(lambda step: len(step.qubits) == 2)
    assert generator.resources.parameters == generator.params.size


def generate_degenerate_gates(real):
    flip = np.diag([1, 1, 1, -1.0])
    if real:
        exact = [np.eye(4), -np.eye(4), ref.SWAP @ flip, ref.CNOT @ flip, ref.CNOT @ ref.SWAP]
        exact += [ref.build_pauli_matrix(string).real for string in ("XX", "YY", "ZI", "XZ")]
    else:
        exact = [np.eye(4), 1j * np.eye(4), ref.SWAP, ref.CNOT, ref.CZ, ref.CNOT @ ref.SWAP]
        for steps in np.ndindex(3, 3, 3):
            core = sum(k * ref.build_pauli_matrix(2 * p) for k, p in zip(steps, "XYZ", strict=True))
            exact.append(expm(1j * np.pi / 8 * core))
    rng = np.random.RandomState(0)
    for gate in exact:
        for size in 0, 1e-14, 1e-10, 1e-7, 1e-4:
            noise = rng.standard_normal((4, 4)) if real else unitary_group.rvs(4, random_state=rng)
            yield gate @ expm(size * (noise - noise.conj().T))
        group = special_ortho_group if real else unitary_group
        yield (
            ref.build_kronecker_product(*group.rvs(2, 2, rng))
            @ gate
            @ ref.build_kronecker_product(*group.rvs(2, 2, rng))
        )


@pytest.mark.parametrize("real", [True, False])
def test_degenerate_and_nearly_degenerate_gates_export_as_whole_unitaries(real):
    for gate in generate_degenerate_gates(real):
        circuit = tnr.Staircase(base=gate.reshape(1, 1, 1, 4, 4))
        generator = tnr.Generator(circuit, np.zeros((1, 1, 1, 6 if real else 15)))
        gates = ref.parse_qasm_gates(generator.to_qasm(0))
        replay = np.array([ref.simulate_statevector(gates, 2, column) for column in np.eye(4)]).T
        assert np.abs(replay - gate * np.vdot(gate, replay) / 4).max() < 1e-11


@pytest.mark.parametrize(("kind", "cnots"), [("real", 2), ("complex", 3)])
def test_hundred_qubits_replay_in_an_mps_simulator(kind, cnots):
    generator, _ = build_random_generator(kind, 100, 2)
    replay = ref.simulate_mps(ref.parse_qasm_gates(generator.to_qasm(0.3)), 100)
    assert abs(replay.overlap(generator.states([0.3])[0])) ** 2 == pytest.approx(1, abs=1e-10)
    assert generator.resources.cnots == cnots * 2 * 99


@pytest.mark.parametrize("circuit", [tnr.Staircase(), tnr.Reuploading(2)])
def test_angles_keep_their_order_across_categories(circuit):
    shape = (4, 2, 2, 15) if isinstance(circuit, tnr.Staircase) else (2, 3, 3)
    noise = {"a": tnr.Uniform(-3, -1), "b": tnr.Uniform(1, 3)}
    generator = tnr.Generator(circuit, np.random.RandomState(0).standard_normal(shape), noise)
    xs = [2, -1.5, 1.2, -3]
    replays = [
        simulate_with_qiskit(generator.to_qiskit().assign_parameters(r))
        for r in generator.angles(xs)
    ]
    assert ref.compute_infidelity(replays, generator.states(xs).to_dense()).max() < 1e-12


def test_a_circuit_takes_one_noise_value():
    with pytest.raises(ValueError, match="2 noise values"):
        build_random_generator("real", 2, 1)[0].to_qasm([0.1, 0.2])
