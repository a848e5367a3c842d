"""Approximate lowest states from a strong-disorder tree renormalisation.

Adjacent blocks merge in order of decreasing energy, and each keeps its lowest states. The weakest
couplings are then diagonalised last, at their own scale and at any distance, which the local
updates of DMRG cannot do. The lowest states also contain ordered doublets and edge modes.
"""

import dataclasses
import heapq

import numpy as np
from jaxtyping import Inexact

from ..contraction import mpo, mps

_BLOCK_DIMENSION = 16
"""States kept in a block. A merge diagonalises a matrix of the square of this size."""

_MAX_BOND = 48
_CUTOFF = 1e-15

type BlockOperator = Inexact[np.ndarray, "left state state right"]


@dataclasses.dataclass(frozen=True, eq=False)
class _Node:
    """A block: one site, or an isometry from the states of two adjacent blocks."""

    children: tuple[_Node, _Node] | None = None
    isometry: Inexact[np.ndarray, "first second state"] | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class _Block:
    """The sites up to `stop`, with the Hamiltonian and the penalty projected on their states."""

    stop: int
    node: _Node
    operators: list[BlockOperator]


def approximate_lowest_states(
    operator: mps.Sites, penalties: list[mps.Sites], count: int
) -> mps.Sites:
    """Return `count` low states of `operator` plus `penalties`, indexed by the last bond."""
    operators = [operator, mpo.add_operators(*penalties)] if penalties else [operator]
    blocks = {
        index: _Block(index + 1, _Node(), list(tensors))
        for index, tensors in enumerate(zip(*operators, strict=True))
    }
    first, second = _merge_until_two_remain(blocks)
    total = sum(map(_build_pair_hamiltonian, first.operators, second.operators, strict=True))
    vectors = np.linalg.eigh(total)[1][:, :count]
    isometry = vectors.reshape(first.operators[0].shape[1], -1, vectors.shape[1])
    return _convert_tree_to_mps(_Node((first.node, second.node), isometry), vectors.shape[1])


def _merge_until_two_remain(blocks: dict[int, _Block]) -> tuple[_Block, _Block]:
    """Merge `blocks`, which are keyed by their first site, in order of decreasing energy."""
    starts = {block.stop: start for start, block in blocks.items()}
    queue: list[tuple[float, int, int, int]] = []

    def enqueue_pair(start: int | None) -> None:
        if start is not None and (second := blocks.get(blocks[start].stop)):
            energy = _compute_merge_energy(blocks[start].operators[0], second.operators[0])
            heapq.heappush(queue, (-energy, start, blocks[start].stop, second.stop))

    for start in blocks:
        enqueue_pair(start)
    while len(blocks) > 2:
        _, start, middle, stop = heapq.heappop(queue)
        if starts.get(middle) == start and starts.get(stop) == middle:
            blocks[start] = _merge_blocks(blocks[start], blocks.pop(middle))
            starts[stop] = starts.pop(middle)
            enqueue_pair(starts.get(start))
            enqueue_pair(start)
    return blocks[0], blocks[blocks[0].stop]


def _build_pair_hamiltonian(
    first: BlockOperator, second: BlockOperator, channels: slice = slice(None)
) -> np.ndarray:
    product = np.tensordot(first[0, :, :, channels], second[channels, :, :, -1], 1)
    return product.swapaxes(1, 2).reshape(first.shape[1] * second.shape[1], -1)


def _compute_merge_energy(first: BlockOperator, second: BlockOperator) -> float:
    """Return the lowest discarded excitation energy, or the coupling if nothing is discarded."""
    if (size := first.shape[1] * second.shape[1]) <= _BLOCK_DIMENSION:
        return float(
            np.linalg.norm(_build_pair_hamiltonian(first, second, slice(1, -1))) / size**0.5
        )
    energies = np.linalg.eigvalsh(_build_pair_hamiltonian(first, second))
    return float(energies[_count_kept_states(energies)] - energies[0])


def _count_kept_states(energies: np.ndarray) -> int:
    """Keep at most `_BLOCK_DIMENSION` states, without splitting a multiplet."""
    if len(energies) <= _BLOCK_DIMENSION:
        return len(energies)
    fewest = _BLOCK_DIMENSION // 2
    spacings = np.diff(energies[fewest - 1 : _BLOCK_DIMENSION + 1])
    return fewest + int(np.flatnonzero(spacings >= 0.03 * spacings.max())[-1])


def _merge_blocks(first: _Block, second: _Block) -> _Block:
    hamiltonian = _build_pair_hamiltonian(first.operators[0], second.operators[0])
    energies, vectors = np.linalg.eigh(hamiltonian)
    count = _count_kept_states(energies)
    isometry = vectors[:, :count].reshape(first.operators[0].shape[1], -1, count)
    operators = []
    for left, right in zip(first.operators, second.operators, strict=True):
        image = np.tensordot(np.tensordot(left, isometry, (2, 0)), right, ([2, 3], [0, 2]))
        operators.append(np.tensordot(isometry.conj(), image, ([0, 1], [1, 3])).swapaxes(0, 1))
    # Without the block's ground energy, later merges keep the precision of their own scale.
    operators[0][0, :, :, -1] = np.diag(energies[:count] - energies[0])
    return _Block(second.stop, _Node((first.node, second.node), isometry), operators)


def _convert_tree_to_mps(root: _Node, count: int) -> mps.Sites:
    """Expand the tree depth first. The center has axes (left, state, block, right)."""
    node, center = root, np.eye(count).reshape(1, count, count, 1)
    pending: list[tuple[_Node, np.ndarray]] = []
    sites: mps.Sites = []
    while True:
        if node.children and node.isometry is not None:
            expanded = np.tensordot(center, node.isometry, (2, 2)).transpose(0, 1, 3, 4, 2)
            matrix = expanded.reshape(-1, expanded.shape[3] * expanded.shape[4])
            basis = _compute_column_basis(matrix.T)
            pending.append((node.children[1], basis.T.reshape(-1, *expanded.shape[3:])))
            node, center = (
                node.children[0],
                (matrix @ basis.conj()).reshape(*expanded.shape[:3], -1),
            )
            continue
        matrix = center.swapaxes(1, 2).reshape(2 * len(center), -1)
        if not pending:
            return [*sites, np.linalg.qr(matrix)[0].reshape(1, len(center), 2, -1)]
        basis = _compute_column_basis(matrix)
        sites.append(basis.reshape(1, len(center), 2, -1))
        node, tensor = pending.pop()
        center = np.tensordot(
            (basis.conj().T @ matrix).reshape(basis.shape[1], count, -1), tensor, 1
        )


def _compute_column_basis(matrix: np.ndarray) -> np.ndarray:
    """Return the leading left singular vectors, from the smaller of the two Gram matrices."""
    is_wide = matrix.shape[1] >= len(matrix)
    weights, vectors = np.linalg.eigh(
        matrix @ matrix.conj().T if is_wide else matrix.conj().T @ matrix
    )
    vectors = vectors[:, weights > _CUTOFF * weights[-1]][:, : -_MAX_BOND - 1 : -1]
    return vectors if is_wide else np.linalg.qr(matrix @ vectors)[0]
