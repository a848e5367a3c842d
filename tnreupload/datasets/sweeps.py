"""Two-site DMRG sweeps over a block of orthonormal states that share one MPS."""

import dataclasses

import numpy as np
from jaxtyping import Float, Inexact

from ..contraction import mpo, mps
from .eigensolver import TwoSiteHamiltonian, find_lowest_eigenvectors
from .local_operator import enlarge_environment, project_environment

_PROBE_RESIDUAL = 1e-3
"""A random excitation only has to show whether it lies below the block's highest state."""

_MIN_EXPANSION = 6
"""Room for the three Pauli channels of two terms. Large bonds expand by a quarter."""


@dataclasses.dataclass(frozen=True)
class SweepSettings:
    """The accuracy of one sweep.

    Attributes:
        cutoffs: The weight that each state may lose on one bond.
        residuals: The residual norm at which each state's local solve stops.
        residual_reduction: A local solve also stops at this fraction of its initial residual.
        max_bond: A cap on the bond dimension.
        expansion_energy: The lowest excitation energy that the subspace expansion distinguishes,
            or `None` for no expansion.
    """

    cutoffs: Float[np.ndarray, " state"]
    residuals: Float[np.ndarray, " state"]
    residual_reduction: float
    max_bond: int
    expansion_energy: float | None


class Sweeper:
    """The tensors and environments of a DMRG run.

    The last bond of the left-canonical `sites` indexes the states. Each sweep runs from the last
    site to the first and then mirrors the chain, so that the environments carry over.
    """

    def __init__(self, operator: mps.Sites, sites: mps.Sites) -> None:
        dtype = np.result_type(*{array.dtype for array in (*sites, *operator)})
        self.is_mirrored = False
        self._tensors = [tensor.astype(dtype) for tensor in operator]
        self._mirrored_tensors = mpo.mirror_operator(self._tensors)
        self._arrays = [site[0].astype(dtype) for site in sites]
        self._environments = [np.ones((1, 1, 1), dtype)]
        for tensor, array in zip(self._tensors[:-2], self._arrays, strict=False):
            enlarged = enlarge_environment(self._environments[-1], tensor)
            self._environments.append(project_environment(enlarged, array))

    def get_sites(self) -> mps.Sites:
        """Return the left-canonical states. Only a single state can be read while mirrored."""
        if self.is_mirrored:
            return mps.normalize_states([array.T[None] for array in self._arrays[::-1]])[0]
        return [array[None] for array in self._arrays]

    def run_sweep(
        self, settings: SweepSettings, rng: np.random.RandomState | None = None
    ) -> Float[np.ndarray, " state"]:
        """Optimise every pair of adjacent sites once, and return the states' energies.

        With `rng`, each local solve also relaxes a random local excitation of the lowest state.
        It replaces a state if it ends lower, which is how the block changes conserved charges.
        """
        tensors, arrays = self._mirrored_tensors, []
        environments, center = [self._environments[0]], self._arrays[-1].T
        for index, far_environment in enumerate(self._environments[::-1]):
            near = enlarge_environment(environments[-1], tensors[index])
            far = enlarge_environment(far_environment, self._tensors[-index - 2])[:, ::-1].copy()
            hamiltonian = TwoSiteHamiltonian(near, far)
            following = self._arrays[-index - 2].reshape(len(far), -1)
            guesses = (center.reshape(-1, following.shape[1]) @ following.T).reshape(
                len(center), -1
            )
            count, residuals = len(guesses), settings.residuals[: len(guesses)]
            if rng is not None:
                guesses = np.vstack([guesses, _draw_local_excitation(guesses[0], len(near), rng)])
                residuals = np.append(residuals, _PROBE_RESIDUAL)
            energies, vectors = find_lowest_eigenvectors(
                hamiltonian, guesses, residuals, settings.residual_reduction
            )
            energies, vectors = energies[:count], vectors[:count]
            pairs = vectors.reshape(-1, *hamiltonian.shape)
            isometry = _select_bond_basis(hamiltonian, pairs, settings)
            arrays.append(isometry.reshape(-1, 2, isometry.shape[1]))
            environments.append(project_environment(near, isometry))
            center = (isometry.conj().T @ pairs).reshape(len(pairs), isometry.shape[1], -1, 2)
            center = center.swapaxes(2, 3)
        self._arrays = [*arrays, center[..., 0].transpose(1, 2, 0)]
        self._environments = environments[:-1]
        self._tensors, self._mirrored_tensors = tensors, self._tensors
        self.is_mirrored = not self.is_mirrored
        return energies


def _draw_local_excitation(
    pair: Inexact[np.ndarray, " size"], near_size: int, rng: np.random.RandomState
) -> Inexact[np.ndarray, " size"]:
    """Apply a random operator to the two sites of a flattened pair."""
    operator = rng.standard_normal((2, 2, 2, 2))
    return np.einsum("stuv,aubv->asbt", operator, pair.reshape(near_size // 2, 2, -1, 2)).ravel()


def _select_bond_basis(
    hamiltonian: TwoSiteHamiltonian,
    pairs: Inexact[np.ndarray, "state near far"],
    settings: SweepSettings,
) -> Inexact[np.ndarray, "near bond"]:
    """Return the Schmidt vectors that the cutoffs require, and those of the expansion."""
    weighted = pairs / np.sqrt(settings.cutoffs[: len(pairs), None, None])
    matrix = weighted.swapaxes(0, 1).reshape(pairs.shape[1], -1)
    if matrix.shape[1] > 2 * len(matrix):
        matrix = np.linalg.qr(matrix.T, mode="r").T
    vectors, values, _ = np.linalg.svd(matrix)
    rank = mps.compute_truncation_rank(values, 1.0, settings.max_bond)
    count = min(max(_MIN_EXPANSION, rank // 4), settings.max_bond - rank, len(vectors) - rank)
    if settings.expansion_energy is None or not count:
        return vectors[:, :rank]
    kept, complement = vectors[:, :rank], vectors[:, rank:]
    directions = _compute_expansion(
        hamiltonian, kept * values[:rank], complement, settings.expansion_energy
    )
    return np.hstack([kept, directions[:, :count]])


def _compute_expansion(
    hamiltonian: TwoSiteHamiltonian,
    schmidt_vectors: Inexact[np.ndarray, "near rank"],
    complement: Inexact[np.ndarray, "near rest"],
    lowest_energy: float,
) -> Inexact[np.ndarray, "near rest"]:
    """Order the discarded space by its second-order energy under the terms that cross the bond.

    A two-site update alone cannot reach a term that spans more sites, nor flip two distant spins
    that are weakly coupled.
    """
    images = hamiltonian.near[:, 1:-1] @ schmidt_vectors
    norms = np.sqrt(np.sum(np.abs(images) ** 2, axis=(0, 2), keepdims=True))
    images = (images / np.where(norms > 0, norms, 1)).reshape(len(images), -1)
    block = hamiltonian.near[:, -1]
    energies, basis = np.linalg.eigh(complement.conj().T @ block @ complement)
    basis = complement @ basis
    denominators = np.abs(energies - hamiltonian.near_spectrum[0][0]) + lowest_energy
    amplitudes = (basis.conj().T @ images) / np.sqrt(denominators)[:, None]
    return basis @ np.linalg.eigh(amplitudes @ amplitudes.conj().T)[1][:, ::-1]
