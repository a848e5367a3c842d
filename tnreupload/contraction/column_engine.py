"""The `ContractionEngine` that contracts one column of gates at a time, in time linear in N."""

import functools
import math

import numpy as np
from jaxtyping import Float, Inexact, Int

from .. import _memory
from . import column_network, mps, sweep
from .backend import (
    BackendArray,
    ScaledArray,
    get_namespace,
    is_numpy,
    scan,
    stop_gradient,
    to_real_matrix,
)
from .column_network import Rows, StepShape
from .engine import TYPICAL_BOND_DIMENSION, WRITE_COST, ContractionCost
from .gate_grid import GateGrid

MAX_ROWS = 16
_TYPICAL_DRAW_COUNT = 8
"""The batch size of cost estimates, which is about the node count of an interpolation grid."""


def estimate_cost(
    gate_grid: GateGrid, bond_dimension: int = TYPICAL_BOND_DIMENSION
) -> ContractionCost:
    """Estimate the cost of one overlap from cotengra's plan for one column."""
    if gate_grid.row_count > MAX_ROWS:
        return ContractionCost(False, math.inf, math.inf, math.inf)
    shape = StepShape(gate_grid.rows, _TYPICAL_DRAW_COUNT, 1, bond_dimension)
    tree = column_network.plan_gatewise_step(shape)
    fraction = gate_grid.branch_count / _TYPICAL_DRAW_COUNT
    column_count = gate_grid.qubits + gate_grid.idle_column_count
    block_size = sum(
        tree.get_size(node)
        for node in tree.children
        if max(tree.get_subgraph(node)) < gate_grid.slot_count
    )
    stored_size = column_count * (tree.get_size(tree.root) + block_size) + 2 * tree.total_write()
    return ContractionCost(
        is_dense=False,
        work=fraction * column_count * float(tree.combo_cost(WRITE_COST)),
        peak_size=fraction * float(tree.max_size()),
        stored_size=fraction * float(stored_size),
    )


def arrange_columns(
    gates: Inexact[BackendArray, "batch slot pair 4 4"],
    filler: Float[np.ndarray, "4 4"] | None = None,
    rows: Rows | None = None,
) -> Inexact[BackendArray, "column slot batch 4 4"]:
    """Shift each slot by its row, and fill the ends with `filler` (default: the identity)."""
    xp = get_namespace(gates)
    rows = rows or tuple(range(gates.shape[1]))
    filler = np.asarray(np.eye(4) if filler is None else filler, gates.dtype)
    padding = xp.broadcast_to(filler, (len(gates), max(rows) + 1, 4, 4))
    slots = [
        xp.concatenate([padding[:, :row], gates[:, slot], padding[:, row:]], axis=1)
        for slot, row in enumerate(rows)
    ]
    return xp.stack(slots).transpose(2, 0, 1, 3, 4)


def build_site_tensors(
    columns: Inexact[BackendArray, "column slot batch 4 4"], rows: Rows | None = None
) -> Inexact[BackendArray, "column batch bond 2 bond"]:
    """Contract each column to one right-canonical MPS tensor."""
    column_count, slot_count, batch_size = columns.shape[:3]
    rows = rows or tuple(range(slot_count))
    (tensors,) = column_network.contract_blocks(columns, rows, [tuple(range(slot_count))])
    bond = 2 ** (max(rows) + 1)
    return tensors.reshape(column_count, batch_size, bond, bond, 2).transpose(0, 1, 3, 4, 2)


def _build_branch_sites(
    gate_grid: GateGrid,
) -> tuple[
    Inexact[BackendArray, "batch 1 2 bond"], Inexact[BackendArray, "site batch bond 2 bond"]
]:
    """Return the first site, with the idle columns absorbed, and the sites that follow it."""
    element_count = gate_grid.batch_size * (gate_grid.qubits + gate_grid.row_count)
    _memory.check_available_memory(
        6 * gate_grid.gates.itemsize * element_count * gate_grid.bond_dimension**2,
        f"The MPS of {gate_grid.slot_count} layers on {gate_grid.qubits} qubits",
        "Use fewer layers.",
    )
    columns = arrange_columns(gate_grid.expand_branches(), rows=gate_grid.rows)
    tensors = build_site_tensors(columns, gate_grid.rows)
    first = tensors[0, :, :1]
    for column in range(1, gate_grid.idle_column_count + 1):
        first = mps.absorb_left(first[:, :, 0], tensors[column])
    return first, tensors[gate_grid.idle_column_count + 1 :]


def to_mps(gate_grid: GateGrid) -> mps.Sites:
    """Return the circuits' states as exact MPS."""
    first, others = _build_branch_sites(gate_grid)
    sites: list = [first, *others]
    sites[-1] = sites[-1][..., :1]
    if not gate_grid.ring:
        return sites
    count = gate_grid.branch_count
    return mps.add_states([mps.select_states(sites, slice(k, None, count)) for k in range(count)])


def build_states(gate_grid: GateGrid) -> Inexact[BackendArray, "site batch bond 2 bond"]:
    """Return right-canonical MPS tensors of equal shape. Both outer bonds use index 0 only."""
    if gate_grid.ring:
        raise ValueError("A ring has no right-canonical columns. Use the statevector engine.")
    first, others = _build_branch_sites(gate_grid)
    xp = get_namespace(first)
    first = xp.pad(first, [(0, 0), (0, first.shape[3] - 1), (0, 0), (0, 0)])
    return xp.concatenate([first[None], others])


def compute_expectation(
    states: Inexact[BackendArray, "site batch bond 2 bond"], operator: mps.Sites
) -> Inexact[BackendArray, " batch"]:
    size = mps.get_max_bond(operator)
    padded = [
        np.pad(tensor, [(0, size - len(tensor)), (0, 0), (0, 0), (0, size - tensor.shape[3])])
        for tensor in operator
    ]
    return mps.compute_matrix_elements(states, np.array(padded))[:, 0, 0]


def compute_entropy(
    states: Inexact[BackendArray, "site batch bond 2 bond"], cut: int
) -> Float[BackendArray, " batch"]:
    batch_size, bond = states.shape[1:3]
    boundary = np.eye(1, bond**2, dtype=states.dtype).reshape(bond, bond)
    density = get_namespace(states).broadcast_to(boundary, (batch_size, 1, bond, bond))
    if cut:
        # The reflected chain is left-canonical, so its right environment is the density matrix.
        density = scan(mps.extend_right_environment, density, states[:cut].swapaxes(2, 4))
    return mps.compute_entropy(density[:, 0])


def compute_overlaps(
    gate_grid: GateGrid, bras: sweep.Bras, paired: bool = False, *, reverse_mode_only: bool = False
) -> ScaledArray:
    """Return <bra|circuit> as values (batch, bra, basis) and log scales (batch, bra).

    Args:
        gate_grid: The circuits.
        bras: Conjugated MPS tensors: a list of sites, or one padded array, which JAX requires.
        paired: Contract circuit i with bra i only, so that the axis `bra` has size 1.
        reverse_mode_only: Under JAX, use the faster gradient of `sweep`, which supports neither
            forward-mode differentiation nor derivatives in `bras`.
    """
    columns = arrange_columns(gate_grid.expand_branches(), rows=gate_grid.rows)
    draw_count, sites = columns.shape[2], bras if isinstance(bras, list) else [bras[0]]
    xp = get_namespace(columns, sites[0])
    batch_shape = (draw_count,) if paired else (len(sites[0]), draw_count)
    shape = _round_step_shape(gate_grid.rows, batch_shape, mps.get_max_bond(sites))
    blocks = column_network.contract_blocks(
        columns, shape.rows, column_network.select_blocks(shape)
    )
    is_complex = any(map(np.iscomplexobj, sites)), np.iscomplexobj(columns)
    if is_complex[1]:
        blocks = [to_real_matrix(block, block.ndim) for block in blocks]

    axes = (2,) * (gate_grid.row_count + any(is_complex)) + (sites[0].shape[1],)
    dtype = xp.result_type(blocks[0], sites[0].real)
    boundary = np.eye(1, math.prod(axes), dtype=dtype).reshape(axes)
    step = functools.partial(
        _apply_step, shape, is_complex, gate_grid.idle_column_count, gate_grid.branch_count
    )
    run_sweep = sweep.sweep_columns
    if reverse_mode_only and not is_numpy(columns):
        run_sweep = sweep.sweep_columns_with_custom_gradient
    initial = xp.broadcast_to(boundary, batch_shape + axes)
    environment, log_scales = run_sweep(step, len(batch_shape), initial, bras, blocks)

    parts = environment.reshape(
        -1, draw_count, 2**gate_grid.row_count, 1 + any(is_complex), environment.shape[-1]
    )[:, :, 0].swapaxes(0, 1)
    values = parts[:, :, 0] + 1j * parts[:, :, 1] if any(is_complex) else parts[:, :, 0]
    overlaps = ScaledArray(values, log_scales.reshape(-1, draw_count).T)
    return _sum_branches(overlaps, gate_grid.branch_count) if gate_grid.ring else overlaps


def _round_step_shape(rows: Rows, batch_shape: tuple[int, ...], bond_dimension: int) -> StepShape:
    """Round the sizes to powers of 2, so that similar shapes share one plan."""
    *target_count, draw_count, bond_dimension = (
        2 ** round(math.log2(size)) for size in (*batch_shape, bond_dimension)
    )
    return StepShape(rows, draw_count, target_count[0] if target_count else None, bond_dimension)


def _apply_step(
    shape: StepShape,
    is_complex: tuple[bool, bool],
    idle_column_count: int,
    branch_count: int,
    environment: sweep.Environment,
    bras: sweep.Bras,
    column: Int[BackendArray, ""],
    blocks: sweep.Blocks,
    transposed: bool,
) -> sweep.Environment:
    """Apply one column. `is_complex` refers to the bras and to the gates."""
    site = _get_site(bras, column - idle_column_count)
    if is_complex[0]:
        site = to_real_matrix(site, 3)
    if shape.target_count is None and branch_count > 1:
        site = get_namespace(site).repeat(site, branch_count, axis=0)
    return column_network.plan_step(shape, *is_complex, transposed)(*blocks, site, environment)


def _get_site(
    bras: sweep.Bras, index: Int[BackendArray, ""]
) -> Inexact[BackendArray, "bra left 2 right"]:
    """Return site `index`. A negative one is an idle site, which projects its wire on |0>."""
    if is_numpy(index) and index >= 0:
        return bras[int(index)]
    idle = np.zeros((*bras[0].shape[:3], bras[0].shape[1]), bras[0].real.dtype)
    idle[:, 0, 0, 0] = 1
    if is_numpy(index):
        return idle
    xp = get_namespace(index)
    return xp.where(index < 0, idle, xp.asarray(bras)[xp.maximum(index, 0)])


def _sum_branches(overlaps: ScaledArray, branch_count: int) -> ScaledArray:
    xp = get_namespace(overlaps.values)
    values, log_scales = (array.reshape(-1, branch_count, *array.shape[1:]) for array in overlaps)
    # A branch that is exactly zero must not set the common scale.
    log_scales = xp.where(xp.any(values != 0, axis=-1), log_scales, -1e30)
    largest = stop_gradient(xp.max(log_scales, axis=1))
    return ScaledArray(
        ScaledArray(values, log_scales - largest[:, None]).to_array().sum(1), largest
    )
