"""Batches of matrix product states, stored as one array (batch, left, physical, right) per site.

The first left bond has size 1. If the last right bond has size R, each batch entry is a *basis* of
R states that share their tensors. In left-canonical form those R states are orthonormal.
"""

import itertools
from collections.abc import Sequence

import cotengra
import numpy as np
from jaxtyping import Float, Inexact, Int

from .backend import (
    BackendArray,
    ScaledArray,
    conjugate_transpose,
    extract_scale,
    get_namespace,
    scan,
)

type Sites = list[Inexact[np.ndarray, "batch left physical right"]]

ROUNDING_WEIGHT = 1e-28
"""A discarded weight at the level of rounding errors."""

_CANCELLATION_THRESHOLD = 1e-14
"""A sum that is smaller than its terms by this factor is rounding noise."""

_RESCALING_INTERVAL = 4
"""The sites between two rescalings of an overlap's environment; so few cannot underflow it."""


def get_max_bond(sites: Sequence[BackendArray]) -> int:
    return max(site.shape[-1] for site in sites)


def count_elements(sites: Sites) -> int:
    """Count the tensor elements of one batch entry."""
    return sum(site[0].size for site in sites)


def select_states(sites: Sites, index: slice | Int[np.ndarray, " state"] | list[int]) -> Sites:
    return [site[index] for site in sites]


def build_product_state(vectors: Inexact[np.ndarray, "site 2"]) -> Sites:
    return [vector.reshape(1, 1, 2, 1) for vector in vectors]


def stack_batches(batches: Sequence[Sites]) -> Sites:
    """Concatenate batches, padding their bonds with zeros."""
    stacked = []
    for arrays in zip(*batches, strict=True):
        left, right = (max(array.shape[axis] for array in arrays) for axis in (1, 3))
        offsets = [0, *itertools.accumulate(map(len, arrays))]
        site = np.zeros((offsets[-1], left, 2, right), np.result_type(*{a.dtype for a in arrays}))
        for start, array in zip(offsets, arrays, strict=False):
            site[start : start + len(array), : array.shape[1], :, : array.shape[3]] = array
        stacked.append(site)
    return stacked


def pad_sites(sites: Sites, size: int) -> Inexact[np.ndarray, "site batch size 2 size"]:
    """Stack the sites into one array, padding every bond with zeros to `size`."""
    dtype = np.result_type(*{site.dtype for site in sites})
    padded = np.zeros((len(sites), len(sites[0]), size, 2, size), dtype)
    for destination, site in zip(padded, sites, strict=True):
        destination[:, : site.shape[1], :, : site.shape[3]] = site
    return padded


def add_states(terms: Sequence[Sites]) -> Sites:
    """Add the states of each batch entry exactly. The bond dimensions add too."""
    sites = []
    for arrays in zip(*terms, strict=True):
        lefts, rights = (np.cumsum([0] + [a.shape[axis] for a in arrays]) for axis in (1, 3))
        shape = (len(arrays[0]), lefts[-1], arrays[0].shape[2], rights[-1])
        site = np.zeros(shape, np.result_type(*{array.dtype for array in arrays}))
        for k, array in enumerate(arrays):
            site[:, lefts[k] : lefts[k + 1], :, rights[k] : rights[k + 1]] = array
        sites.append(site)
    sites[0] = sites[0].sum(1, keepdims=True)
    sites[-1] = sites[-1].sum(3, keepdims=True)
    return sites


def absorb_left[A: BackendArray](matrix: A, site: A) -> A:
    """Multiply `matrix` (batch, new, left) into the left bond of `site`."""
    product = matrix @ site.reshape(*site.shape[:2], -1)
    return product.reshape(*product.shape[:2], *site.shape[2:])  # type: ignore[return-value]


def absorb_right(
    site: Inexact[np.ndarray, "#batch left physical right"],
    matrix: Inexact[np.ndarray, "#batch right new"],
) -> Inexact[np.ndarray, "batch left physical new"]:
    product = site.reshape(len(site), -1, site.shape[3]) @ matrix
    return product.reshape(len(product), *site.shape[1:3], -1)


def left_canonicalize(
    sites: Sites,
) -> tuple[Sites, Inexact[np.ndarray, "batch bond basis"], Float[np.ndarray, " batch"]]:
    """Return isometries, the matrix that remains on the last bond, and the log of its scale."""
    batch_size = len(sites[0])
    remainder, total_log_scales, isometries = np.ones((batch_size, 1, 1)), np.zeros(batch_size), []
    for index, site in enumerate(sites):
        center = absorb_left(remainder, site)
        if index == len(sites) - 1:
            # A sum of states that cancels leaves only rounding noise here. That state is zero.
            term_sizes = absorb_left(np.abs(remainder), np.abs(site)).max((1, 2, 3))
            center[np.abs(center).max((1, 2, 3)) < _CANCELLATION_THRESHOLD * term_sizes] = 0
        center, log_scales = extract_scale(center, 1)
        isometry, remainder = np.linalg.qr(center.reshape(batch_size, -1, center.shape[3]))
        isometries.append(isometry.reshape(*center.shape[:3], -1))
        total_log_scales += log_scales
    return isometries, remainder, total_log_scales


def normalize_states(sites: Sites) -> tuple[Sites, Float[np.ndarray, " batch"]]:
    """Return left-canonical states of norm 1 with unchanged phases, and their log norms."""
    sites, remainder, log_scales = left_canonicalize(sites)
    magnitudes = np.abs(remainder)
    sites[-1] = absorb_right(sites[-1], remainder / np.where(magnitudes > 0, magnitudes, 1))
    with np.errstate(divide="ignore"):
        return sites, log_scales + np.log(magnitudes[:, 0, 0])


def compute_truncation_rank(
    singular_values: Float[np.ndarray, "*batch rank"], cutoff: float, max_bond: int | None = None
) -> int:
    """Return the lowest rank that discards at most the weight `cutoff` in every batch entry."""
    discarded_weights = np.cumsum(singular_values[..., ::-1] ** 2, axis=-1)
    rank = int((discarded_weights > cutoff).sum(-1).max())
    return max(1, min(rank, max_bond or rank))


def truncate_bonds(
    sites: Sites, cutoff: float = ROUNDING_WEIGHT, max_bond: int | None = None
) -> Sites:
    """Discard at most the weight `cutoff` on each bond, and return the right-canonical form.

    All sites but the last must be left-canonical.
    """
    isometries, center = [], sites[-1]
    for site in sites[-2::-1]:
        u, s, vh = np.linalg.svd(center.reshape(*center.shape[:2], -1), full_matrices=False)
        rank = compute_truncation_rank(s, cutoff, max_bond)
        isometries.append(vh[:, :rank].reshape(len(vh), rank, *center.shape[2:]))
        center = absorb_right(site, u[..., :rank] * s[:, None, :rank])
    return [center, *isometries[::-1]]


def merge_into_shared_basis(
    sites: Sites, cutoff: float
) -> tuple[Sites, Inexact[np.ndarray, "batch basis"]]:
    """Find one left-canonical basis that spans a batch of right-canonical states.

    Returns the sites of the basis, and the weights of each state on its last bond.
    """
    batch_size = len(sites[0])
    remainder, basis = np.ones((batch_size, 1, 1)), []
    for site in sites:
        center = absorb_left(remainder, site).transpose(1, 2, 0, 3)
        u, s, vh = np.linalg.svd(center.reshape(2 * len(center), -1), full_matrices=False)
        rank = compute_truncation_rank(s, cutoff)
        basis.append(u[:, :rank].reshape(1, -1, 2, rank))
        remainder = (s[:rank, None] * vh[:rank]).reshape(rank, batch_size, -1).swapaxes(0, 1)
    return basis, remainder[:, :, 0]


def from_vectors(vectors: Inexact[np.ndarray, "batch amplitude"]) -> Sites:
    """Return the left-canonical form of normalised statevectors."""
    batch_size, sites = len(vectors), []
    remainder = vectors[:, None]
    while remainder.shape[2] > 2:
        matrices = remainder.reshape(batch_size, 2 * remainder.shape[1], -1)
        u, s, vh = np.linalg.svd(matrices, full_matrices=False)
        rank = compute_truncation_rank(s, ROUNDING_WEIGHT)
        sites.append(u[..., :rank].reshape(batch_size, -1, 2, rank))
        remainder = s[:, :rank, None] * vh[:, :rank]
    return [*sites, remainder[..., None]]


def to_vectors(sites: Sites) -> Inexact[np.ndarray, "batch amplitude basis"]:
    """Return the amplitudes as the product of two half chains, which bounds the intermediates."""
    batch_size, middle = len(sites[0]), len(sites) // 2
    left = np.ones((batch_size, 1, 1), sites[0].dtype)
    for site in sites[:middle]:
        left = absorb_left(left, site).reshape(batch_size, -1, site.shape[3])
    right = sites[-1].reshape(*sites[-1].shape[:2], -1)
    for site in sites[middle:-1][::-1]:
        right = absorb_right(site, right).reshape(*site.shape[:2], -1)
    return (left @ right).reshape(batch_size, -1, sites[-1].shape[3])


def compute_overlaps(bras: Sites, kets: Sites, paired: bool = False) -> ScaledArray:
    """Return <bra|ket> as values (bra, ket, bra basis, ket basis) and log scales (bra, ket).

    With `paired`, bra i is contracted with ket i only, and there is one batch axis.
    """
    batch_shape = (len(bras[0]),) if paired else (len(bras[0]), len(kets[0]))
    equation = "alm,alsr,amsq->arq" if paired else "ablm,alsr,bmsq->abrq"
    environment, total_log_scales = np.ones((*batch_shape, 1, 1)), np.zeros(batch_shape)
    for site_count, (bra, ket) in enumerate(zip(bras, kets, strict=True), start=1):
        environment = cotengra.einsum(equation, environment, bra.conj(), ket, optimize="optimal")
        if site_count % _RESCALING_INTERVAL == 0:
            environment, log_scales = extract_scale(environment, len(batch_shape))
            total_log_scales += log_scales
    return ScaledArray(environment, total_log_scales)


def compute_matrix_elements(
    sites: Sites | Inexact[BackendArray, "site batch bond 2 bond"],
    operator: Sites | Inexact[np.ndarray, "site left 2 2 right"],
) -> Inexact[np.ndarray, "batch basis basis"]:
    """Return the matrix of an MPO, whose tensors are (left, out, in, right), in each basis.

    Under JAX both arguments are padded arrays, and element [0, 0] is the expectation value.
    """
    xp = get_namespace(sites[0])
    batch_size, bond = sites[0].shape[:2]
    shape = (bond, len(operator[0]) * bond)
    boundary = np.eye(1, shape[0] * shape[1], dtype=xp.result_type(sites[0], operator[0]))
    environment = xp.broadcast_to(boundary.reshape(shape), (batch_size, *shape))
    return scan(_extend_operator_environment, environment, sites, operator)


def _extend_operator_environment(
    environment: Inexact[BackendArray, "batch left operator_left*left"],
    site: Inexact[BackendArray, "batch left 2 right"],
    operator: Inexact[BackendArray, "operator_left 2 2 operator_right"],
) -> Inexact[BackendArray, "batch right operator_right*right"]:
    batch_size, left, _, right = site.shape
    product = environment.reshape(batch_size, -1, left) @ site.reshape(batch_size, left, -1)
    matrix = operator.transpose(1, 3, 0, 2).reshape(2 * operator.shape[3], -1)
    product = matrix @ product.reshape(batch_size, left, -1, right)
    bra = conjugate_transpose(site.reshape(batch_size, -1, right))
    return bra @ product.reshape(batch_size, 2 * left, -1)


def extend_right_environment(
    environment: Inexact[BackendArray, "batch boundary right right"],
    site: Inexact[BackendArray, "batch left 2 right"],
    operator: Inexact[np.ndarray, "2 2"] | None = None,
) -> Inexact[np.ndarray, "batch boundary left left"]:
    """Absorb one site into environments whose last axes are the bra and the ket bond."""
    batch_size, left, _, right = site.shape
    ket = (site if operator is None else operator @ site).transpose(0, 3, 2, 1)
    product = environment.reshape(batch_size, -1, right) @ ket.reshape(batch_size, right, -1)
    bra = site.conj().swapaxes(2, 3).reshape(batch_size, 1, left, -1)
    return bra @ product.reshape(batch_size, -1, 2 * right, left)  # type: ignore[return-value]


def compute_entropy(
    density_matrices: Inexact[BackendArray, "*batch size size"],
) -> Float[np.ndarray, "*batch"]:
    """Return the von Neumann entropy in bits. Its gradient is finite at zero eigenvalues."""
    xp = get_namespace(density_matrices)
    weights = xp.linalg.eigvalsh(density_matrices)
    is_resolved = weights > 4 * np.finfo(weights.dtype).eps
    return -(weights * xp.log2(xp.where(is_resolved, weights, 1))).sum(-1)
