"""TensorCircuit-NG, on its JAX backend."""

import tensorcircuit

from .peer_jax import LayerGates, Statevector, time_simulator
from .timing import Timing
from .workloads import Workload


def time_paper_gradient(workload: Workload) -> Timing:
    tensorcircuit.set_backend("jax")
    tensorcircuit.set_dtype("complex128")

    def apply_layer(vector: Statevector, gates: LayerGates) -> Statevector:
        circuit = tensorcircuit.Circuit(workload.qubits, inputs=vector)
        for qubit, gate in enumerate(gates):
            circuit.unitary(qubit, unitary=gate)
        circuit.cx(range(workload.qubits - 1), range(1, workload.qubits))
        return circuit.state()

    return time_simulator(workload, apply_layer)
