"""One Hamiltonian as a compressed MPO in regular form.

In regular form, channel 0 of a bond carries the terms that have not started, channel -1 those
that have ended, and the channels between them those that cross the bond. The Hamiltonian of a
block of sites is then one channel of its environment.
"""

import dataclasses
import itertools

import numpy as np
from jaxtyping import Float, Inexact
from scipy import linalg

from ..contraction import mpo, mps

# Orthonormal under trace / 2. With iY in place of Y, a real operator has real coefficients.
_BASIS = np.array([mpo.REAL_PAULI[letter] for letter in "IXYZ"])

RELATIVE_ROUNDING = 1e-14
"""A coefficient below this fraction of the largest one on its bond is rounding noise."""

type Coefficients = Inexact[np.ndarray, "left letter right"]


@dataclasses.dataclass(frozen=True)
class LocalOperator:
    """The operator `offset + scale * tensors`.

    Attributes:
        tensors: A traceless MPO in regular form. Its squared Pauli coefficients sum to N.
        scale: The root mean square size of the terms on a site, which is the solvers' energy unit.
        offset: The coefficient of the identity.
    """

    tensors: mps.Sites
    scale: float
    offset: float

    @classmethod
    def from_mpo(cls, operator: mps.Sites) -> LocalOperator:
        """Convert a Hermitian MPO of any gauge."""
        sites, offset = _convert_to_regular_form([_expand_in_basis(site) for site in operator])
        sites = _compress_channels(mpo.mirror_operator(sites), normalize=True)
        sites = _compress_channels(mpo.mirror_operator(sites), normalize=False)
        endings = np.concatenate([site[:-1, :, -1].ravel() for site in sites])
        scale = float(linalg.norm(endings) / np.sqrt(len(sites)))
        for site in sites:
            site[:-1, :, -1] /= scale or 1.0
        sites[0] = sites[0][:1]
        sites[-1] = sites[-1][..., -1:]
        tensors = [np.einsum("apb,pst->astb", site, _BASIS) for site in sites]
        return cls(tensors, scale, offset)


def compute_pauli_coefficients(tensor: np.ndarray) -> Coefficients:
    """Return the coefficients of I, X, Y and Z in one MPO tensor."""
    return _expand_in_basis(tensor) * np.array([1, 1, 1j, 1])[:, None]


def _expand_in_basis(tensor: np.ndarray) -> Coefficients:
    return np.einsum("astb,pst->apb", tensor, _BASIS / 2)


def _convert_to_regular_form(sites: list[Coefficients]) -> tuple[list[Coefficients], float]:
    """Index each Pauli string by its first and last letter other than I; split off the identity."""
    traces = [site[:, 0] for site in sites]
    lefts = list(itertools.accumulate(traces, np.matmul, initial=np.ones(1)))
    rights = list(itertools.accumulate((t.T for t in traces[::-1]), np.matmul, initial=np.ones(1)))
    dtype = np.result_type(*{site.dtype for site in sites})
    result = []
    for site, left, right in zip(sites, lefts, rights[-2::-1], strict=False):
        regular = np.zeros((len(left) + 2, 4, len(right) + 2), dtype)
        regular[0, 0, 0] = regular[-1, 0, -1] = 1
        regular[1:-1, :, 1:-1] = site
        regular[0, 1:, 1:-1] = left @ site[:, 1:].swapaxes(0, 1)
        regular[:-1, 1:, -1] = regular[:-1, 1:, 1:-1] @ right
        result.append(regular)
    result[0] = result[0][[0, -1]]
    result[-1] = result[-1][..., [0, -1]]
    return result, float(lefts[-1].item().real)


def _compress_channels(sites: list[Coefficients], normalize: bool) -> list[Coefficients]:
    """Orthonormalise the crossing channels from left to right, and drop the dependent ones.

    A first pass must `normalize` each channel, since its size depends on the gauge.
    """
    result, carry = [], np.zeros((0, 0))
    for site in sites:
        crossing = carry @ site[1:-1].reshape(len(site) - 2, site[0].size)
        site = np.concatenate([site[:1], crossing.reshape(-1, *site.shape[1:]), site[-1:]])
        matrix = site[..., 1:-1].reshape(4 * len(site), -1)
        sizes = np.abs(matrix).max(0) if normalize else np.ones(matrix.shape[1])
        matrix = matrix / np.where(sizes > 0, sizes, 1)
        _, values, vh = np.linalg.svd(matrix, full_matrices=False)
        keep = values > RELATIVE_ROUNDING * values[:1]
        # Unlike LAPACK's left vectors, this product keeps exact zeros, which reveal symmetries.
        isometry = (matrix @ vh[keep].conj().T / values[keep]).reshape(len(site), 4, -1)
        carry = values[keep, None] * vh[keep] * sizes
        result.append(np.concatenate([site[..., :1], isometry, site[..., -1:]], axis=2))
    return result


def add_penalties(operator: mps.Sites, penalties: list[mps.Sites]) -> mps.Sites:
    """Add MPOs as crossing channels, so that the block Hamiltonians do not include them."""
    if not penalties:
        return operator
    result = []
    for index, tensors in enumerate(zip(operator, *penalties, strict=True)):
        blocks = [tensor.reshape(1, len(tensor), 4, -1) for tensor in tensors]
        lefts, rights = (np.cumsum([0] + [b.shape[axis] for b in blocks]) for axis in (1, 3))
        site = np.zeros((lefts[-1], 2, 2, rights[-1]), np.result_type(*tensors))
        for k, tensor in enumerate(tensors):
            site[lefts[k] : lefts[k + 1], :, :, rights[k] : rights[k + 1]] = tensor
        site = site[_move_to_end(lefts[1] - 1, lefts[-1])]
        site = site[..., _move_to_end(rights[1] - 1, rights[-1])]
        if index == 0:
            site = site.sum(0, keepdims=True)
        result.append(site.sum(3, keepdims=True) if index == len(operator) - 1 else site)
    return result


def _move_to_end(index: int, size: int) -> list[int]:
    return [*range(index), *range(index + 1, size), index]


def subtract_local_energies(operator: mps.Sites, sites: mps.Sites) -> tuple[mps.Sites, float]:
    """Return H - E and E, the mean energy of the left-canonical states `sites`.

    E is subtracted site by site, so that no partial sum in <(H - E)^2> grows with N. The
    difference <H^2> - E^2 would lose a factor of N^2 in precision.
    """
    count = sites[-1].shape[3]
    densities = [np.eye(count) / count]
    for site in sites[:0:-1]:
        matrix = site.reshape(site.shape[1], -1)
        densities.append((site[0] @ densities[-1]).reshape(matrix.shape) @ matrix.conj().T)
    result, energies, environment = [], [], np.ones((1, 1, 1))
    for tensor, site, density in zip(operator, sites, densities[::-1], strict=True):
        environment = project_environment(enlarge_environment(environment, tensor), site[0])
        energies.append(np.vdot(density, environment[:, -1]).real)
        environment[:, -1] -= energies[-1] * np.eye(len(environment))
        result.append(tensor.copy())
        result[-1][0, :, :, -1] -= energies[-1] * np.eye(2)
    return result, float(np.sum(energies))


def compute_moments(operator: mps.Sites, sites: mps.Sites) -> tuple[float, float]:
    """Return the energy and the energy variance of one left-canonical state."""
    centered, energy = subtract_local_energies(operator, sites)
    square = mpo.multiply_operators(centered, centered)
    return energy, abs(mps.compute_matrix_elements(sites, square).item())


def enlarge_environment(
    environment: Inexact[np.ndarray, "bond left bond"],
    tensor: Inexact[np.ndarray, "left 2 2 right"],
) -> Inexact[np.ndarray, "2*bond right 2*bond"]:
    """Add one site to an environment with axes (bra, channel, ket)."""
    bond, channel_count = len(environment), tensor.shape[3]
    product = environment.swapaxes(1, 2).reshape(bond**2, -1) @ tensor.reshape(len(tensor), -1)
    product = product.reshape(bond, bond, 2, 2, channel_count).transpose(0, 2, 4, 1, 3)
    return product.reshape(2 * bond, channel_count, 2 * bond)


def project_environment(
    enlarged: Inexact[np.ndarray, "size channel size"], isometry: Inexact[np.ndarray, "*size bond"]
) -> Inexact[np.ndarray, "bond channel bond"]:
    size, basis = len(enlarged), isometry.reshape(len(enlarged), -1)
    product = basis.conj().T @ (enlarged.reshape(-1, size) @ basis).reshape(size, -1)
    return product.reshape(basis.shape[1], -1, basis.shape[1])


def compute_gram_matrix(operators: list[mps.Sites]) -> Float[np.ndarray, "operator operator"]:
    """Return the inner products of the operators' Pauli coefficients, per site."""
    gram = np.empty((len(operators), len(operators)))
    for i, j in itertools.combinations_with_replacement(range(len(operators)), 2):
        product = np.ones((1, 1))
        for first, second in zip(operators[i], operators[j], strict=True):
            image = (product @ second.reshape(len(second), -1)).reshape(-1, second.shape[3])
            product = first.reshape(len(image), -1).conj().T @ image / 2
        gram[i, j] = gram[j, i] = product.item().real / len(operators[i])
    return gram
