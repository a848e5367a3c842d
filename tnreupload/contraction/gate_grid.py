"""The intermediate representation to which every circuit compiles."""

import dataclasses
import itertools

import numpy as np
from jaxtyping import Inexact

from .backend import BackendArray, match_precision


@dataclasses.dataclass(frozen=True)
class GateGrid:
    """A batch of circuits of nearest-neighbour gates that act on |0...0>.

    The gate of slot s on pair n belongs to column n + rows[s]. Columns act in order, and within a
    column the slots act in order. Each column finishes one qubit, so the state is an MPS of bond
    dimension 2**row_count, whatever the number of slots. An absent gate is an identity.

    Attributes:
        gates: Pair n is qubits (n, n + 1), and the first of them is the high bit of the matrix.
        lead: Pair 0 joins an extra idle wire to qubit 0, so it holds one-qubit gates.
        ring: A CNOT from the last qubit to the first follows each slot. Staircases only.
        slot_rows: The row of each slot. `None` puts slot s in row s, which is a staircase: each
            slot is a layer on pairs 0, 1, 2, ... A ladder of two gates, repeated, is (0, 1, 0, 1).
    """

    gates: Inexact[BackendArray, "batch slot pair 4 4"]
    lead: bool = False
    ring: bool = False
    slot_rows: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        if self.slot_rows is None:
            return
        if set(self.slot_rows) != set(range(len(set(self.slot_rows)))):
            raise ValueError(
                f"`slot_rows` must use every row from 0 to its maximum, got {self.slot_rows}."
            )
        if self.ring and self.slot_rows != tuple(range(len(self.slot_rows))):
            raise ValueError(f"`ring` requires a staircase, got `slot_rows`={self.slot_rows}.")

    @property
    def batch_size(self) -> int:
        return self.gates.shape[-5]

    @property
    def slot_count(self) -> int:
        return self.gates.shape[-4]

    @property
    def qubits(self) -> int:
        return self.gates.shape[-3] + 1 - self.lead

    @property
    def rows(self) -> tuple[int, ...]:
        """The row of each slot."""
        if self.slot_rows is None:
            return tuple(range(self.slot_count))
        if len(self.slot_rows) != self.slot_count:
            raise ValueError(
                f"`slot_rows` has {len(self.slot_rows)} entries, but `gates` has "
                f"{self.slot_count} slots. Give one row for each slot."
            )
        return self.slot_rows

    @property
    def row_count(self) -> int:
        return max(self.rows) + 1

    @property
    def is_staircase(self) -> bool:
        return self.rows == tuple(range(self.slot_count))

    @property
    def idle_column_count(self) -> int:
        """The number of leading columns that emit a wire in |0> instead of a qubit."""
        return self.row_count - 1 + self.lead

    @property
    def branch_count(self) -> int:
        """The number of open-boundary circuits that sum to one circuit."""
        return 2**self.slot_count if self.ring else 1

    @property
    def bond_dimension(self) -> int:
        """The bond dimension of the exact MPS."""
        return 2**self.row_count * self.branch_count

    def with_gates(self, gates: Inexact[BackendArray, "batch slot pair 4 4"]) -> GateGrid:
        return dataclasses.replace(self, gates=gates)

    def expand_branches(self) -> Inexact[BackendArray, "batch*branch slot pair 4 4"]:
        """Write each circuit as a sum of open staircases, which are consecutive in the batch.

        The closing CNOT is |0><0| on the last qubit, plus |1><1| there times X on the first.
        """
        if not self.ring:
            return self.gates
        factors = np.tile(np.eye(4), (2, self.gates.shape[2], 1, 1))
        factors[1, int(self.lead)] = np.kron([[0, 1], [1, 0]], np.eye(2))
        projectors = np.array([np.diag([1, 0, 1, 0]), np.diag([0, 1, 0, 1])])
        factors[:, -1] = projectors @ factors[:, -1]
        controls = np.array(list(itertools.product((0, 1), repeat=self.slot_count)))
        branches = match_precision(factors[controls], self.gates) @ self.gates[:, None]
        return branches.reshape(-1, *self.gates.shape[1:])
