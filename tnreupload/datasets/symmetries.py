"""Global flips and their sectors, and what the Perron-Frobenius theorem proves about them.

A flip is the product of one Pauli matrix over all qubits. If sign changes of the qubits make every
off-diagonal element of H non-positive, a ground state has non-negative amplitudes. That fixes its
sector and, if those elements connect the basis, makes it unique, however small the gap is.
"""

import dataclasses
import itertools

import numpy as np
from jaxtyping import Bool, Float

from ..contraction import mpo, mps
from .local_operator import RELATIVE_ROUNDING, compute_pauli_coefficients

type Sector = dict[str, int]
"""The eigenvalue, +1 or -1, of each flip, by its Pauli letter."""

type Charges = dict[str, Float[np.ndarray, " site"]]

_AXES = {"X": 0, "Z": 2, "Y": 1}  # in order of preference: X and Z keep the tensors real


@dataclasses.dataclass(frozen=True)
class ChainTerms:
    """The terms of a Hamiltonian that the theorems need. Axes are ordered X, Y, Z.

    Attributes:
        fields: The coefficients of the one-site terms.
        bonds: The coefficients of XX, YY and ZZ on adjacent sites.
        is_xyz: Whether there are no other terms.
        interaction_axes: Which Pauli matrices occur in terms on several sites.
    """

    fields: Float[np.ndarray, "site 3"]
    bonds: Float[np.ndarray, "bond 3"]
    is_xyz: bool
    interaction_axes: Bool[np.ndarray, " 3"]

    @classmethod
    def from_operator(cls, operator: mps.Sites, noise: float) -> ChainTerms:
        """Read the terms from an MPO in regular form. Fields below `noise` count as zero."""
        sites = [compute_pauli_coefficients(tensor) for tensor in operator]
        fields = np.array([site[0, 1:, -1].real for site in sites])
        fields[np.abs(fields) < noise] = 0
        pairs = np.array(
            [(a[0, 1:, 1:-1] @ b[1:-1, 1:, -1]).real for a, b in itertools.pairwise(sites)]
        )
        pairs[np.abs(pairs) < RELATIVE_ROUNDING * np.abs(pairs).max((1, 2), keepdims=True)] = 0
        bonds = np.einsum("naa->na", pairs)
        is_xyz = np.count_nonzero(pairs) == np.count_nonzero(bonds) and not any(
            site[1:-1, :, 1:-1].any() for site in sites
        )
        axes = [s[1:-1, 1:].any((0, 2)) | s[0, 1:, 1:-1].any(1) for s in sites]
        return cls(fields, bonds, bool(is_xyz), np.any(axes, axis=0))

    @property
    def is_uniform(self) -> bool:
        """Whether the size of each term is independent of its position."""
        sizes = np.abs(self.fields), np.abs(self.bonds)
        return all(np.allclose(size, size[0], rtol=1e-9, atol=0) for size in sizes)

    @property
    def is_ising(self) -> bool:
        """Whether the chain is connected by bonds along one axis, with one transverse axis."""
        transverse = self.fields.any(0) & ~self.interaction_axes
        return bool(
            self.is_xyz
            and self.interaction_axes.sum() == 1
            and self.bonds.any(1).all()
            and transverse.sum() <= 1
        )

    @property
    def is_heisenberg_antiferromagnet(self) -> bool:
        is_isotropic = np.allclose(self.bonds, self.bonds[:, :1], rtol=1e-13, atol=0)
        return bool(self.is_xyz and is_isotropic and self.bonds.min() > 0 and not self.fields.any())

    def compute_classical_order(self, axis: int) -> Float[np.ndarray, " site"]:
        """Return the signs, starting with +1, that minimise the bonds along `axis`."""
        return np.cumprod([1.0, *np.where(self.bonds[:, axis] > 0, -1, 1)])

    def is_dominant(self, axis: int, other: int, strictly: bool = False) -> bool:
        """Say whether every bond is at least as strong along `axis` as along `other`."""
        sizes = np.abs(self.bonds)
        return bool(
            np.all(sizes[:, axis] > sizes[:, other] * (1 + (1e-13 if strictly else -1e-13)))
        )


@dataclasses.dataclass(frozen=True)
class Symmetries:
    """The conserved flips of one Hamiltonian, and what is known about its ground state.

    Attributes:
        sector: Independent commuting flips, with the eigenvalues that win a tie.
        is_sector_proven: Whether `sector` is known to contain a ground state.
        is_unique: Whether the lowest state of a sector is known to be non-degenerate.
        charges: Conserved sums of one Pauli matrix, as its sign on each site, whose squares the
            Lieb-Mattis theorem shows to be minimal in the ground state.
    """

    sector: Sector
    is_sector_proven: bool
    is_unique: bool = False
    charges: Charges = dataclasses.field(default_factory=dict)

    def list_sectors(self) -> list[Sector]:
        """List the sectors that may contain the ground state, in order of preference."""
        if self.is_sector_proven:
            return [self.sector]
        choices = itertools.product(*((sign, -sign) for sign in self.sector.values()))
        return [dict(zip(self.sector, signs, strict=True)) for signs in choices]


def find_symmetries(operator: mps.Sites, terms: ChainTerms, preferred: Sector) -> Symmetries:
    """Find the conserved flips. `preferred` has the user's eigenvalues for ties."""
    conserved = [
        p for p in dict.fromkeys([*preferred, *_AXES]) if _is_conserved(operator, terms, p)
    ]
    if terms.is_ising and not terms.fields.any():
        conserved = [p for p in conserved if not terms.interaction_axes[_AXES[p]]][:1]
    if len(conserved) > 1:
        return _analyze_field_free(terms, conserved, preferred)
    if not conserved:
        return Symmetries({}, is_sector_proven=True)
    letter = conserved[0]
    field = terms.fields[:, _AXES[letter]]
    order = terms.compute_classical_order(_AXES[letter])
    sign = int(np.prod(np.where(field > 0, -1, 1) if field.any() else order))
    # Interactions along one other axis are diagonal, so only the fields are off-diagonal.
    is_stoquastic = terms.interaction_axes.sum() <= 1 and not terms.interaction_axes[_AXES[letter]]
    sector = {letter: preferred.get(letter, sign)}
    is_unique = bool(is_stoquastic and terms.is_ising)
    return Symmetries(sector, bool(is_stoquastic and sector[letter] == sign), is_unique)


def _analyze_field_free(terms: ChainTerms, conserved: list[str], preferred: Sector) -> Symmetries:
    """Analyse a Hamiltonian that conserves all three flips."""
    qubits, charges = len(terms.fields), _find_minimal_charges(terms)
    axis_pairs = list(itertools.permutations(range(3), 2))
    is_connected = terms.is_xyz and any(terms.is_dominant(*p, strictly=True) for p in axis_pairs)
    if qubits % 2:  # the flips anticommute, so both sectors of one flip have the same spectrum
        sector = {conserved[0]: preferred.get(conserved[0], 1)}
        return Symmetries(sector, True, is_connected or bool(charges), charges)
    signs = [int(terms.compute_classical_order(axis).prod()) for axis in range(3)]
    dominant_pairs = [pair for pair in axis_pairs if terms.is_dominant(*pair)]
    dominant = {axis for axis, _ in dominant_pairs}
    # The product of the three flips is (-1)**(N/2), so the two strongest axes fix the third.
    weakest = min(range(3), key=lambda a: (a in dominant, np.abs(terms.bonds[:, a]).sum(), a != 1))
    signs[weakest] = (-1) ** (qubits // 2) * signs[weakest - 1] * signs[weakest - 2]
    default = {letter: signs[_AXES[letter]] for letter in conserved[:2]}
    sector = {letter: preferred.get(letter, sign) for letter, sign in default.items()}
    # A dominant pair fixes its first flip within each sector of the third axis, which another
    # pair must fix. XX = YY alone does not: the ground state may have any magnetisation.
    fixes_both = any(3 - axis - other in dominant for axis, other in dominant_pairs)
    is_proven = terms.is_xyz and fixes_both and sector == default
    return Symmetries(
        sector, is_proven, is_connected or bool(charges), charges if is_proven else {}
    )


def _find_minimal_charges(terms: ChainTerms) -> Charges:
    """Return the total spin of a Heisenberg antiferromagnet, or the charge of an easy plane."""
    if terms.is_heisenberg_antiferromagnet:
        return dict.fromkeys("XYZ", np.ones(len(terms.fields)))
    for axis, letter in enumerate("XYZ"):
        first, second = (axis + 1) % 3, (axis + 2) % 3
        is_planar = terms.is_dominant(first, second) and terms.is_dominant(second, first)
        if terms.is_xyz and is_planar and terms.is_dominant(first, axis, strictly=True):
            order = terms.compute_classical_order
            return {letter: order(first) * order(second)}
    return {}


def _is_conserved(operator: mps.Sites, terms: ChainTerms, letter: str) -> bool:
    if np.delete(terms.fields, _AXES[letter], axis=1).any():
        return False
    if terms.is_xyz:
        return True
    pauli = mpo.REAL_PAULI[letter]
    flipped = [np.einsum("st,atub,vu->asvb", pauli, tensor, pauli) for tensor in operator]
    return mpo.compute_distance(operator, flipped) <= RELATIVE_ROUNDING * len(operator)


def build_flip(letter: str, qubits: int, factor: float = 1.0) -> mps.Sites:
    """Return `factor` times a flip, with real tensors if the flip is a real matrix."""
    tensor = mpo.REAL_PAULI[letter][None, :, :, None]
    phase = (1, -1j, -1, 1j)[qubits % 4] if letter == "Y" else 1
    return [factor * phase * tensor, *[tensor] * (qubits - 1)]


def build_penalties(sector: Sector, qubits: int, charges: Charges | None = None) -> list[mps.Sites]:
    """Return MPOs that are constant on `sector`, and higher outside it by 1 for each flip.

    With `charges`, a further one is proportional to the sum of their squares.
    """
    penalties = [build_flip(letter, qubits, -sign / 2) for letter, sign in sector.items()]
    if charges:
        tensors = np.einsum("n,ab,st->nastb", np.ones(qubits), np.eye(len(charges) + 2), np.eye(2))
        for channel, (letter, signs) in enumerate(charges.items(), 1):
            tensors[:, 0, :, :, channel] = np.multiply.outer(signs, mpo.REAL_PAULI[letter])
            # Dividing by N**2 keeps the penalty's bandwidth below that of the Hamiltonian.
            tensors[:, channel, :, :, -1] = tensors[:, 0, :, :, channel].mT / qubits**2
        penalties.append([tensors[0, :1], *tensors[1:-1], tensors[-1, ..., -1:]])
    return penalties


def apply_flip(sites: mps.Sites, letter: str, factor: float = 1.0) -> mps.Sites:
    flip = build_flip(letter, len(sites), factor)
    return [tensor[0, :, :, 0] @ site for tensor, site in zip(flip, sites, strict=True)]


def project_onto_sector(sites: mps.Sites, sector: Sector) -> mps.Sites:
    """Return the normalised component of one state in `sector`."""
    for letter, sign in sector.items():
        total = mps.normalize_states(mps.add_states([sites, apply_flip(sites, letter, sign)]))[0]
        sites = mps.normalize_states(mps.truncate_bonds(total, 1e-20))[0]
    return sites
