"""The ground state of one Hamiltonian: the choice of solver and sector, and the degeneracy check.

A small variance proves an eigenstate, not the lowest one. So unless a theorem identifies the
ground state, the lowest few levels are computed together, and their order decides.
"""

import dataclasses

import numpy as np

from .. import _checks
from ..contraction import mpo, mps
from ..errors import ConvergenceError, DegeneracyError
from . import dmrg, exact_diagonalization, initial_states
from .classical_states import find_lowest_product_states
from .couplings import Couplings, format_couplings
from .dmrg import Accuracy, Solution
from .hamiltonian import HamiltonianFamily
from .initial_states import ProvenStart, merge_into_block, select_from_block
from .local_operator import LocalOperator, add_penalties, subtract_local_energies
from .renormalization import approximate_lowest_states
from .symmetries import (
    ChainTerms,
    Sector,
    Symmetries,
    apply_flip,
    build_flip,
    build_penalties,
    find_symmetries,
)

_DMRG_RESOLUTION = 1e-11
"""The gap per site below which DMRG treats two levels as equal, unless `tolerance` is lower."""

_EXACT_RESOLUTION = 1e-14
"""The same for exact diagonalisation: some 50 rounding errors."""

_PENALTY_MARGIN = 100
"""Other sectors are raised by this multiple of the width of the lowest levels."""

_MAX_KNOWN_WEIGHT = 0.2
"""A state with more weight in the known levels is one of them. A symmetric pair gives 1/2 each."""

_MAX_RESTARTS = 8
_MIN_SEARCH_BOND = 64
"""The levels share one MPS, so the search may exceed a smaller `max_bond`."""


@dataclasses.dataclass(frozen=True)
class Problem:
    """What all states of a dataset share. `sector` has the eigenvalues to prefer in a tie."""

    family: HamiltonianFamily
    accuracy: Accuracy
    sector: Sector


@dataclasses.dataclass(frozen=True)
class GroundState:
    """One solved Hamiltonian.

    Attributes:
        solution: The state. Its energy and error are in units of `scale`, without `offset`.
        sector: Its eigenvalue under each conserved flip.
        tied_sectors: The other sectors that have the same energy.
        gap: The distance to the next level that is not such a tie, in units of `scale`; `None` if
            a theorem excludes level crossings.
    """

    solution: Solution
    scale: float
    offset: float
    sector: Sector
    tied_sectors: list[Sector]
    gap: float | None


@dataclasses.dataclass(frozen=True)
class _Level:
    energy: float
    sector: Sector
    sites: mps.Sites


@dataclasses.dataclass(frozen=True)
class _Selection:
    """The chosen level, its excess over the lowest one, and the gaps to the others."""

    level: _Level
    excess: float
    tied_sectors: list[Sector]
    sector_gap: float
    gap: float


def find_ground_state(
    problem: Problem, couplings: Couplings, guess: mps.Sites | None = None
) -> GroundState:
    """Solve one Hamiltonian. `guess` is a left-canonical state from nearby couplings."""
    operator = LocalOperator.from_mpo(problem.family.build_mpo(couplings))
    try:
        return _solve_operator(problem, operator, guess)
    except ConvergenceError as error:
        name = format_couplings(couplings)
        raise ConvergenceError(f"DMRG did not converge for {name}: {error}.") from None
    except DegeneracyError as error:
        raise DegeneracyError(
            f"The ground state for {format_couplings(couplings)} is degenerate: {error}, and no "
            "symmetry sector selects one state. Add a small field that favours one state, or "
            "leave out this coupling."
        ) from None


def _solve_operator(
    problem: Problem, operator: LocalOperator, guess: mps.Sites | None
) -> GroundState:
    if not operator.scale > 0:
        raise DegeneracyError("the Hamiltonian is a multiple of the identity")
    tensors, accuracy = operator.tensors, problem.accuracy
    terms = ChainTerms.from_operator(tensors, problem.family.rounding_noise * len(tensors))
    symmetries = find_symmetries(tensors, terms, problem.sector)
    start = initial_states.find_proven_start(terms, symmetries)
    is_small = (
        2 ** (len(tensors) - len(symmetries.sector)) <= exact_diagonalization.MAX_DIMENSION
        and 2 ** (len(tensors) // 2) <= accuracy.max_bond
    )
    # A longitudinal field below the rounding error still selects the start's direction.
    if start and not (is_small and symmetries.sector):
        solution = _solve_from_proven_start(tensors, symmetries, start, guess, accuracy)
        return GroundState(solution, operator.scale, operator.offset, symmetries.sector, [], None)
    if is_small:
        solution, selection = _solve_exactly(tensors, symmetries, problem)
    else:
        solution, selection = _solve_by_level_search(tensors, symmetries, problem)
    return GroundState(
        dataclasses.replace(solution, error=solution.error + selection.excess),
        operator.scale,
        operator.offset,
        selection.level.sector,
        selection.tied_sectors,
        None if start else selection.gap,
    )


def _solve_from_proven_start(
    operator: mps.Sites,
    symmetries: Symmetries,
    start: ProvenStart,
    guess: mps.Sites | None,
    accuracy: Accuracy,
) -> Solution:
    penalties = build_penalties(symmetries.sector, len(operator), symmetries.charges)
    solution = dmrg.run_dmrg(operator, penalties, guess or start.sites, accuracy, start.gap, False)
    if not start.broken_flip:
        return solution
    # Local updates cannot tunnel between the two ordered states, so diagonalise in their span.
    for _ in range(_MAX_RESTARTS):
        pair = [solution.sites, apply_flip(solution.sites, start.broken_flip)]
        block = merge_into_block(pair, accuracy.cutoff / 1e4)
        energies, vectors = np.linalg.eigh(mps.compute_matrix_elements(block, operator)[0])
        if solution.energy - energies[0] < dmrg.estimate_rounding_error(len(operator)) * 10:
            break
        sites = select_from_block(block, vectors[:, 0], accuracy.cutoff / 100)
        previous, solution = (
            solution,
            dmrg.run_dmrg(operator, [], sites, accuracy, start.gap, False),
        )
        if previous.energy - solution.energy < accuracy.cutoff * len(operator):
            break
    return solution


def _solve_exactly(
    operator: mps.Sites, symmetries: Symmetries, problem: Problem
) -> tuple[Solution, _Selection]:
    qubits = len(operator)
    matrix = penalized = exact_diagonalization.build_sparse_matrix(operator)
    for penalty in build_penalties({}, qubits, symmetries.charges):
        penalized = matrix + exact_diagonalization.build_sparse_matrix(penalty)
    levels = [
        _Level(np.vdot(vector, matrix @ vector).real, sector, mps.from_vectors(vector[None]))
        for sector in symmetries.list_sectors()
        for vector in exact_diagonalization.diagonalize_sector(penalized, sector)[1]
    ]
    selection = _select_level(levels, symmetries, problem, _EXACT_RESOLUTION * qubits)
    sites = mps.truncate_bonds(selection.level.sites, problem.accuracy.cutoff / 1e3)
    error = dmrg.estimate_rounding_error(qubits) + problem.accuracy.cutoff / 100 * qubits
    return Solution(mps.normalize_states(sites)[0], selection.level.energy, error), selection


def _solve_by_level_search(
    operator: mps.Sites, symmetries: Symmetries, problem: Problem
) -> tuple[Solution, _Selection]:
    qubits, accuracy = len(operator), problem.accuracy
    allowed = accuracy.tolerance * qubits
    resolution = max(min(_DMRG_RESOLUTION, accuracy.tolerance / 10), _EXACT_RESOLUTION) * qubits
    block = _find_lowest_block(operator, symmetries, resolution, accuracy.max_bond)
    levels = _split_into_levels(operator, block, symmetries, resolution)
    selection = _select_level(levels, symmetries, problem, resolution)
    level = selection.level
    penalties = build_penalties(level.sector, qubits, symmetries.charges)
    solution = dmrg.run_dmrg(operator, penalties, level.sites, accuracy, selection.sector_gap, True)
    if solution.energy > level.energy + allowed / 2 + resolution:
        raise ConvergenceError(
            f"a lower state exists that does not fit in bond {mps.get_max_bond(solution.sites)}. "
            f"Raise `max_bond` (now {accuracy.max_bond}) or `tolerance`"
        )
    return solution, selection


def _find_lowest_block(
    operator: mps.Sites, symmetries: Symmetries, resolution: float, max_bond: int
) -> mps.Sites:
    """Return the lowest few states: one more than the sectors that can tie, and at least three."""
    qubits, rng = len(operator), _checks.create_rng(0)
    count, max_bond = max(3, len(symmetries.list_sectors()) + 1), max(max_bond, _MIN_SEARCH_BOND)
    proven_sector = symmetries.sector if symmetries.is_sector_proven else {}
    penalties = build_penalties(proven_sector, qubits, symmetries.charges)
    block = approximate_lowest_states(operator, penalties, count)
    centered, _ = subtract_local_energies(operator, block)
    # A penalty far above the levels' own scale would make their local problems ill-conditioned.
    width = np.ptp(np.linalg.eigvalsh(mps.compute_matrix_elements(block, centered)[0]))
    strength = min(1, _PENALTY_MARGIN * max(width, 10 * resolution))
    penalized = add_penalties(centered, [[strength * p[0], *p[1:]] for p in penalties])
    energies, block = dmrg.converge_lowest_levels(penalized, block, resolution, max_bond)
    if symmetries.is_unique:
        return block
    missing = _find_missing_classical_states(centered, block, resolution)
    # DMRG keeps the conserved charges of its start. A perturbed copy of the lowest state has
    # weight in the neighbouring charge sectors, so restart with one until it lowers nothing.
    for _ in range(_MAX_RESTARTS):
        rows = np.eye(len(energies))[:count]
        states = [select_from_block(block, row, resolution / qubits / 1e3) for row in rows]
        perturbed = initial_states.apply_random_rotations(states[0], qubits**-0.5, rng)
        block = merge_into_block([*states, *missing, perturbed], resolution / qubits / 1e3)
        previous, missing = energies, []
        energies, block = dmrg.converge_lowest_levels(penalized, block, resolution, max_bond, rng)
        if np.all(previous[:2] - energies[:2] < 0.1 * (energies[1] - energies[0]) + resolution):
            return block
    raise ConvergenceError(
        f"each of {_MAX_RESTARTS} restarts found a lower state. Add a small field that favours "
        "one state"
    )


def _find_missing_classical_states(
    operator: mps.Sites, block: mps.Sites, resolution: float
) -> list[mps.Sites]:
    """Relax the lowest two product states, and return those that are low but outside `block`."""
    energies = np.linalg.eigvalsh(mps.compute_matrix_elements(block, operator)[0])
    missing = []
    for start in find_lowest_product_states(operator, 2):
        energy, sites = dmrg.relax_state(operator, start)
        weight = np.sum(np.abs(mps.compute_overlaps(block, sites).to_array()) ** 2)
        if energy < energies[1] + resolution and weight < _MAX_KNOWN_WEIGHT:
            missing.append(sites)
    return missing


def _split_into_levels(
    operator: mps.Sites, block: mps.Sites, symmetries: Symmetries, resolution: float
) -> list[_Level]:
    """Diagonalise the Hamiltonian and the flips together, in the span of `block`."""
    centered, mean_energy = subtract_local_energies(operator, block)
    hamiltonian = mps.compute_matrix_elements(block, centered)[0]
    flips = {
        letter: mps.compute_matrix_elements(block, build_flip(letter, len(block)))[0]
        for letter in symmetries.sector
    }
    vectors = np.eye(len(hamiltonian))
    if not symmetries.is_sector_proven:
        splitting = sum(
            weight * flip for weight, flip in zip((30, 70), flips.values(), strict=False)
        )
        vectors = np.linalg.eigh(mpo.cast_to_real_if_exact(hamiltonian + resolution * splitting))[
            1
        ].T
    return [
        _Level(
            mean_energy + np.vdot(vector, hamiltonian @ vector).real,
            {p: 1 if np.vdot(vector, flip @ vector).real > 0 else -1 for p, flip in flips.items()},
            select_from_block(block, vector, resolution / len(block) / 1e4),
        )
        for vector in vectors
    ]


def _select_level(
    levels: list[_Level], symmetries: Symmetries, problem: Problem, resolution: float
) -> _Selection:
    """Select the lowest level, or the preferred sector in a tie; raise if it is degenerate."""
    sectors = symmetries.list_sectors()
    levels = sorted((lv for lv in levels if lv.sector in sectors), key=lambda lv: lv.energy)
    lowest, qubits = levels[0].energy, len(levels[0].sites)
    # A requested sector wins wherever it meets the tolerance.
    is_requested = bool(problem.sector.keys() & symmetries.sector.keys())
    tie = max(resolution, is_requested * problem.accuracy.tolerance * qubits / 2)
    tied = [level for level in levels if level.energy <= lowest + tie]
    chosen = min(tied, key=lambda level: sectors.index(level.sector))
    others = [level for level in levels if level is not chosen]
    sector_gap = min(
        (level.energy - chosen.energy for level in others if level.sector == chosen.sector),
        default=np.inf,
    )
    if sector_gap <= resolution and not symmetries.is_unique:
        raise DegeneracyError(
            f"its gap per site is below {resolution / qubits:.0e} of the size of the terms"
        )
    tied_sectors = [s for s in sectors if s != chosen.sector and any(t.sector == s for t in tied)]
    gap = min(
        (lv.energy - chosen.energy for lv in others if lv.energy > lowest + tie), default=np.inf
    )
    if np.isinf(sector_gap):  # the next level of this sector lies above all that were computed
        sector_gap = max(levels[-1].energy - chosen.energy, resolution)
    return _Selection(
        chosen, chosen.energy - lowest, tied_sectors, sector_gap, min(gap, sector_gap)
    )
