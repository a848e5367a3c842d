"""The Fubini-Study metric of one circuit, Re <d_a psi|(1 - |psi><psi|)|d_b psi>, as a band."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import Float, Inexact, Int
from numpy.polynomial import polynomial

from . import column_engine, mps, statevector_engine
from .backend import conjugate_transpose
from .gate_grid import GateGrid

type GateDerivatives = Inexact[np.ndarray, "angle slot pair 4 4"]
"""The derivative of each gate in each of its own angles."""
type BlockDiagonal = Float[np.ndarray, "block size size"]

_MIN_BAND_WIDTH = 8
"""In columns. A narrower band needs so much damping that it gains little."""
_MAX_WORK_EXCESS = 4
"""The narrowest band is still used at this multiple of the work limit."""
_OVERHEAD_WORK = 1e7
_TYPICAL_SCHMIDT_RANK = 12


@dataclasses.dataclass(frozen=True)
class MetricPlan:
    """How to compute the metric of circuits of one shape.

    Attributes:
        is_dense: Whether to use statevectors, which give the whole metric as one block.
        max_width: The largest number of block diagonals.
        work_coefficients: The work, as a polynomial in the number of block diagonals.
        indices: The row of the band for each angle, in the order (slot, pair, angle).
    """

    is_dense: bool
    max_width: int
    work_coefficients: tuple[float, ...]
    indices: Int[np.ndarray, " angle"]

    def compute_mean_band(
        self, grids: Sequence[GateGrid], derivatives: Sequence[GateDerivatives], tolerance: float
    ) -> tuple[Float[np.ndarray, "diagonal row"], float]:
        """Return the mean metric in LAPACK's lower band storage, and the work of computing it.

        The band ends with the first block diagonal whose blocks have norms below `tolerance`.
        """
        iterate = _iterate_dense_diagonals if self.is_dense else _iterate_column_diagonals
        diagonals: list[BlockDiagonal] = []
        iterators = [iterate(*pair, tolerance / 4) for pair in zip(grids, derivatives, strict=True)]
        for parts in itertools.islice(zip(*iterators, strict=True), self.max_width):
            diagonals.append(sum(parts[1:], parts[0]) / len(parts))
            if np.linalg.norm(diagonals[-1], axis=(1, 2)).max() < tolerance:
                break
        work = len(grids) * float(polynomial.polyval(len(diagonals), self.work_coefficients))
        return _pack_band(diagonals), work


def plan_metric(
    grid: GateGrid, angle_count: int, max_work: float, max_bytes: float
) -> MetricPlan | None:
    """Choose the cheaper method and a band that fits the limits. Return `None` if none does."""
    slot_count, pair_count = grid.gates.shape[1:3]
    factor = 3 if np.iscomplexobj(grid.gates) else 1
    size, vectors = (
        grid.gates[0, ..., 0, 0].size * angle_count,
        statevector_engine.estimate_cost(grid, 1),
    )
    dense_work = size * (vectors.work + size * vectors.peak_size) * factor / 10 + size**3 / 30
    column_count, block_size = pair_count + grid.row_count, slot_count * angle_count
    bond, row_count = 2**grid.row_count, column_count * block_size
    rank = min(bond, _TYPICAL_SCHMIDT_RANK)
    coefficients = (
        _OVERHEAD_WORK,
        row_count * (factor * (bond + 16) * bond * rank / 5 + 20 * block_size),
        row_count * block_size**2 / 7,  # the Cholesky factorisation
    )
    min_work = polynomial.polyval(min_width := min(_MIN_BAND_WIDTH, column_count), coefficients)
    if grid.ring or (grid.is_staircase and dense_work < 2 * min_work):
        byte_count = 16 * size**2 + 16 * size * vectors.peak_size
        fits = dense_work <= _MAX_WORK_EXCESS * max_work and byte_count <= max_bytes
        return MetricPlan(True, 1, (_OVERHEAD_WORK, dense_work), np.arange(size)) if fits else None
    # The tangents exist for one noise value at a time, and the factor for all of them.
    memory_width = (max_bytes - 8 * row_count * bond * rank) / (4 * row_count * block_size)
    if memory_width < min_width or min_work > _MAX_WORK_EXCESS * max_work:
        return None
    widths = np.arange(min(column_count, memory_width)) + 1
    max_width = max(min_width, int((polynomial.polyval(widths, coefficients) <= max_work).sum()))
    slot, pair, angle = np.indices((slot_count, pair_count, angle_count)).reshape(3, -1)
    indices = (pair + np.array(grid.rows)[slot]) * block_size + slot * angle_count + angle
    return MetricPlan(False, max_width, coefficients, indices)


def _pack_band(diagonals: list[BlockDiagonal]) -> Float[np.ndarray, "diagonal row"]:
    """Convert the upper block diagonals of a symmetric matrix to LAPACK's lower band storage."""
    block_count, size = diagonals[0].shape[:2]
    width = len(diagonals) * size
    rows = np.zeros((block_count, size, width + size), diagonals[0].dtype)
    for offset, blocks in enumerate(diagonals):
        rows[: len(blocks), :, offset * size : (offset + 1) * size] = blocks
    shifted = np.stack([rows[:, index, index : index + width] for index in range(size)], axis=1)
    return shifted.reshape(-1, width).T


def _iterate_dense_diagonals(
    grid: GateGrid, derivatives: GateDerivatives, tolerance: float
) -> Iterator[BlockDiagonal]:
    """Yield the whole metric as one block, ordered by (layer, pair, angle)."""
    angle_count, layer_count, pair_count = derivatives.shape[:3]
    gates, pairs = grid.gates[0], np.arange(pair_count)
    vectors = np.zeros((1 + derivatives[..., 0, 0].size, 2**grid.qubits), gates.dtype)
    vectors[0, 0] = 1  # the state, followed by its tangents

    def apply_gates(states: np.ndarray, layer_gates: np.ndarray) -> np.ndarray:
        blocks = statevector_engine.fuse_gates(layer_gates, grid.lead)
        return np.asarray(statevector_engine.apply_layer(states, blocks, grid.ring))

    for layer in range(layer_count):
        varied = np.tile(gates[layer], (pair_count, angle_count, 1, 1, 1))
        varied[pairs, :, pairs] = derivatives[:, layer].swapaxes(0, 1)
        tangents = apply_gates(vectors[:1], varied.reshape(-1, pair_count, 4, 4))
        count = 1 + layer * len(tangents)
        vectors[:count] = apply_gates(vectors[:count], np.asarray(gates[layer]))
        vectors[count : count + len(tangents)] = tangents
    state, tangents = vectors[0], vectors[1:]
    orthogonal = tangents - np.outer(tangents @ state.conj(), state)
    yield _multiply_real_part(orthogonal, orthogonal)[None]


def _iterate_column_diagonals(
    grid: GateGrid, derivatives: GateDerivatives, tolerance: float
) -> Iterator[BlockDiagonal]:
    """Yield the blocks between columns 0, 1, 2, ... apart, each ordered by (slot, angle).

    Left of the second derivative the bra is the state itself, whose Schmidt rank is often far
    below the bond dimension. The bra's bonds are therefore held in its Schmidt basis.
    """
    columns = column_engine.arrange_columns(grid.gates, rows=grid.rows)
    tensors = np.asarray(column_engine.build_site_tensors(columns, grid.rows))[:, 0]
    length, bond = tensors.shape[:2]
    wide = np.ascontiguousarray(tensors).reshape(length, bond, 2 * bond)
    factors, adjoints = _compute_schmidt_bases(wide, tolerance**2)
    vectors = _apply_columns(factors, np.asarray(columns)[:, :, 0], derivatives, grid.rows)
    tangents, size, rank = vectors[:, 1:], vectors.shape[1] - 1, factors.shape[1]
    flat = tangents.reshape(length, size, -1)
    parallel = flat @ vectors[:, 0].reshape(length, -1, 1).conj()
    yield _multiply_real_part(flat, flat) - _multiply_real_part(parallel, parallel)
    left = adjoints[:, None] @ tangents.reshape(length, size, 2 * rank, bond)
    right = (flat.reshape(length, -1, 2 * bond) @ conjugate_transpose(wide)).reshape(
        length, size, -1
    )
    del vectors, tangents, flat
    for offset in range(1, length):
        count = length - offset
        blocks = _multiply_real_part(left[:count].reshape(count, size, -1), right[offset:])
        yield blocks - _multiply_real_part(parallel[:count], parallel[offset:])
        moved = left[:count].reshape(count, -1, bond) @ wide[offset:]
        left = adjoints[offset:, None] @ moved.reshape(count, size, 2 * rank, bond)


def _compute_schmidt_bases(
    tensors: Inexact[np.ndarray, "column bond 2*bond"], cutoff: float
) -> tuple[Inexact[np.ndarray, "column rank bond"], Inexact[np.ndarray, "column rank 2*rank"]]:
    """Left-canonicalise right-canonical tensors, discarding the weight `cutoff` on each bond.

    Returns the factor F of each left density matrix F†F, and each isometry's adjoint, both padded.
    """
    bond = tensors.shape[1]
    factors, adjoints = [np.eye(1, bond, dtype=tensors.dtype)], []
    for tensor in tensors:
        u, s, vh = np.linalg.svd((factors[-1] @ tensor).reshape(-1, bond), full_matrices=False)
        rank = mps.compute_truncation_rank(s, cutoff)
        factors.append(s[:rank, None] * vh[:rank])
        adjoints.append(u[:, :rank].conj().T)
    rank = max(map(len, factors))
    padded_factors = np.zeros((len(tensors), rank, bond), tensors.dtype)
    padded_adjoints = np.zeros((len(tensors), rank, 2 * rank), tensors.dtype)
    for column, (factor, adjoint) in enumerate(zip(factors, adjoints, strict=False)):
        padded_factors[column, : len(factor)] = factor
        padded_adjoints[column, : len(adjoint), : adjoint.shape[1]] = adjoint
    return padded_factors, padded_adjoints


def _apply_columns(
    factors: Inexact[np.ndarray, "column rank bond"],
    gates: Inexact[np.ndarray, "column slot 4 4"],
    derivatives: GateDerivatives,
    rows: tuple[int, ...],
) -> Inexact[np.ndarray, "column 1+size rank 2 bond"]:
    """Apply each column to its factor: as it is, then differentiated in each of its angles."""
    (length, rank, bond), angle_count = factors.shape, len(derivatives)
    slopes = np.asarray(column_engine.arrange_columns(derivatives, np.zeros((4, 4)), rows))
    wire_axes = (2,) * (max(rows) + 1)
    # A bond lists wire 0 first. Here the highest wire comes first, and wire 0 enters in |0>.
    reversed_factors = factors.reshape(length, rank, *wire_axes).T.reshape(bond, rank, length)
    vectors = np.zeros((length, 1 + angle_count * len(rows), 2 * bond, rank), factors.dtype)
    vectors[:, 0, ::2] = reversed_factors.transpose(2, 0, 1)
    for slot, row in enumerate(rows):
        count, inner = 1 + slot * angle_count, 2**row * rank
        state = vectors[:, :1].reshape(length, 1, -1, 4, inner)
        new = slopes[:, slot, :, None] @ state
        old = gates[:, slot, None] @ vectors[:, :count].reshape(length, -1, 4, inner)
        vectors[:, count : count + angle_count] = new.reshape(length, angle_count, 2 * bond, rank)
        vectors[:, :count] = old.reshape(length, count, 2 * bond, rank)
    split = vectors.reshape(length, -1, 2, *wire_axes, rank)
    ordered = split.transpose(0, 1, split.ndim - 1, 2, *range(split.ndim - 2, 2, -1))
    return ordered.reshape(length, -1, rank, 2, bond)


def _multiply_real_part(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return Re(a b†), at half the work of the whole product."""
    return np.asarray(a.view(a.real.dtype) @ b.view(b.real.dtype).mT)
