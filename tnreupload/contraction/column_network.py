"""The tensor network of one column. quimb holds it, and cotengra plans and executes it.

A column of R rows acts on wires 0 to R, and a gate in row r acts on wires r + 1 and r. Wire 0
enters in |0>, and wire w + 1 enters from the previous column as the index `left{w}`. Wire w leaves
for the next column as `right{w}`, and wire R leaves as the finished qubit, `physical`. The columns
are therefore the tensors of a right-canonical MPS of bond dimension 2**R.

A *block* is a group of slots whose gates are contracted before they meet the target state. A
*step* contracts an environment with one target site and all blocks of one column.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import cotengra
import numpy as np
from jaxtyping import Inexact

from .backend import BackendArray
from .engine import WRITE_COST

if TYPE_CHECKING:
    import quimb.tensor as qtn

type Indices = tuple[str, ...]
type Rows = tuple[int, ...]
type Slots = tuple[int, ...]
type Contractor = Callable[..., BackendArray]

_OBJECTIVE = f"combo-{WRITE_COST}"
_MAX_TENSORS_FOR_OPTIMAL_SEARCH = 12
"""The exhaustive search takes about 3**n steps for n tensors."""
_PLANNING_BATCH_SIZE = 64


@dataclasses.dataclass(frozen=True)
class StepShape:
    """The sizes for which a step is planned. The plan also runs at any other sizes.

    Attributes:
        rows: The row of each slot.
        draw_count: The number of circuits.
        target_count: The number of target states, or `None` if each circuit has its own.
        bond_dimension: The bond dimension of the targets.
    """

    rows: Rows
    draw_count: int
    target_count: int | None
    bond_dimension: int

    @property
    def index_sizes(self) -> dict[str, int]:
        bonds = dict.fromkeys(("bond_left", "bond_right"), self.bond_dimension)
        return bonds | {"draw": self.draw_count, "target": self.target_count or 1}


def build_column_network(
    gates: Sequence[Inexact[BackendArray, "draw 4 4"]], rows: Rows
) -> qtn.TensorNetwork:
    """Return the network of a column, with one tensor for each slot, in order.

    Examples:
        >>> sorted(build_column_network([np.eye(4)[None]] * 2, (0, 1)).outer_inds())
        ['left0', 'left1', 'physical', 'right0', 'right1']
    """
    import quimb.tensor as qtn

    row_count = max(rows) + 1
    current = ["zero", *_list_wire_indices("left", row_count)]
    final = [*_list_wire_indices("right", row_count), "physical"]
    last_slots = {wire: slot for slot, row in enumerate(rows) for wire in (row, row + 1)}
    tensors = []
    for slot, (gate, row) in enumerate(zip(gates, rows, strict=True)):
        inputs = current[row + 1], current[row]
        for wire in (row, row + 1):
            current[wire] = final[wire] if last_slots[wire] == slot else f"wire{wire}_{slot}"
        indices = ("draw", current[row + 1], current[row], *inputs)
        tensors.append(qtn.Tensor(gate.reshape(-1, 2, 2, 2, 2), indices).isel({"zero": 0}))
    return qtn.TensorNetwork(tensors)


def contract_blocks(
    columns: Inexact[BackendArray, "column slot draw 4 4"], rows: Rows, blocks: Sequence[Slots]
) -> list[Inexact[BackendArray, "column draw ..."]]:
    """Contract each block in all columns at once, which takes those small products out of a scan.

    The block of all slots has the axes column, draw, `right*`, `left*` and `physical`.
    """
    gates = build_column_network([columns[:, slot] for slot in range(len(rows))], rows).arrays
    tensors = [_plan_block(rows, slots)(*(gates[slot] for slot in slots)) for slots in blocks]
    return [tensor.reshape(len(columns), -1, *tensor.shape[1:]) for tensor in tensors]


@functools.lru_cache(maxsize=256)
def plan_gatewise_step(shape: StepShape) -> cotengra.ContractionTree:
    """Plan a step in which each gate is a block. The gates are the first leaves of the tree."""
    blocks = tuple((slot,) for slot in range(len(shape.rows)))
    return _plan_contraction(*_list_step_indices(shape, blocks), shape.index_sizes)


@functools.lru_cache(maxsize=256)
def select_blocks(shape: StepShape) -> tuple[Slots, ...]:
    """Return the largest subtrees of the gatewise plan that contain only gates."""
    tree = plan_gatewise_step(shape)
    blocks, pending = [], [tree.root]
    while pending:
        leaves = tree.get_subgraph(node := pending.pop())
        if max(leaves) < len(shape.rows):
            blocks.append(tuple(sorted(leaves)))
        elif len(leaves) > 1:
            pending += tree.children[node]
    return tuple(sorted(blocks, key=max))


@functools.lru_cache(maxsize=256)
def plan_step(
    shape: StepShape, is_site_complex: bool, are_gates_complex: bool, transposed: bool
) -> Contractor:
    """Return the function `(*blocks, site, environment) -> environment` for `select_blocks`.

    The environment has the axes `target` (unless paired), `draw`, one for each row, and the bond
    of the target. It moves from left to right, or from right to left if `transposed`.

    Complex tensors are given as `to_real_matrix`, on the last two axes of a block and before the
    last axis of the site. The environment then has an axis for its real and imaginary parts,
    before its bond.
    """
    tensors, output = _list_step_indices(shape, select_blocks(shape))
    *blocks, site, environment = tensors
    if transposed:
        environment, output = output, environment
    # Complex factors commute, so they act on the parts in the usual order of contraction.
    factor_count = is_site_complex + are_gates_complex * len(blocks)
    direction = 1 if transposed else -1
    parts = ((f"part{k}", f"part{k + 1}")[::direction] for k in range(factor_count))
    if is_site_complex:
        site = (*site[:-1], *next(parts), site[-1])
    if are_gates_complex:
        blocks = [(*block, *next(parts)) for block in reversed(blocks)][::-1]
    if factor_count:
        environment = (*environment[:-1], "part0", environment[-1])
        output = (*output[:-1], f"part{factor_count}", output[-1])
    return _to_contractor(
        _plan_contraction([*blocks, site, environment], output, shape.index_sizes)
    )


@functools.lru_cache(maxsize=256)
def _plan_block(rows: Rows, slots: Slots) -> Contractor:
    gates = [_list_gate_indices(rows)[slot] for slot in slots]
    output = _list_block_indices(rows, slots)
    return _to_contractor(_plan_contraction(gates, output, {"draw": _PLANNING_BATCH_SIZE}))


def _plan_contraction(
    inputs: Sequence[Indices], output: Indices, sizes: dict[str, int]
) -> cotengra.ContractionTree:
    """Search for a contraction tree, deterministically. Indices not in `sizes` have size 2."""
    sizes = {index: sizes.get(index, 2) for indices in inputs for index in indices}
    plan = functools.partial(cotengra.array_contract_tree, inputs, output, sizes)
    count = len(inputs)
    if count <= _MAX_TENSORS_FOR_OPTIMAL_SEARCH:
        return plan(optimize=cotengra.OptimalOptimizer(minimize=_OBJECTIVE))
    # A greedy search can miss the order of the circuit, so try that too, from each end.
    forward = [(0, 1), *((0, last) for last in range(count - 2, 0, -1))]
    backward = [(last - 1, last) for last in range(count - 1, 0, -1)]
    trees = [
        plan(optimize=path).subtree_reconfigure(minimize=_OBJECTIVE)
        for path in ("greedy", forward, backward)
    ]
    return min(trees, key=lambda tree: tree.combo_cost(WRITE_COST))


def _to_contractor(tree: cotengra.ContractionTree) -> Contractor:
    """Return cotengra's executor, with operands ordered so that the last axis stays last.

    Moving the last axis of a large tensor costs more than the matrix products do.
    """
    for parent, children in list(tree.children.items()):
        if tree.output[-1] in tree.get_legs(children[0]):
            tree.children[parent] = children[::-1]
    tree.reset_contraction_indices()
    return tree.get_contractor(implementation="cotengra")


@functools.lru_cache(maxsize=256)
def _list_gate_indices(rows: Rows) -> tuple[Indices, ...]:
    network = build_column_network([np.eye(4)[None]] * len(rows), rows)
    return tuple(tensor.inds for tensor in network)


def _list_block_indices(rows: Rows, slots: Slots) -> Indices:
    """Return the open indices of a block: draw, `right*`, `wire*`, `left*`, then `physical`."""
    indices = [index for slot in slots for index in _list_gate_indices(rows)[slot]]
    wires = [index for index in indices if index.startswith("wire") and indices.count(index) == 1]
    right, left = (_list_wire_indices(side, max(rows) + 1) for side in ("right", "left"))
    return tuple(index for index in ("draw", *right, *wires, *left, "physical") if index in indices)


def _list_step_indices(shape: StepShape, blocks: Sequence[Slots]) -> tuple[list[Indices], Indices]:
    """Return the indices of the blocks, the site and the environment; and those of the result."""
    batch = ("draw",) if shape.target_count is None else ("target", "draw")
    left, right = (
        (*batch, *_list_wire_indices(side, max(shape.rows) + 1), f"bond_{side}")
        for side in ("left", "right")
    )
    site = (batch[0], "bond_left", "physical", "bond_right")
    return [*(_list_block_indices(shape.rows, slots) for slots in blocks), site, left], right


def _list_wire_indices(side: str, row_count: int) -> Indices:
    return tuple(f"{side}{row}" for row in range(row_count))
