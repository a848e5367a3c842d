"""Reduced density matrices of MPS and of statevectors, on NumPy or JAX."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Inexact

from .. import _memory
from ..contraction import mps
from ..contraction.backend import BackendArray, conjugate_transpose, get_namespace, scan

type Chain = mps.Sites | Inexact[BackendArray, "site batch bond 2 bond"]
type Environments = Inexact[BackendArray, "batch boundary bond bond"]

_BYTES_PER_ELEMENT = 80
"""A complex array, and the intermediates and copies of the step that produces it."""


def check_density_memory(site_count: int, matrix_count: float) -> None:
    """Raise `LimitError` unless `matrix_count` density matrices of `site_count` qubits fit."""
    _memory.check_available_memory(
        _BYTES_PER_ELEMENT * matrix_count * 4.0 ** min(site_count, 100),
        f"A reduced density matrix of {site_count} sites",
        "Give fewer `sites`, or fewer states.",
    )


def reduce_statevectors(
    vectors: Inexact[BackendArray, "state amplitude"], indices: Sequence[int]
) -> Inexact[BackendArray, "state ket bra"]:
    """Trace out all qubits except `indices`, of which the first becomes the highest bit."""
    check_density_memory(len(indices), len(vectors))
    qubits = vectors.shape[1].bit_length() - 1
    order = [*indices, *(index for index in range(qubits) if index not in indices)]
    tensors = vectors.reshape(-1, *[2] * qubits).transpose(0, *(index + 1 for index in order))
    matrices = tensors.reshape(len(vectors), 2 ** len(indices), -1)
    return matrices @ conjugate_transpose(matrices)


def reduce_mps(
    sites: Chain, environments: Environments, indices: Sequence[int], is_left_canonical: bool = True
) -> Inexact[BackendArray, "batch boundary ket bra"]:
    """Like `reduce_statevectors`, for MPS whose last bond is closed by each of `environments`."""
    xp, (batch_size, boundary_count) = get_namespace(environments), environments.shape[:2]
    bond = max(sites[index].shape[1] for index in indices)
    check_density_memory(len(indices), batch_size * boundary_count * bond**2)
    # The expectation value of |bra><ket| is the element [ket, bra].
    units = np.eye(4, dtype=environments.real.dtype).reshape(4, 2, 2).swapaxes(1, 2)
    descending, end = sorted(indices, reverse=True), len(sites)
    for index in descending:
        environments = absorb_sites(environments, sites[index + 1 : end])
        blocks = [mps.extend_right_environment(environments, sites[index], unit) for unit in units]
        environments = xp.stack(blocks, axis=2).reshape(batch_size, -1, *blocks[0].shape[2:])
        end = index
    if not is_left_canonical:
        environments = absorb_sites(environments, sites[:end])
    elements = environments.trace(axis1=2, axis2=3).reshape(-1, *[2, 2] * len(indices))
    axes = [1 + 2 * descending.index(index) + side for side in (0, 1) for index in indices]
    return elements.transpose(0, *axes).reshape(batch_size, boundary_count, 2 ** len(indices), -1)


def absorb_sites(environments: Environments, sites: Chain) -> Environments:
    """Trace out `sites`, from the last to the first."""
    if not len(sites):
        return environments
    return scan(mps.extend_right_environment, environments, sites[::-1])
