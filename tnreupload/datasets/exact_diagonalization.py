"""Dense diagonalisation of small chains, one symmetry sector at a time."""

import numpy as np
from jaxtyping import Float, Inexact
from scipy import linalg, sparse

from ..contraction import mps
from .symmetries import Sector, build_flip

MAX_DIMENSION = 1024
"""The largest sector to diagonalise. One of this size takes about 0.1 s, as DMRG does."""


def build_sparse_matrix(operator: mps.Sites) -> sparse.csr_array:
    """Return an MPO as the sum of Kronecker products of its two dense halves."""
    halves = []
    middle = len(operator) // 2
    for tensors in operator[:middle], operator[middle:]:
        block = tensors[0]
        for tensor in tensors[1:]:
            product = np.tensordot(block, tensor, 1).swapaxes(2, 3)
            block = product.reshape(len(block), 2 * block.shape[1], 2 * block.shape[1], -1)
        halves.append(block)
    pairs = zip(np.moveaxis(halves[0][0], 2, 0), halves[1][..., 0], strict=True)
    return sum(sparse.kron(sparse.coo_array(a), sparse.coo_array(b), "csr") for a, b in pairs)


def diagonalize_sector(
    matrix: sparse.csr_array, sector: Sector
) -> tuple[Float[np.ndarray, " level"], Inexact[np.ndarray, "level amplitude"]]:
    """Return the lowest two eigenvalues in `sector`, or its only one, and their vectors."""
    basis = _build_sector_basis(matrix.shape[0].bit_length() - 1, sector)
    block = (basis.conj().T @ matrix @ basis).toarray()
    energies, vectors = linalg.eigh(block, subset_by_index=[0, min(1, len(block) - 1)])
    return energies, (basis @ vectors).T


def _build_sector_basis(qubits: int, sector: Sector) -> sparse.csr_array:
    basis = sparse.eye_array(2**qubits, format="csr")
    if set(sector) - {"Z"}:  # an X or Y flip pairs each basis state with its complement
        basis = basis[:, : 2 ** (qubits - 1)]
    for letter, sign in sector.items():
        basis = basis + build_sparse_matrix(build_flip(letter, qubits, sign)) @ basis
    norms = np.sqrt(abs(basis).power(2).sum(0))
    columns = np.flatnonzero(norms)
    return basis[:, columns] @ sparse.diags_array(1 / norms[columns])
