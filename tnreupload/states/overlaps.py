"""Overlap matrices, by the cheapest method that meets the tolerance.

`compute_overlap_matrix` selects interpolation in the circuit inputs or a low-rank factorisation.
Both evaluate a few entries with `contract_all_pairs`, which is exact.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, Inexact

from .. import _checks, _memory
from .._threads import limit_blas_threads, map_in_threads, split_range
from ..contraction import batching, engine_selection
from ..contraction.backend import ScaledArray, conjugate_transpose
from ..contraction.engine import ContractionCost
from ..contraction.interpolation import ChebyshevGrid, refine_interpolation
from .ensemble import Ensemble, to_ensemble
from .representations import DEFAULT_TOLERANCE, CircuitBatch, MPSStates, StateBatch

type Matrix = Inexact[np.ndarray, "bra ket"]
type Unscale = Callable[[ScaledArray], Matrix]

_BYTES_PER_ENTRY = 48
"""A complex matrix, and the two copies that joining and ordering its blocks make."""

_MIN_SPEEDUP = 4
"""An approximation is tried only if it can be this many times faster than the exact matrix."""

_MIN_FACTORIZATION_RANK = 8
"""Few families have a lower rank at the default tolerance, so a lower limit is not tried."""

_RANK_PROBE_COUNT = 6
"""A factorisation stops after this many pivots if each has explained little more than itself."""

_MIN_APPROXIMATE_MAGNITUDE = 1e-2
"""Below this magnitude, the absolute error of an overlap would show in its logarithm."""


def overlaps(
    a: Ensemble, b: Ensemble, *, tolerance: float = DEFAULT_TOLERANCE
) -> Inexact[np.ndarray, "a b"]:
    """Return the matrix of <a_i|b_j>, each entry to within `tolerance`.

    Low rank in either ensemble is used where it is faster and passes its error checks.

    Examples:
        >>> overlaps(Ensemble.from_dense([[1, 0]]), Ensemble.from_dense([[3, 4], [0, 1]]))
        array([[0.6, 0. ]])
    """
    return _map_batch_pairs(compute_overlap_matrix, a, b, tolerance)


def log_overlaps(
    a: Ensemble, b: Ensemble, *, tolerance: float = DEFAULT_TOLERANCE
) -> Float[np.ndarray, "a b"]:
    """Return log|<a_i|b_j>|, which is accurate where the overlap underflows, and -inf at zero.

    Examples:
        >>> log_overlaps(Ensemble.from_dense([[1, 0]]), Ensemble.from_dense([[1, 0], [0, 1]]))
        array([[  0., -inf]])
    """
    return _map_batch_pairs(compute_log_overlap_matrix, a, b, tolerance)


def convert_to_ensembles(**arguments: Any) -> list[Ensemble]:
    """Return the arguments as ensembles, which must have the same number of qubits."""
    ensembles = {name: to_ensemble(name, states) for name, states in arguments.items()}
    (first_name, first), *others = ensembles.items()
    for name, other in others:
        if other.qubits != first.qubits:
            raise ValueError(
                f"`{first_name}` has {first.qubits} qubits but `{name}` has {other.qubits}. "
                "Give ensembles on the same number of qubits."
            )
    return list(ensembles.values())


def _map_batch_pairs(
    function: Callable[[StateBatch, StateBatch, float], Matrix],
    a: Ensemble,
    b: Ensemble,
    tolerance: float,
) -> Matrix:
    a, b = convert_to_ensembles(a=a, b=b)
    tolerance = _checks.validate_positive("tolerance", tolerance)
    _check_matrix_memory(len(a), len(b))
    with limit_blas_threads():
        return a.gather_rows(
            lambda bras: b.gather_rows(lambda kets: function(bras, kets, tolerance).T).T
        )


def _check_matrix_memory(row_count: int, column_count: int) -> None:
    _memory.check_available_memory(
        _BYTES_PER_ENTRY * row_count * column_count,
        f"A matrix of {row_count} x {column_count} overlaps",
        "Use fewer states at a time.",
    )


def compute_overlap_matrix(bras: StateBatch, kets: StateBatch, tolerance: float) -> Matrix:
    """Return <bra_i|ket_j> to within `tolerance`."""
    _check_matrix_memory(len(bras), len(kets))
    match bras, kets:
        case CircuitBatch(), CircuitBatch():
            if (result := _interpolate_both_sides(bras, kets, tolerance)) is not None:
                return result
            interpolate_bras = len(bras) >= _MIN_SPEEDUP * len(kets)
            interpolate_kets = len(kets) >= _MIN_SPEEDUP * len(bras)
        case _:
            interpolate_bras, interpolate_kets = (isinstance(s, CircuitBatch) for s in (bras, kets))
    if interpolate_bras:
        return _interpolate_bras(bras, kets, tolerance)
    if interpolate_kets:
        return conjugate_transpose(_interpolate_bras(kets, bras, tolerance))
    return _factorize_or_contract(bras, kets, tolerance)


def compute_log_overlap_matrix(bras: StateBatch, kets: StateBatch, tolerance: float) -> Matrix:
    """Return log|<bra_i|ket_j>|. Rows that contain a small overlap are contracted exactly."""
    _check_matrix_memory(len(bras), len(kets))
    end_bras, end_kets = (s.select_states(np.unique([0, len(s) - 1])) for s in (bras, kets))
    if np.abs(contract_all_pairs(end_bras, end_kets)).min() < _MIN_APPROXIMATE_MAGNITUDE:
        return contract_all_pairs(bras, kets, _to_log_magnitudes)
    magnitudes = np.abs(compute_overlap_matrix(bras, kets, tolerance * _MIN_APPROXIMATE_MAGNITUDE))
    result = np.log(np.maximum(magnitudes, _MIN_APPROXIMATE_MAGNITUDE))
    if (rows := np.flatnonzero(magnitudes.min(1) < _MIN_APPROXIMATE_MAGNITUDE)).size:
        result[rows] = contract_all_pairs(bras.select_states(rows), kets, _to_log_magnitudes)
    return result


def _to_log_magnitudes(matrix: ScaledArray) -> Matrix:
    with np.errstate(divide="ignore"):
        return np.log(np.abs(matrix.values)) + matrix.log_scales


def _interpolate_bras(bras: StateBatch, kets: StateBatch, tolerance: float) -> Matrix:
    return bras.map_smooth_function(lambda nodes: contract_all_pairs(nodes, kets), tolerance)


def _interpolate_both_sides(
    bras: CircuitBatch, kets: CircuitBatch, tolerance: float
) -> Matrix | None:
    # Interpolation amplifies an error at the nodes by up to 3 for each dimension of each side.
    node_tolerance = tolerance / (4 * 3 ** (bras.inputs.shape[1] + kets.inputs.shape[1]))

    def try_grids(bra_grid: ChebyshevGrid, ket_grid: ChebyshevGrid) -> Matrix | None:
        if not (bras.is_resolved_by(bra_grid) and kets.is_resolved_by(ket_grid)):
            return None
        bra_nodes = bras.with_inputs(bra_grid.nodes)
        ket_nodes = bra_nodes if bras is kets else kets.with_inputs(ket_grid.nodes)
        values = _factorize_or_contract(bra_nodes, ket_nodes, node_tolerance)
        if max(bra_grid.estimate_error(values), ket_grid.estimate_error(values.T)) > tolerance / 4:
            return None
        values = ket_grid.interpolate_values(values.T, kets.inputs).T
        result = bra_grid.interpolate_values(values, bras.inputs)
        rows, columns = bras.validation_indices, kets.validation_indices
        exact = contract_all_pairs(bras.select_states(rows), kets.select_states(columns))
        return result if np.abs(result[np.ix_(rows, columns)] - exact).max() <= tolerance else None

    return refine_interpolation([bras.inputs, kets.inputs], try_grids)


def _factorize_or_contract(bras: StateBatch, kets: StateBatch, tolerance: float) -> Matrix:
    batches = [bras] if bras is kets else [bras, kets]
    pair_count = bras.contraction_count * kets.contraction_count
    max_rank = pair_count / (_MIN_SPEEDUP * sum(batch.contraction_count for batch in batches))
    if cost := _estimate_mps_pair_cost(bras, kets):
        # A single column cannot share its conversions to statevectors as the whole matrix does.
        column_cost = _estimate_mps_pair_cost(bras, kets.select_states(slice(1))) or cost
        max_rank *= cost.work / column_cost.work
    if max_rank >= _MIN_FACTORIZATION_RANK and not (bras.is_dense or kets.is_dense):
        factorization = factorize_gram_matrix(batches, tolerance, int(max_rank))
        if factorization is not None:
            factor, _ = factorization
            return factor[: len(bras)] @ conjugate_transpose(factor[-len(kets) :])
    return contract_all_pairs(bras, kets)


def factorize_gram_matrix(
    batches: Sequence[StateBatch], tolerance: float, max_rank: int
) -> tuple[Inexact[np.ndarray, "state rank"], list[StateBatch]] | None:
    """Factorise the Gram matrix of all states as L L† by pivoted Cholesky decomposition.

    Returns L and the pivot states, or `None` if the rank exceeds `max_rank`. The residual is
    positive semidefinite, so its diagonal bounds the error of every entry by `tolerance`.
    """
    offsets = np.cumsum([0, *map(len, batches)])
    factor, residuals = np.zeros((offsets[-1], 0)), np.ones(offsets[-1])
    pivots: list[StateBatch] = []
    while residuals.max() > tolerance:
        rank, explained_trace = len(pivots), offsets[-1] - residuals.sum()
        if rank == max_rank or (rank == _RANK_PROBE_COUNT and explained_trace < 1.1 * rank):
            return None
        index = int(residuals.argmax())
        batch_index = int(np.searchsorted(offsets, index, side="right")) - 1
        pivots.append(batches[batch_index].select_states(np.array([index - offsets[batch_index]])))
        column = np.concatenate([contract_all_pairs(batch, pivots[-1])[:, 0] for batch in batches])
        column = (column - factor @ factor[index].conj()) / np.sqrt(residuals[index])
        factor = np.column_stack([factor, column])
        residuals -= np.abs(column) ** 2
        residuals[index] = 0
    return factor, pivots


def contract_all_pairs(
    bras: StateBatch, kets: StateBatch, unscale: Unscale = ScaledArray.to_array
) -> Matrix:
    """Contract every pair exactly. `unscale` converts each block of scaled overlaps."""
    cost = _estimate_mps_pair_cost(bras, kets)
    if bras.is_dense or kets.is_dense or (cost and cost.is_dense):
        return bras.map_chunks(
            lambda chunk: _contract_statevectors(chunk, kets, unscale), 2**bras.qubits
        )
    # The bras become MPS, so that side should be the one with fewer MPS to build.
    if len(bras) * bool(bras.mps_element_count) > len(kets) * bool(kets.mps_element_count):
        return conjugate_transpose(contract_all_pairs(kets, bras, unscale))
    chunks = bras.split_into_chunks(bras.mps_element_count) if bras.mps_element_count else [bras]
    return np.block([row for c in chunks for row in _contract_tiles(c.to_mps(), kets, unscale)])


def _estimate_mps_pair_cost(bras: StateBatch, kets: StateBatch) -> ContractionCost | None:
    """Return the cost of one overlap if both sides store one MPS for each state."""
    if not (isinstance(bras, MPSStates) and isinstance(kets, MPSStates)):
        return None
    if bras.basis_weights is not None or kets.basis_weights is not None:
        return None  # One contraction serves all states of a shared basis.
    chunk_length = max(1, batching.CHUNK_SIZE >> bras.qubits)
    return engine_selection.select_mps_contraction_method(
        bras.qubits,
        (bras.bond_dimension, kets.bond_dimension),
        reuse_counts=(len(kets), min(len(bras), chunk_length)),
    )


def _contract_statevectors(bras: StateBatch, kets: StateBatch, unscale: Unscale) -> Matrix:
    conjugates = bras.to_vectors().conj()
    blocks = [conjugates @ chunk.to_vectors().T for chunk in kets.split_into_chunks(2**kets.qubits)]
    return unscale(ScaledArray(np.hstack(blocks), np.zeros(())))


def _contract_tiles(bras: MPSStates, kets: StateBatch, unscale: Unscale) -> list[list[Matrix]]:
    """Return the blocks of the matrix, from tiles of pairs whose environments fit in cache."""
    capacity = batching.CACHE_SIZE / (bras.bond_dimension * kets.environment_size)
    width = batching.select_tile_width(bras.contraction_count, kets.contraction_count, capacity)
    row_tiles, column_tiles = (
        _split_into_tiles(bras, capacity / width),
        _split_into_tiles(kets, width),
    )
    blocks = map_in_threads(
        lambda pair: unscale(_contract_tile(*pair)), itertools.product(row_tiles, column_tiles)
    )
    return [list(row) for row in itertools.batched(blocks, len(column_tiles), strict=True)]


def _split_into_tiles(batch: StateBatch, size: float) -> list[StateBatch]:
    if batch.contraction_count == 1:
        return [batch]
    tiles = map(batch.select_states, split_range(len(batch), size))
    return [chunk for tile in tiles for chunk in tile.split_into_chunks()]


def _contract_tile(bras: StateBatch, kets: StateBatch) -> ScaledArray:
    values, log_scales = kets.contract_with_mps(bras.to_mps().sites)
    # On each side either the batch axis or the basis axis has size 1, so the two are merged.
    values = values.transpose(0, 2, 1, 3).reshape(values.shape[0] * values.shape[2], -1)
    values = bras.expand_basis(values.conj()).conj()
    return ScaledArray(kets.expand_basis(values.T).T, log_scales)
