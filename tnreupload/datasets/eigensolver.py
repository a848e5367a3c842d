"""The block Davidson eigensolver for the two-site problems of DMRG."""

import functools

import numpy as np
from jaxtyping import Float, Inexact
from scipy.linalg import lapack

type Vectors = Inexact[np.ndarray, "state size"]

_MAX_ITERATIONS = 12
"""Later sweeps finish what one local solve leaves, at a lower cost than a longer solve."""


class TwoSiteHamiltonian:
    """The sum over channels of `near` (x) `far`. Channel -1 of `near` and 0 of `far` are blocks."""

    def __init__(
        self,
        near: Inexact[np.ndarray, "near channel near"],
        far: Inexact[np.ndarray, "far channel far"],
    ) -> None:
        self.near, self.far = near, far
        self.shape = len(near), len(far)

    def apply(self, vectors: Vectors) -> Vectors:
        images = self.near.reshape(-1, self.shape[0]) @ vectors.reshape(-1, *self.shape)
        far = self.far.reshape(self.shape[1], -1)
        return (images.reshape(-1, far.shape[1]) @ far.T).reshape(vectors.shape)

    @functools.cached_property
    def near_spectrum(self) -> tuple[np.ndarray, np.ndarray]:
        return _diagonalize(self.near[:, -1])

    @functools.cached_property
    def far_spectrum(self) -> tuple[np.ndarray, np.ndarray]:
        return _diagonalize(self.far[:, 0])

    @functools.cached_property
    def excitation_energies(self) -> Float[np.ndarray, "near far"]:
        """The spectrum of the two blocks without their interaction, above its lowest level."""
        near, far = self.near_spectrum[0], self.far_spectrum[0]
        return np.add.outer(near - near[0], far - far[0])

    def to_block_eigenbasis(self, vectors: Vectors) -> Inexact[np.ndarray, "state near far"]:
        near, far = self.near_spectrum[1], self.far_spectrum[1]
        return near.conj().T @ vectors.reshape(-1, *self.shape) @ far.conj()

    def precondition(self, residuals: Vectors, shift: float) -> Vectors:
        """Divide by the blocks' excitation energies, which separates weak from strong couplings."""
        scaled = self.to_block_eigenbasis(residuals) / (self.excitation_energies + shift)
        return (self.near_spectrum[1] @ scaled @ self.far_spectrum[1].T).reshape(residuals.shape)


def _diagonalize(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Call LAPACK directly, since NumPy's wrapper costs more than a small matrix does."""
    values, vectors, info = (lapack.zheevd if matrix.dtype.kind == "c" else lapack.dsyevd)(matrix)
    return np.linalg.eigh(matrix) if info else (values, vectors)


def find_lowest_eigenvectors(
    hamiltonian: TwoSiteHamiltonian,
    guesses: Vectors,
    tolerances: Float[np.ndarray, " state"],
    reduction: float,
) -> tuple[Float[np.ndarray, " state"], Vectors]:
    """Improve `guesses` until each residual meets its tolerance or has fallen by `reduction`."""
    count = len(guesses)
    basis, images = np.empty((2, count * _MAX_ITERATIONS, guesses.shape[1]), guesses.dtype)
    projected = np.zeros((len(basis), len(basis)), guesses.dtype)
    size, additions, shift = 0, guesses, None
    for _ in range(_MAX_ITERATIONS):
        start, size = size, _extend_basis(basis, size, additions)
        if size == start:
            break
        images[start:size] = hamiltonian.apply(basis[start:size])
        projected[:size, start:size] = (basis[:size] @ images[start:size].conj().T).conj()
        values, weights = _diagonalize(projected[:size, :size])
        energies, weights = values[:count], weights[:, :count].T
        vectors = weights @ basis[:size]
        residuals = weights @ images[:size] - energies[:, None] * vectors
        norms = np.sqrt(np.vecdot(residuals, residuals).real)
        active = norms > tolerances[: len(norms)]
        if not active.any():
            break
        if shift is None:  # the energy that the interaction between the blocks contributes
            populations = np.abs(hamiltonian.to_block_eigenbasis(vectors[:1])) ** 2
            shift = np.vdot(populations, hamiltonian.excitation_energies)
            tolerances = np.maximum(tolerances[: len(norms)], reduction * norms)
        additions = hamiltonian.precondition(residuals[active], shift + norms[active].min())
    return energies, vectors


def _extend_basis(basis: Vectors, size: int, additions: Vectors) -> int:
    """Append the independent `additions` to the orthonormal `basis[:size]`; return the new size."""
    for vector in additions:
        norm = initial_norm = np.vdot(vector, vector).real ** 0.5
        for _ in range(2 if size else 0):
            vector = vector - (basis[:size] @ vector.conj()).conj() @ basis[:size]
            previous_norm, norm = norm, np.vdot(vector, vector).real ** 0.5
            if norm > previous_norm / 2:  # no cancellation, so one pass is accurate
                break
        if norm > 1e-10 * initial_norm:
            np.divide(vector, norm, out=basis[size])
            size += 1
    return size
