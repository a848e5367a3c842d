"""Observables of left-canonical MPS, with one row for each state."""

import dataclasses

import numpy as np
from jaxtyping import Float, Inexact

from ..contraction import batching, mps
from ..contraction.backend import conjugate_transpose
from ..contraction.mpo import PAULI
from . import density_matrices
from .representations import MPSStates

type Environments = Inexact[np.ndarray, "batch boundary bond bond"]

_CORRELATION_CHUNK_FACTOR = 8
"""Correlations take chunks this much larger, since each chunk repeats the sweep to the right."""


@dataclasses.dataclass(frozen=True)
class _Boundaries:
    """Density matrices on the last bond, and the coefficients that combine them into states.

    An observable is linear in the density matrix, so many states in a basis of size R need only
    R**2 boundaries. `coefficients` is `None` if each state has its own.
    """

    environments: Environments
    coefficients: Inexact[np.ndarray, "state boundary"] | None

    @classmethod
    def from_states(cls, states: MPSStates) -> _Boundaries:
        vectors = states.boundary_vectors
        size = vectors.shape[1]
        densities = vectors.conj()[:, :, None] * vectors[:, None]
        if len(states) <= states.contraction_count * size**2:
            return cls(densities.reshape(states.contraction_count, -1, size, size), None)
        return cls(np.eye(size**2).reshape(1, -1, size, size), densities.reshape(len(states), -1))

    def combine_values(
        self, values: Inexact[np.ndarray, "batch boundary ..."], chunk: slice = slice(None)
    ) -> Inexact[np.ndarray, "state ..."]:
        values = values.reshape(-1, *values.shape[2:])
        if self.coefficients is None:
            return values[chunk]
        return np.tensordot(self.coefficients[chunk], values, 1)


def compute_expectation(states: MPSStates, operator: mps.Sites) -> Inexact[np.ndarray, " state"]:
    """Return the expectation value of an MPO."""
    return states.evaluate_quadratic_form(mps.compute_matrix_elements(states.sites, operator))


def compute_entropies(states: MPSStates, cuts: list[int]) -> Float[np.ndarray, "state cut"]:
    """Return the entropy in bits of the first `cut` qubits, for each of `cuts`."""
    boundaries = _Boundaries.from_states(states)
    environments, result = boundaries.environments, np.zeros((len(states), len(cuts)))
    for cut in range(states.qubits - 1, max(min(cuts), 1) - 1, -1):
        environments = mps.extend_right_environment(environments, states.sites[cut])
        if cut in cuts:
            # The sites to the left are isometries, so the environment is the density matrix.
            for chunk in batching.split_into_chunks(len(states), environments[0, 0].size):
                entropies = mps.compute_entropy(boundaries.combine_values(environments, chunk))
                result[chunk, np.equal(cuts, cut)] = np.maximum(entropies, 0)[:, None]
    return result


def compute_density_matrices(
    states: MPSStates, indices: list[int]
) -> Inexact[np.ndarray, "state ket bra"]:
    """Return the reduced density matrices of the sites `indices`."""
    boundaries = _Boundaries.from_states(states)
    matrices = density_matrices.reduce_mps(states.sites, boundaries.environments, indices)
    return boundaries.combine_values(np.asarray(matrices))


def compute_correlations(
    states: MPSStates, pair: str, origins: list[int]
) -> Float[np.ndarray, "state origin site"]:
    """Return <A_i B_j> for the Pauli letters `pair` = AB, i in `origins` and j > i; else zero."""
    boundaries = _Boundaries.from_states(states)
    batch_size, boundary_count = boundaries.environments.shape[:2]
    element_count = batch_size * mps.count_elements(states.sites) / _CORRELATION_CHUNK_FACTOR
    blocks = [
        _sweep_correlations(states.sites, boundaries.environments[:, chunk], pair, origins)
        for chunk in batching.split_into_chunks(boundary_count, element_count)
    ]
    return boundaries.combine_values(np.concatenate(blocks, axis=1)).real


def _sweep_correlations(
    sites: mps.Sites, environments: Environments, pair: str, origins: list[int]
) -> Inexact[np.ndarray, "batch boundary origin site"]:
    batch_size, boundary_count = environments.shape[:2]
    first, second = (PAULI[letter] for letter in pair)
    # For each site j, the right environment that has the second operator on j.
    rights = {}
    for index in range(len(sites) - 1, min(origins), -1):
        right = mps.extend_right_environment(environments, sites[index], second)
        rights[index] = right.reshape(batch_size, boundary_count, -1)
        environments = mps.extend_right_environment(environments, sites[index])
    dtype = np.result_type(environments, first, second, *{site.dtype for site in sites})
    result = np.zeros((batch_size, boundary_count, len(origins), len(sites)), dtype)
    # For each origin i so far, the left environment that has the first operator on i.
    lefts = np.zeros((batch_size, 0, *[sites[min(origins)].shape[1]] * 2))
    for index in range(min(origins), len(sites)):
        site, origin_count = sites[index], lefts.shape[1]
        left_bond, right_bond = site.shape[1], site.shape[3]
        if origin_count:
            columns = lefts.reshape(batch_size, origin_count, -1).swapaxes(1, 2)
            result[:, :, :origin_count, index] = rights[index] @ columns
        bra = conjugate_transpose(site.reshape(batch_size, 1, -1, right_bond))
        rows = lefts.reshape(batch_size, origin_count * left_bond, left_bond)
        product = rows @ site.reshape(batch_size, left_bond, -1)
        lefts = bra @ product.reshape(batch_size, origin_count, 2 * left_bond, right_bond)
        if index in origins:
            left = bra @ (first @ site).reshape(batch_size, 1, -1, right_bond)
            lefts = np.concatenate([lefts, left], axis=1)
    return result
