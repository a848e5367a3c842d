"""The rule that selects statevectors or a tensor network: the lower estimated work."""

import dataclasses
import math
from collections.abc import Callable

from . import column_engine, statevector_engine
from .engine import TYPICAL_BOND_DIMENSION, WRITE_COST, ContractionCost, ContractionEngine
from .gate_grid import GateGrid

ALWAYS_DENSE_QUBITS = 6
"""Up to this size, planning a tensor network takes longer than the dense contraction."""

_MATMUL_OVERHEAD = 2000
"""The fixed work of the small matrix products that advance one pair of MPS by one site."""


def _select_cheaper(
    qubits: int, dense_cost: ContractionCost, estimate_network_cost: Callable[[], ContractionCost]
) -> ContractionCost:
    if qubits <= ALWAYS_DENSE_QUBITS:
        return dense_cost
    return min(estimate_network_cost(), dense_cost, key=lambda cost: cost.work)


def select_contraction_method(
    gate_grid: GateGrid, bond_dimension: int = TYPICAL_BOND_DIMENSION, reuse_count: float = 1
) -> ContractionCost:
    """Return the cost of the cheaper method for the overlap of a circuit with a target.

    Args:
        gate_grid: Any grid of the circuit's shape.
        bond_dimension: The bond dimension of the target as an MPS.
        reuse_count: How many overlaps share one statevector of the circuit.
    """
    dense_cost = statevector_engine.estimate_cost(gate_grid)
    return _select_cheaper(
        gate_grid.qubits,
        dataclasses.replace(dense_cost, work=dense_cost.work / reuse_count),
        lambda: column_engine.estimate_cost(gate_grid, bond_dimension),
    )


def select_mps_contraction_method(
    qubits: int, bond_dimensions: tuple[int, int], reuse_counts: tuple[float, float]
) -> ContractionCost:
    """Return the cost of the cheaper method for the overlap of two MPS.

    Args:
        qubits: The number of qubits.
        bond_dimensions: The bond dimension of the bra and of the ket.
        reuse_counts: How many overlaps share one conversion of the bra, and of the ket, to a
            statevector.
    """
    size = 2**qubits if qubits <= statevector_engine.MAX_QUBITS else math.inf
    conversion_work = sum(
        (bond + WRITE_COST) / count
        for bond, count in zip(bond_dimensions, reuse_counts, strict=True)
    )
    environment_size = math.prod(bond_dimensions)
    site_work = environment_size * (2 * sum(bond_dimensions) + 3 * WRITE_COST) + _MATMUL_OVERHEAD
    return _select_cheaper(
        qubits,
        ContractionCost(True, size * (1 + conversion_work), size, size),
        lambda: ContractionCost(
            False, qubits * site_work, 2 * environment_size, qubits * environment_size
        ),
    )


def get_engine(cost: ContractionCost) -> ContractionEngine:
    """Return the engine that `cost` was estimated for."""
    if cost.is_dense:
        return statevector_engine
    return column_engine


def select_engine(
    gate_grid: GateGrid, bond_dimension: int = TYPICAL_BOND_DIMENSION
) -> ContractionEngine:
    """Return the cheaper engine for circuits and targets of `bond_dimension`."""
    return get_engine(select_contraction_method(gate_grid, bond_dimension))
