"""A circuit that is defined outside the package works everywhere."""

import dataclasses

import numpy as np
import reference as ref
from qiskit import qasm2
from qiskit.quantum_info import Statevector

import tnreupload as tnr
from tnreupload.circuits.base import Circuit
from tnreupload.circuits.gates import compute_exponential


@dataclasses.dataclass(frozen=True)
class ScaledNoise(Circuit):
    """Real gates whose angles are shifted by `strength` times the noise."""

    layers: int
    strength: float = 0.1

    kind = "scaled_noise"

    def create_zero_params(self, requirements):
        return self, np.zeros((self.layers, requirements.qubits - 1, 6))

    def build_gates(self, angles, features, base):
        return compute_exponential(angles + self.strength * features[:, 1, None, None, None])


def test_custom_circuit_fits_saves_loads_and_exports(tmp_path):
    circuit = ScaledNoise(2, strength=0.05)
    teacher = tnr.Generator(circuit, 0.2 * np.random.RandomState(0).normal(size=(2, 2, 6)))
    data = teacher.states(teacher.noise.quantiles(64))
    result = tnr.fit(data, circuit=circuit, steps=300)
    assert result.wasserstein < result.constant_baseline / 100

    tnr.save(tmp_path / "model.h5", result.generator)
    loaded = tnr.load(tmp_path / "model.h5")
    assert loaded.circuit == circuit
    exported = Statevector(qasm2.loads(loaded.to_qasm(0.3))).reverse_qargs().data
    angles = result.generator.params[None] + 0.05 * 0.3
    expected = ref.simulate_statevector(ref.list_staircase_gates(angles, 0.0), 3)
    assert ref.compute_infidelity(exported, expected) < 1e-12
    assert loaded.resources.cnots == 8
