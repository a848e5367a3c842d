"""The `ContractionEngine` on statevectors, which is cheaper for deep circuits on few qubits."""

import math

import numpy as np
from jaxtyping import Float, Inexact

from . import column_engine, mps
from .backend import (
    BackendArray,
    ScaledArray,
    conjugate_transpose,
    get_namespace,
    is_numpy,
    scan,
    to_real_matrix,
)
from .engine import WRITE_COST, ContractionCost
from .gate_grid import GateGrid

MAX_QUBITS = 26
_GATES_PER_BLOCK = 3
"""A fused block is a 16 x 16 matrix, whose multiplications cost as much as writing the result."""


def estimate_cost(gate_grid: GateGrid, bond_dimension: int = 1) -> ContractionCost:
    """Estimate the cost of one statevector. It does not depend on the targets' `bond_dimension`."""
    if gate_grid.qubits > MAX_QUBITS:
        return ContractionCost(True, math.inf, math.inf, math.inf)
    size = 2**gate_grid.qubits
    if gate_grid.is_staircase:
        stored_size = gate_grid.slot_count * math.ceil(gate_grid.qubits / _GATES_PER_BLOCK) * size
        # Each block is a matrix product and a transposition.
        work = (2 ** (_GATES_PER_BLOCK + 1) + 2.0 * WRITE_COST) * stored_size
        return ContractionCost(True, work, size, stored_size)
    column_count = gate_grid.qubits + gate_grid.idle_column_count
    mps_size = 2.0 * column_count * gate_grid.bond_dimension**2
    work = gate_grid.slot_count * mps_size * (4 + WRITE_COST)
    work += size * (gate_grid.bond_dimension + WRITE_COST)
    return ContractionCost(True, work, max(size, mps_size), size + gate_grid.slot_count * mps_size)


def fuse_gates(
    gates: Inexact[BackendArray, "*batch pair 4 4"], lead: bool
) -> list[Inexact[BackendArray, "*batch size size"]]:
    """Fuse the gates of a staircase layer into blocks. Consecutive blocks share one qubit."""
    if lead:
        single, gates = gates[..., 0, :2, :2], gates[..., 1:, :, :]
        if not gates.shape[-3]:
            return [single]
        widened = single[..., :, None, :, None] * np.eye(2, dtype=gates.dtype)[:, None]
        first = gates[..., :1, :, :] @ widened.reshape(*single.shape[:-2], 1, 4, 4)
        gates = get_namespace(gates).concatenate([first, gates[..., 1:, :, :]], axis=-3)
    blocks = []
    for start in range(0, gates.shape[-3], _GATES_PER_BLOCK):
        block = gates[..., start, :, :]
        for pair in range(start + 1, min(start + _GATES_PER_BLOCK, gates.shape[-3])):
            # The second qubit of the gate joins the block, on its output and its input side.
            batch_shape, size = block.shape[:-2], block.shape[-1]
            gate = gates[..., pair, :, :].reshape(*batch_shape, 1, 4, 1, 2, 2)
            block = block.reshape(*batch_shape, size // 2, 1, 2, size, 1)
            block = gate[..., 0, :] * block[..., 0, :, :] + gate[..., 1, :] * block[..., 1, :, :]
            block = block.reshape(*batch_shape, 2 * size, 2 * size)
        blocks.append(block)
    return blocks


def apply_layer(
    states: Inexact[BackendArray, "batch amplitude"],
    blocks: list[Inexact[BackendArray, "*batch size size"]],
    ring: bool,
    part_count: int = 1,
) -> Inexact[BackendArray, "batch amplitude"]:
    """Apply the result of `fuse_gates`, and then the closing CNOT if `ring`.

    With `part_count=2`, `states` is real and holds the imaginary parts after the real parts.
    """
    length = states.shape[-1]
    for index, block in enumerate(blocks):
        size = block.shape[-1]
        if part_count == 2:
            block = to_real_matrix(block, 1).swapaxes(2, 3).reshape(-1, 2 * size, 2 * size)
        states = block @ states.reshape(len(states), part_count * size, -1)
        # Finished qubits move to the end, so that the next block acts on the leading ones too.
        finished_size = size if index == len(blocks) - 1 else size // 2
        states = states.reshape(len(states), part_count, finished_size, -1)
        states = states.swapaxes(2, 3).reshape(-1, length)
    if ring:
        split = states.reshape(len(states) * part_count, 2, -1, 2)
        states = get_namespace(states).stack([split[..., 0], split[:, ::-1, :, 1]], axis=-1)
    return states.reshape(-1, length)


def build_states(gate_grid: GateGrid) -> Inexact[BackendArray, "batch amplitude"]:
    """Return the amplitudes. Qubit 0 is the highest bit of an index."""
    if not gate_grid.is_staircase:
        # The slots do not form layers, so the columns are multiplied out instead.
        return mps.to_vectors(column_engine.to_mps(gate_grid))[..., 0]
    gates, size = gate_grid.gates, 2**gate_grid.qubits
    part_count = 1 if is_numpy(gates) or np.isrealobj(gates) else 2
    zero = np.eye(1, part_count * size, dtype=gates.dtype if part_count == 1 else gates.real.dtype)
    states = scan(
        lambda states, *blocks: apply_layer(states, list(blocks), gate_grid.ring, part_count),
        get_namespace(gates).broadcast_to(zero, (gate_grid.batch_size, zero.size)),
        *fuse_gates(gates.swapaxes(0, 1), gate_grid.lead),
    )
    return states if part_count == 1 else states[:, :size] + 1j * states[:, size:]


def to_mps(gate_grid: GateGrid) -> mps.Sites:
    return mps.from_vectors(np.asarray(build_states(gate_grid)))


def compute_overlaps(
    gate_grid: GateGrid, bras: Inexact[BackendArray, "bra amplitude"], paired: bool = False
) -> ScaledArray:
    states = build_states(gate_grid)
    values = (states * bras).sum(1, keepdims=True) if paired else states @ bras.T
    return ScaledArray(values[..., None], get_namespace(values).zeros_like(values.real))


def compute_expectation(
    states: Inexact[BackendArray, "batch amplitude"], operator: mps.Sites
) -> Inexact[BackendArray, " batch"]:
    xp = get_namespace(states)
    product = states[:, None]
    for tensor in operator:
        # The qubit moves to the end, so the original order returns after the last site.
        product = xp.einsum("kwtx,wstv->kvxs", product.reshape(*product.shape[:2], 2, -1), tensor)
    return (states.conj() * product.reshape(len(states), -1)).sum(1)


def compute_entropy(
    states: Inexact[BackendArray, "batch amplitude"], cut: int
) -> Float[BackendArray, " batch"]:
    matrices = states.reshape(len(states), 2**cut, -1)
    if matrices.shape[1] > matrices.shape[2]:
        matrices = matrices.swapaxes(1, 2)
    return mps.compute_entropy(matrices @ conjugate_transpose(matrices))
