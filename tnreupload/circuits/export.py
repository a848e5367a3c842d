"""Lists of `u3` and `cx` gates, and their conversion to OpenQASM, quimb and Qiskit."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from jaxtyping import Float, Inexact

from .gates import compute_euler_angles

type Operands = tuple[int, ...]
"""`(qubit,)` for a `u3`, and `(control, target)` for a `cx`."""
type Operation = tuple[Operands, Inexact[np.ndarray, "*batch 2 2"] | None]
"""A one-qubit gate with its matrices, or a `cx` with `None`."""


@dataclasses.dataclass(frozen=True)
class Resources:
    """The hardware resources that a circuit needs.

    Attributes:
        cnots: The number of CNOT gates.
        depth: The number of time steps that the CNOTs need, with disjoint ones in parallel.
        parameters: The number of trainable parameters.
    """

    cnots: int
    depth: int
    parameters: int


@dataclasses.dataclass(frozen=True)
class GateList:
    """A batch of circuits that differ only in their angles.

    Attributes:
        qubits: The number of qubits.
        operands: The qubits of each gate, in order.
        angles: Theta, phi and lambda of each `u3`.
    """

    qubits: int
    operands: list[Operands]
    angles: Float[np.ndarray, "batch gate 3"]

    @classmethod
    def from_operations(
        cls, qubits: int, batch_size: int, operations: Iterable[Operation]
    ) -> GateList:
        """Collect the operations, and merge consecutive one-qubit gates into one `u3`."""
        operands: list[Operands] = []
        unitaries: list[np.ndarray] = []
        pending: dict[int, np.ndarray] = {}

        def flush_pending(indices: Iterable[int]) -> None:
            for qubit in indices:
                if qubit in pending:
                    operands.append((qubit,))
                    unitaries.append(pending.pop(qubit))

        for targets, unitary in operations:
            if unitary is None:
                flush_pending(targets)
                operands.append(targets)
            else:
                (qubit,) = targets
                pending[qubit] = unitary @ pending[qubit] if qubit in pending else unitary
        flush_pending(range(qubits))
        stacked = np.empty((batch_size, len(unitaries), 2, 2), complex)
        for index, unitary in enumerate(unitaries):
            stacked[:, index] = unitary
        return cls(qubits, operands, compute_euler_angles(stacked)[..., [1, 2, 0]])

    def count_resources(self, parameter_count: int) -> Resources:
        cnots = [targets for targets in self.operands if len(targets) == 2]
        depths = [0] * self.qubits
        for control, target in cnots:
            depths[control] = depths[target] = max(depths[control], depths[target]) + 1
        return Resources(len(cnots), max(depths), parameter_count)

    def to_qasm(self) -> str:
        lines = ["OPENQASM 2.0;", 'include "qelib1.inc";', f"qreg q[{self.qubits}];"]
        for targets, angles in self._attach_angles(self.angles[0].tolist()):
            name = "cx" if angles is None else "u3({:.17e},{:.17e},{:.17e})".format(*angles)
            lines.append(f"{name} {','.join(f'q[{qubit}]' for qubit in targets)};")
        return "\n".join(lines) + "\n"

    def to_quimb(self) -> Any:
        import quimb.tensor as qtn

        circuit = qtn.Circuit(self.qubits)
        for targets, angles in self._attach_angles(self.angles[0].tolist()):
            circuit.apply_gate("CX" if angles is None else "U3", params=angles, qubits=targets)
        return circuit

    def to_qiskit(self) -> Any:
        try:
            from qiskit.circuit import ParameterVector, QuantumCircuit
        except ImportError as error:
            raise ImportError("`to_qiskit` needs Qiskit. Run `pip install qiskit`.") from error

        circuit = QuantumCircuit(self.qubits)
        symbols = iter(ParameterVector("angle", self.angles[0].size))
        for targets, angles in self._attach_angles(zip(symbols, symbols, symbols, strict=True)):
            if angles is None:
                circuit.cx(*targets)
            else:
                circuit.u(*angles, *targets)
        return circuit

    def _attach_angles(self, triples: Iterable[Any]) -> Iterator[tuple[Operands, Any]]:
        """Yield each gate's operands with the next triple for a `u3`, or `None` for a `cx`."""
        remaining = iter(triples)
        for targets in self.operands:
            yield targets, next(remaining) if len(targets) == 1 else None
