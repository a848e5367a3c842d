"""Initial states for DMRG."""

import dataclasses

import numpy as np
from jaxtyping import Float

from ..contraction import mpo, mps
from .symmetries import ChainTerms, Symmetries, project_onto_sector

_PAULI_VECTOR = np.array([mpo.PAULI[letter] for letter in "XYZ"])


@dataclasses.dataclass(frozen=True)
class ProvenStart:
    """A state from which DMRG alone reaches the ground state.

    Attributes:
        sites: A state with the ground state's signs and conserved charges.
        gap: An estimate of the gap within the sector.
        broken_flip: The letter of a flip that only a longitudinal field breaks, if there is one.
    """

    sites: mps.Sites
    gap: float
    broken_flip: str | None = None


def find_proven_start(terms: ChainTerms, symmetries: Symmetries) -> ProvenStart | None:
    """Return a start if the ground state is unique, with no frustration or weak couplings."""
    if not symmetries.is_sector_proven:
        return None
    if terms.is_ising:
        return _build_ising_start(terms, symmetries)
    if symmetries.is_unique and terms.is_uniform:
        return _build_xyz_start(terms, symmetries)
    return None


def _build_ising_start(terms: ChainTerms, symmetries: Symmetries) -> ProvenStart | None:
    axis, qubits = int(terms.interaction_axes.argmax()), len(terms.fields)
    order = terms.compute_classical_order(axis)
    longitudinal = terms.fields[:, axis] * order
    transverse = np.where(terms.interaction_axes, 0, terms.fields)
    field_sizes, bond = np.abs(transverse).sum(1), np.abs(terms.bonds).max()
    is_frustrated = longitudinal.min() < 0 < longitudinal.max()
    if is_frustrated or not (terms.is_uniform or field_sizes.min() >= bond):
        return None
    gap = 2 * max(abs(field_sizes.min() - bond), bond / qubits)
    directions, broken_flip = -transverse, None
    if longitudinal.any() or not transverse.any():
        directions[:, axis] = order * (np.abs(longitudinal) + 2 * bond)
        directions[:, axis] *= -1 if longitudinal.sum() > 0 else 1
    if longitudinal.any() and transverse.any():
        broken_flip = "XYZ"[transverse.any(0).argmax()]
    sites = _build_spin_coherent_state(directions)
    if not transverse.any():
        sites = project_onto_sector(sites, symmetries.sector)
    return ProvenStart(sites, gap, broken_flip)


def _build_xyz_start(terms: ChainTerms, symmetries: Symmetries) -> ProvenStart:
    """Return classical order if one axis dominates, and otherwise a product of dimers."""
    qubits = len(terms.fields)
    pairs = np.einsum("na,ast,auv->nsutv", terms.bonds[::2], _PAULI_VECTOR, _PAULI_VECTOR)
    energies, dimers = np.linalg.eigh(pairs.real.reshape(-1, 4, 4))
    _, second, first = np.argsort(np.abs(terms.bonds[0])).tolist()
    if terms.is_dominant(first, second, strictly=True):
        order = terms.compute_classical_order(first)
        if qubits % 2:  # the order and its reverse have opposite parities along their axis
            order *= order.prod() * symmetries.sector.get("XYZ"[first], 1)
        sites = _build_spin_coherent_state(np.outer(order, np.eye(3)[first]))
        gap = energies[0, 2] - energies[0, 0]
    else:
        sites = [site for dimer in dimers[:, :, 0] for site in mps.from_vectors(dimer[None])]
        sites += mps.build_product_state(np.tile([0.8, 0.6], (qubits % 2, 1)))
        gap = energies[0, 1] - energies[0, 0]
    return ProvenStart(project_onto_sector(sites, symmetries.sector), gap / qubits)


def _build_spin_coherent_state(directions: Float[np.ndarray, "site 3"]) -> mps.Sites:
    matrices = np.tensordot(directions / np.abs(directions).max(1, keepdims=True), _PAULI_VECTOR, 1)
    return mps.build_product_state(np.linalg.eigh(mpo.cast_to_real_if_exact(matrices))[1][..., 1])


def apply_random_rotations(sites: mps.Sites, angle: float, rng: np.random.RandomState) -> mps.Sites:
    """Multiply every qubit by a random matrix within about `angle` of the identity."""
    matrices = np.eye(2) + angle * rng.standard_normal((len(sites), 2, 2))
    return mps.normalize_states([m @ site for m, site in zip(matrices, sites, strict=True)])[0]


def select_from_block(block: mps.Sites, weights: np.ndarray, cutoff: float) -> mps.Sites:
    """Return the normalised combination `weights` of the states that the last bond indexes."""
    last = mps.absorb_right(block[-1], weights[None, :, None] / np.linalg.norm(weights))
    return mps.normalize_states(mps.truncate_bonds([*block[:-1], last], cutoff))[0]


def merge_into_block(states: list[mps.Sites], cutoff: float) -> mps.Sites:
    """Return an orthonormal basis of the span of left-canonical states, on shared tensors."""
    stacked = mps.stack_batches([mps.truncate_bonds(state) for state in states])
    return mps.merge_into_shared_basis(stacked, cutoff)[0]
