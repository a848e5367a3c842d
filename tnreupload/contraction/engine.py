"""The interface of a contraction engine, and the unit in which engines estimate their cost."""

import dataclasses
from typing import Protocol

from jaxtyping import Float, Inexact

from . import mps
from .backend import BackendArray, ScaledArray
from .gate_grid import GateGrid

WRITE_COST = 16
"""The cost of writing one element, in multiplications. It steers plans away from tiny GEMMs."""

TYPICAL_BOND_DIMENSION = 16
"""The bond dimension that cost estimates assume for target states that are not known yet."""


@dataclasses.dataclass(frozen=True)
class ContractionCost:
    """The cost of one forward contraction of one pair of states. Infinite if it is infeasible.

    Attributes:
        is_dense: Whether the contraction uses statevectors instead of a tensor network.
        work: Multiplications, plus `WRITE_COST` for each element written.
        peak_size: Elements of the largest array.
        stored_size: Elements that the backward pass stores.
    """

    is_dense: bool
    work: float
    peak_size: float
    stored_size: float


class ContractionEngine(Protocol):
    """An exact simulator of gate grids, on NumPy or JAX arrays.

    The modules `column_engine` and `statevector_engine` implement it, and `engine_selection`
    selects between them.
    """

    def estimate_cost(self, gate_grid: GateGrid, bond_dimension: int = ...) -> ContractionCost:
        """Estimate one circuit's overlap with a target of `bond_dimension`, from shapes alone."""

    def compute_overlaps(
        self, gate_grid: GateGrid, bras: Inexact[BackendArray, "..."], paired: bool = ...
    ) -> ScaledArray:
        """Return <bra|circuit> as values (batch, bra, basis) and log scales (batch, bra).

        Args:
            gate_grid: The circuits.
            bras: The conjugated targets, in the layout of the engine's `build_states`. The axis
                `basis` is the last bond of an MPS, and has size 1 for statevectors.
            paired: Contract circuit i with bra i only, so that the axis `bra` has size 1.
        """

    def build_states(self, gate_grid: GateGrid) -> Inexact[BackendArray, "..."]:
        """Return statevectors (batch, 2**N), or padded MPS tensors (site, batch, bond, 2, bond)."""

    def compute_expectation(
        self, states: Inexact[BackendArray, "..."], operator: mps.Sites
    ) -> Inexact[BackendArray, " batch"]:
        """Return the expectation value of an MPO in the result of `build_states`."""

    def compute_entropy(
        self, states: Inexact[BackendArray, "..."], cut: int
    ) -> Float[BackendArray, " batch"]:
        """Return the entropy in bits of the first `cut` qubits of the result of `build_states`."""

    def to_mps(self, gate_grid: GateGrid) -> mps.Sites:
        """Return the circuits' states as exact MPS, in no particular gauge."""
