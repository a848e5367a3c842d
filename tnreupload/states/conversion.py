"""Validation and normalisation of states from other libraries and from plain arrays."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Int, Num
from numpy.typing import ArrayLike

from .. import _checks, _memory
from .._threads import map_in_threads, split_range
from ..contraction import batching, mps, quimb_conversion
from ..errors import LimitError
from .representations import MPSBatch, StatevectorBatch

type Indices = Int[np.ndarray, " state"]

_MIN_GROUP_BOND = 8
"""Smaller bonds share one batch, where padding costs less than separate calls."""
_UNIT_NORM_TOLERANCE = 1e-4
"""Admits amplitudes that were stored in single precision or as rounded text."""
_NOT_FINITE = "holds NaN or infinity"
_ZERO = "is zero, so it cannot be normalised"


def is_mps(state: object) -> bool:
    """Return whether `state` is a quimb or TeNPy state, without importing either library."""
    return hasattr(state, "site_ind") or hasattr(state, "get_B")


def from_mps(states: Iterable[Any]) -> list[tuple[Indices, MPSBatch]]:
    """Return the states in batches of similar bond dimension, each with its indices in `states`."""
    chains = []
    for index, state in enumerate([states] if is_mps(states) else states):
        try:
            chains.append(_read_sites(state))
        except ValueError as error:
            error_type = LimitError if isinstance(error, LimitError) else ValueError
            raise error_type(f"State {index} cannot be imported: {error}.") from None
        _check_same_size(index, len(chains[-1]), len(chains[0]), "qubits")
    if not chains:
        raise ValueError("`states` is empty. Give at least one state.")
    _checks.validate_integer("qubits", len(chains[0]), 1, _checks.MAX_QUBITS)
    size = sum(site.nbytes for chain in chains for site in chain)
    _memory.check_available_memory(
        size, "Importing these states", "Compress them, or import fewer."
    )
    return group_by_bond(chains)


def group_by_bond(chains: Sequence[mps.Sites]) -> list[tuple[Indices, MPSBatch]]:
    """Normalise single states, and batch them so that padding at most doubles a bond."""
    bonds = [max(mps.get_max_bond(chain), _MIN_GROUP_BOND) for chain in chains]
    log_bonds = np.ceil(np.log2(bonds))
    groups = []
    for log_bond in np.unique(log_bonds):
        indices = np.flatnonzero(log_bonds == log_bond)
        chunk_size = batching.CHUNK_SIZE / mps.count_elements(chains[indices[0]])
        chunks = [indices[chunk] for chunk in split_range(len(indices), chunk_size)]
        batches = map_in_threads(lambda chunk: _normalize_chains(chains, chunk), chunks)
        # Each site's chunks are freed once joined, so the states are never held twice.
        sites = [mps.stack_batches([[batch.pop(0)] for batch in batches])[0] for _ in chains[0]]
        groups.append((indices, MPSBatch(sites)))
    return groups


def _normalize_chains(chains: Sequence[mps.Sites], indices: Indices) -> mps.Sites:
    sites = mps.stack_batches([chains[index] for index in indices])
    _check_states(np.all([np.isfinite(s).all((1, 2, 3)) for s in sites], 0), indices, _NOT_FINITE)
    if not any(np.iscomplexobj(site) and site.imag.any() for site in sites):
        sites = [site.real for site in sites]
    sites, log_norms = mps.normalize_states(sites)
    _check_states(np.isfinite(log_norms), indices, _ZERO)
    return sites


def _read_sites(state: Any) -> mps.Sites:
    if hasattr(state, "get_B"):
        return _read_tenpy_sites(state)
    if is_mps(state) and list(state.sites) == list(range(state.nsites)):
        return quimb_conversion.from_quimb_mps(state)
    raise ValueError(f"it is a {type(state).__name__}, not a quimb or TeNPy MPS")


def _read_tenpy_sites(state: Any) -> mps.Sites:
    if state.bc != "finite":
        raise ValueError(f"its boundary is {state.bc!r}; only finite chains are supported")
    # Without a canonical form, the stored tensors alone make up the state.
    form = None if any(form is None for form in state.form) else "B"
    sites = []
    for index, site in enumerate(state.sites):
        if site.dim != 2:
            raise ValueError(f"site {index} has dimension {site.dim}; only qubits are supported")
        tensor = state.get_B(index, form)
        if tensor.rank != 3:
            raise ValueError(
                f"it is a {type(state).__name__} with the legs {tensor.get_leg_labels()}, which "
                "describes a mixed state; only pure states are supported"
            )
        array, zero = tensor.transpose(["vL", "p", "vR"]).to_ndarray(), _find_zero_index(site)
        sites.append(array[None, :, [zero, 1 - zero]].astype(np.result_type(array, float)))
    if (outer_bonds := (sites[0].shape[1], sites[-1].shape[3])) != (1, 1):
        raise ValueError(f"its outer bonds have the dimensions {outer_bonds}, not 1")
    return sites


def _find_zero_index(site: Any) -> int:
    """Return the index of |0> in a TeNPy site's basis, which conserved charges reorder."""
    if hasattr(site, "n_sites"):  # a GroupedSite, whose own `perm` omits that of its members
        indices = [_find_zero_index(member) if member.dim == 2 else 0 for member in site.sites]
        return int(site.leg.map_incoming_flat(indices))
    labels = site.state_labels
    return int(labels.get("up", labels.get("empty", list(site.perm).index(0))))


def from_dense(array: ArrayLike) -> StatevectorBatch:
    if isinstance(array, list | tuple) and array and np.ndim(array[0]):
        rows = [row[:, 0] if row.shape[1:] == (1,) else row for row in map(np.asarray, array)]
        for index, row in enumerate(rows):
            _check_same_size(index, row.size, rows[0].size, "amplitudes")
        array = rows
    vectors = np.atleast_2d(np.asarray(array))
    if vectors.dtype.kind not in "iufc":
        raise TypeError(f"`array` must hold real or complex amplitudes, got dtype {vectors.dtype}.")
    _memory.check_available_memory(
        48.0 * vectors.size, "Importing these states", "Import fewer at a time."
    )
    if vectors.ndim == 2 and _holds_states_as_columns(vectors):
        raise ValueError(
            f"`array` has shape {vectors.shape}, and its columns have unit norm but its rows do "
            "not, so the states appear to be columns. Each state must be a row: transpose the "
            "array. If the rows are the states, normalise them."
        )
    if vectors.ndim != 2 or not len(vectors) or not _is_hilbert_dimension(vectors.shape[1]):
        raise ValueError(f"`array` must have shape (states, 2**qubits), got shape {vectors.shape}.")
    is_complex = np.iscomplexobj(vectors) and vectors.imag.any()
    vectors = vectors.astype(complex) if is_complex else vectors.real.astype(float)
    indices = np.arange(len(vectors))
    _check_states(np.isfinite(vectors).all(1), indices, _NOT_FINITE)
    largest = np.abs(vectors).max(1, keepdims=True)
    _check_states(largest[:, 0] > 0, indices, _ZERO)
    vectors /= largest  # so that the norm neither overflows nor underflows
    return StatevectorBatch(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


def _is_hilbert_dimension(size: int) -> bool:
    return size >= 2 and size.bit_count() == 1


def _holds_states_as_columns(array: Num[np.ndarray, "row column"]) -> bool:
    if not array.size or not _is_hilbert_dimension(len(array)):
        return False
    with np.errstate(over="ignore"):
        weights = np.square(np.abs(array), dtype=float)
    tolerance = max(_UNIT_NORM_TOLERANCE, 4 * np.finfo(np.result_type(array, np.float16)).eps)
    columns_are_unit, rows_are_unit = (
        np.allclose(weights.sum(axis), 1, rtol=0, atol=tolerance) for axis in (0, 1)
    )
    if rows_are_unit or not columns_are_unit:
        return False
    # Rows such as [1, 0, 0, 1] and [0, 1, 1, 0] have unit columns only by coincidence.
    return not (np.count_nonzero(weights) == array.shape[1] and weights.any(1).all())


def _check_states(is_valid: Bool[np.ndarray, " state"], indices: Indices, reason: str) -> None:
    if not is_valid.all():
        raise ValueError(f"State {indices[is_valid.argmin()]} {reason}. Remove or correct it.")


def _check_same_size(index: int, size: int, first_size: int, unit: str) -> None:
    if size != first_size:
        raise ValueError(
            f"State {index} has {size} {unit}, but state 0 has {first_size}. "
            "Give states of one size."
        )
