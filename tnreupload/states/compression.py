"""Approximations of an ensemble that are cheaper to train on, with a bounded discarded weight."""

import numpy as np
from jaxtyping import Float, Inexact

from .._threads import map_in_threads
from ..contraction import engine_selection, mps
from ..contraction.gate_grid import GateGrid
from . import overlaps
from .ensemble import Ensemble
from .representations import (
    DEFAULT_TOLERANCE,
    MPSBatch,
    MPSStates,
    SharedBasisMPS,
    StateBatch,
    StatevectorBatch,
)

_MAX_BASIS_SIZE = 48
_MAX_MERGED_BOND_DIMENSION = 1024
"""Above these two limits, a shared basis is slower to build than separate states are to use."""

_STEPS_PER_COST_MATRIX = 10
"""A cost matrix contracts each circuit with all targets, and a gradient step with about one."""

_MIN_CUTOFF = 1e-24
"""A discarded weight per bond that removes rounding noise only."""

_SVD_ELEMENTS_PER_SITE = 2**10
"""The workspace of one truncation, for a site of typical bond dimension."""


def build_training_target(
    data: Ensemble, gate_grid: GateGrid, max_discarded_weight: float, real: bool
) -> StatevectorBatch | MPSStates:
    """Return the representation of `data` that is cheapest to contract with `gate_grid`.

    Args:
        data: The training states.
        gate_grid: Any grid of the shape to be trained.
        max_discarded_weight: The mean infidelity that compression may cause.
        real: Whether `is_real(data)`. The result then has real arrays.
    """
    if engine_selection.select_contraction_method(gate_grid).is_dense:
        return to_statevectors(data, real)
    states = None
    if max_discarded_weight:
        states = compress_to_shared_basis(data, max_discarded_weight, real)
    if states is None:
        if all(batch.is_dense for _, batch in data.parts):
            # Two states estimate the bond dimension, which can save the SVDs of all others.
            sample = compress_separately(data[[0, -1]], max_discarded_weight, real)
            reuse_count = max(1, len(data) / _STEPS_PER_COST_MATRIX)
            if engine_selection.select_contraction_method(
                gate_grid, sample.bond_dimension, reuse_count
            ).is_dense:
                return to_statevectors(data, real)
        states = compress_separately(data, max_discarded_weight, real)
    if engine_selection.select_contraction_method(gate_grid, states.bond_dimension).is_dense:
        return to_statevectors(data, real)
    return states


def is_real(data: Ensemble) -> bool:
    """Return whether every state is real up to a global phase."""
    sums = data.gather_rows(
        lambda batch: batch.map_chunks(_sum_squared_amplitudes, batch.mps_element_count)
    )
    return bool(np.all(np.abs(sums) >= 1 - DEFAULT_TOLERANCE / 10))


def to_statevectors(data: Ensemble, real: bool) -> StatevectorBatch:
    """Return the amplitudes, without their global phases if `real`."""
    return StatevectorBatch(_remove_global_phases(data.to_dense()) if real else data.to_dense())


def compress_separately(data: Ensemble, max_discarded_weight: float, real: bool) -> MPSBatch:
    """Return one MPS for each state, each within `max_discarded_weight` of the original."""
    cutoff = max(max_discarded_weight / data.qubits, _MIN_CUTOFF)
    indices, batches = zip(*data.parts, strict=True)
    sites = mps.stack_batches([_truncate_states(batch, cutoff, real).sites for batch in batches])
    return MPSBatch(sites).select_states(np.argsort(np.concatenate(indices)))


def compress_to_shared_basis(
    data: Ensemble, max_discarded_weight: float, real: bool
) -> MPSStates | None:
    """Return the states in one small basis, or `None` if they span no small subspace.

    `max_discarded_weight` bounds the mean over the states.
    """
    indices, batches = zip(*data.parts, strict=True)
    if len(batches) == 1 and batches[0].basis_weights is not None:
        states = batches[0].select_states(np.argsort(indices[0])).to_mps()
        if not (real and states.is_complex):
            return _truncate_shared_basis(states, max_discarded_weight)
    factorization = overlaps.factorize_gram_matrix(
        batches, max_discarded_weight / 2, _MAX_BASIS_SIZE
    )
    if factorization is None:
        return None
    # The basis and the projection on it each get 1% of the error budget.
    tolerance = max_discarded_weight / 100
    cutoff = tolerance / data.qubits
    pivots = mps.stack_batches(
        [_truncate_states(pivot, cutoff, real).to_right_canonical() for pivot in factorization[1]]
    )
    if len(pivots[0]) * mps.get_max_bond(pivots) > _MAX_MERGED_BOND_DIMENSION:
        return None
    sites, _ = mps.merge_into_shared_basis(pivots, cutoff)
    basis = SharedBasisMPS(sites, np.eye(sites[-1].shape[3]))
    weights = data.gather_rows(
        lambda batch: overlaps.compute_overlap_matrix(basis, batch, tolerance).T
    )
    if 1 - np.mean(np.sum(np.abs(weights) ** 2, axis=1)) > max_discarded_weight:
        return None
    states = SharedBasisMPS(sites, _remove_global_phases(weights) if real else weights)
    return _truncate_shared_basis(states, max_discarded_weight)


def _truncate_shared_basis(states: MPSStates, max_discarded_weight: float) -> SharedBasisMPS:
    """Spend half of `max_discarded_weight` on the size of the basis, and half on its bonds."""
    u, s, vh = np.linalg.svd(states.boundary_vectors / np.sqrt(len(states)), full_matrices=False)
    rank = mps.compute_truncation_rank(s, max_discarded_weight / 2)
    last = mps.absorb_right(states.sites[-1], (vh[:rank].T * s[:rank])[None])
    sites = mps.truncate_bonds(
        [*states.sites[:-1], last], max_discarded_weight / (2 * states.qubits)
    )
    sites, remainder, _ = mps.left_canonicalize(sites)
    weights = u[:, :rank] @ remainder[0].T
    return SharedBasisMPS(sites, weights / np.linalg.norm(weights, axis=1, keepdims=True))


def _truncate_states(batch: StateBatch, cutoff: float, real: bool) -> MPSBatch:
    """Return one truncated MPS for each state, with real tensors if `real`."""

    def truncate_chunk(chunk: StateBatch) -> mps.Sites:
        states = chunk.to_mps().to_separate_states(cutoff)
        if real and states.is_complex:
            states = _to_real_tensors(states).to_separate_states(cutoff)
        return states.sites

    chunks = batch.split_into_chunks(
        batch.mps_element_count + _SVD_ELEMENTS_PER_SITE * batch.qubits
    )
    return MPSBatch(mps.stack_batches(map_in_threads(truncate_chunk, chunks)))


def _to_real_tensors(states: MPSBatch) -> MPSBatch:
    """Return real MPS of twice the bond dimension, for states that are real up to a phase."""
    phases = np.exp(-0.5j * np.angle(_sum_squared_amplitudes(states)))
    sites = [*states.sites[:-1], states.sites[-1] * phases[:, None, None, None]]
    # A complex matrix acts on real and imaginary parts as a real matrix of twice the size.
    sites = [
        np.block([[matrices.real, matrices.imag], [-matrices.imag, matrices.real]]).swapaxes(1, 2)
        for matrices in (site.swapaxes(1, 2) for site in sites)
    ]
    sites[0] = sites[0][:, :1]
    sites[-1] = sites[-1][..., :1]
    return MPSBatch(mps.normalize_states(sites)[0])


def _sum_squared_amplitudes(batch: StateBatch) -> Inexact[np.ndarray, " state"]:
    """Return the sum of the squared amplitudes: exp(2ia) for a real state times exp(ia)."""
    if batch.is_dense:
        return (batch.to_vectors() ** 2).sum(1)
    states = batch.to_mps()
    if not states.is_complex:
        return np.ones(len(states))
    conjugates = [site.conj() for site in states.sites]
    matrices = mps.compute_overlaps(conjugates, states.sites, paired=True).to_array()
    return states.evaluate_quadratic_form(matrices, conjugate=False)


def _remove_global_phases(rows: Inexact[np.ndarray, "row n"]) -> Float[np.ndarray, "row n"]:
    """Return real rows, given rows that are real up to one phase each."""
    return (rows * np.exp(-0.5j * np.angle((rows**2).sum(1)))[:, None]).real
