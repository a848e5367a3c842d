"""A gauge for MPS tensors that depends on the state alone, and varies smoothly with it.

The Schmidt basis does not: its vectors have arbitrary signs, and swap where two values cross. So
each bond's Schmidt vectors are rotated by the polar factor of their overlaps with fixed reference
vectors, which removes both ambiguities. Weighting the overlaps by the Schmidt values keeps vectors
of small weight, which are mostly solver noise, from rotating the others.
"""

import functools

import numpy as np
from jaxtyping import Float, Inexact, Int

from .._threads import map_in_threads
from ..contraction import mps
from ..contraction.backend import conjugate_transpose
from .representations import MPSStates, StateBatch

_TAPER_RANGE = 10
"""A Schmidt vector is tapered to zero as its weight falls by this factor below the cutoff. A sharp
cut would be a jump, since even a vector of tiny weight has entries of order one."""
_PRETRUNCATION_FACTOR = 1e-4
"""The first truncation depends on the other states of a batch, so it stays far below the cutoff."""
_SPARE_INDEX_COUNT = 2
"""A square polar factor jumps where its determinant changes sign. With spare bond indices, the
vectors rotate through them instead."""
_SPARE_RANGE = 1e6
"""Spare indices follow only vectors whose weight is within this factor of the cutoff, so a state
of exactly low rank keeps its bond dimension."""
_REFERENCE_SCALE, _REFERENCE_MODULATION = 0.2, 0.3
"""The size and variation of the reference vectors' |1> components, tuned on Ising families."""

type BondValues = Float[np.ndarray, "state bond"]


def fix_symmetric_gauge(states: MPSStates, cutoff: float, max_bond: int | None) -> mps.Sites:
    """Return tensors with the square roots of each bond's Schmidt values on both of its sides."""
    count = len(states)
    sites = states.to_right_canonical(cutoff * _PRETRUNCATION_FACTOR, max_bond)
    sites[0] = sites[0] / np.sqrt((np.abs(sites[0]) ** 2).sum((1, 2, 3), keepdims=True))
    # Both maps take the left bond's Schmidt basis to its fixed gauge; one also divides by sqrt(s).
    carry = left_rotation = left_factor = np.ones((count, 1, 1))
    result = []
    for index, site in enumerate(sites):
        block = mps.absorb_left(carry, site).reshape(count, -1, site.shape[3])
        vectors, values, vh = np.linalg.svd(block, full_matrices=False)
        rank = max(1, int((values**2 > cutoff / _TAPER_RANGE).sum(1).max()))
        carry = values[..., None] * vh
        vectors = vectors.reshape(count, -1, 2, values.shape[1])[
            :, : left_factor.shape[2], :, :rank
        ]
        values = np.maximum(values[:, :rank], 1e-100)
        taper = np.clip(1 + np.log(values**2 / cutoff) / np.log(_TAPER_RANGE), 0, 1)
        weights = taper * np.sqrt(values)
        index_weights = _compute_index_weights(values, taper, cutoff)
        index_weights = index_weights[:, : max_bond if index < len(sites) - 1 else 1]
        rotation = _align_vectors(mps.absorb_left(left_rotation, vectors), weights, index_weights)
        right_factor = weights[..., None] * rotation
        result.append(mps.absorb_right(mps.absorb_left(left_factor, vectors), right_factor))
        left_rotation = conjugate_transpose(rotation) * taper[:, None]
        left_factor = left_rotation / np.sqrt(values)[:, None]
    return result


def _compute_index_weights(values: BondValues, taper: BondValues, cutoff: float) -> BondValues:
    """Return the weight of each bond index, spare ones included, without trailing zeros."""
    rank = values.shape[1]
    weights = np.zeros((len(values), rank + _SPARE_INDEX_COUNT))
    weights[:, :rank] = taper * np.sqrt(values)
    proximity = np.clip(1 - np.log(values**2 / cutoff) / np.log(_SPARE_RANGE), 0, 1)
    spare_weights = taper * proximity * cutoff**0.25
    for shift in range(1, _SPARE_INDEX_COUNT + 1):
        shifted = weights[:, shift : shift + rank]
        np.maximum(shifted, spare_weights, out=shifted)
    return weights[:, : max(rank, np.count_nonzero(weights.any(0)))]


def _align_vectors(
    vectors: Inexact[np.ndarray, "state left 2 schmidt"],
    vector_weights: Float[np.ndarray, "state schmidt"],
    index_weights: BondValues,
) -> Inexact[np.ndarray, "state schmidt bond"]:
    """Return the isometry that maximises the weighted overlap with the reference vectors."""
    references = _build_references(vectors.shape[1], index_weights.shape[1])
    overlaps = conjugate_transpose(vectors.reshape(len(vectors), len(references), -1)) @ references
    overlaps *= vector_weights[..., None] * index_weights[:, None]
    u, _, vh = np.linalg.svd(overlaps, full_matrices=False)
    return u @ vh


@functools.lru_cache(maxsize=64)
def _build_references(left_bond: int, right_bond: int) -> Float[np.ndarray, "left*2 right"]:
    """Return vectors that continue each index of the left bond with |0>, plus a dense part on |1>.

    Irrational frequencies keep a symmetry of the state from making an overlap vanish.
    """
    rows, columns = np.ogrid[1 : 2 * left_bond + 1, 1 : right_bond + 1]
    phases = np.sqrt(2) * rows * columns + np.sqrt(3) * rows**2
    references = _REFERENCE_SCALE * (1 + _REFERENCE_MODULATION * np.cos(phases))
    references[::2] = np.eye(left_bond, right_bond)
    return references


def split_into_sites(arrays: Inexact[np.ndarray, "state site bond 2 bond"]) -> mps.Sites:
    """Return the MPS tensors of arrays that `Ensemble.to_arrays` padded, as views."""
    sites = list(arrays.swapaxes(0, 1))
    sites[0] = sites[0][:, :1]
    sites[-1] = sites[-1][..., :1]
    return sites


def compute_truncation_errors(
    batch: StateBatch,
    arrays: Inexact[np.ndarray, "row site bond 2 bond"],
    rows: Int[np.ndarray, " state"],
) -> Float[np.ndarray, " state"]:
    """Return the infidelity between each state of `batch` and its entry in `arrays[rows]`."""
    chunks = batch.split_into_chunks(batch.mps_element_count + arrays[0].size)
    chunk_rows = np.split(rows, np.cumsum([len(chunk) for chunk in chunks])[:-1])

    def compute_chunk_errors(index: int) -> Float[np.ndarray, " state"]:
        exact = chunks[index].to_mps().to_right_canonical()
        truncated = split_into_sites(arrays[chunk_rows[index]])
        overlaps, squared_norms = (
            np.abs(mps.compute_overlaps(bras, truncated, paired=True).to_array()).ravel()
            for bras in (exact, truncated)
        )
        return np.maximum(1 - overlaps**2 / squared_norms, 0)

    return np.concatenate(map_in_threads(compute_chunk_errors, range(len(chunks))))
