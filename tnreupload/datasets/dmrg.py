"""DMRG with error control, for one state and for the lowest few levels.

Energies are in units of the Hamiltonian's scale.
"""

import dataclasses

import numpy as np
from jaxtyping import Float

from ..contraction import mps
from ..errors import ConvergenceError
from .local_operator import add_penalties, compute_moments, subtract_local_energies
from .sweeps import Sweeper, SweepSettings

DEFAULT_MAX_BOND = 512
MAX_SWEEPS = 200

TYPICAL_EXCITATION = 2.0
"""The energy of a local defect, such as truncation leaves: one flipped spin."""

_RESIDUAL_REDUCTION = 0.03
"""Without weak couplings, a local solve need not be much more accurate than its environment."""

_LARGE_GAP = 0.2
"""Above this gap, no slow mode can hide behind fast ones as the energy converges."""

_RELAXATION = SweepSettings(np.array([1e-7]), np.array([1e-4]), 0, 16, 1.0)
"""Enough to add the quantum fluctuations of a nearly classical state."""

_MAX_BLOCK_SWEEPS = 80
_LEVEL_ACCURACY = 0.02
"""A level's energy is converged to this fraction of its distance from the lowest other level."""


@dataclasses.dataclass(frozen=True)
class Accuracy:
    """An energy error per site, and a cap on the bond dimension."""

    tolerance: float
    max_bond: int

    @property
    def cutoff(self) -> float:
        """The weight that may be discarded on one bond."""
        return 3e-3 * self.tolerance


@dataclasses.dataclass(frozen=True)
class Solution:
    """A normalised left-canonical state, its energy, and an estimate of that energy's error."""

    sites: mps.Sites
    energy: float
    error: float


def estimate_rounding_error(qubits: int) -> float:
    """Return the rounding error of an energy or of a variance."""
    return 4e-15 * qubits


def run_dmrg(
    operator: mps.Sites,
    penalties: list[mps.Sites],
    sites: mps.Sites,
    accuracy: Accuracy,
    gap: float,
    expand: bool,
) -> Solution:
    """Converge one state, given an estimate of the `gap` above it, or raise `ConvergenceError`."""
    allowed, rounding = accuracy.tolerance * len(sites), estimate_rounding_error(len(sites))
    gap = float(np.clip(gap, allowed, TYPICAL_EXCITATION))
    centered, _ = subtract_local_energies(operator, sites)
    for tightening in (1, 0.1, 0.01, 0.001):
        cutoffs = np.array([accuracy.cutoff * tightening])
        residuals = np.sqrt(cutoffs * min(gap, 1))
        settings = SweepSettings(
            cutoffs,
            residuals,
            0 if expand else _RESIDUAL_REDUCTION,
            accuracy.max_bond,
            gap if expand else None,
        )
        sweeper = Sweeper(add_penalties(centered, penalties), sites)
        remainder = _sweep_until_converged(sweeper, settings, allowed / 10 + rounding, gap)
        sites = sweeper.get_sites()
        if expand:
            sites = mps.normalize_states(mps.truncate_bonds(sites, cutoffs[0] / 100))[0]
        energy, variance = compute_moments(operator, sites)
        error = variance / TYPICAL_EXCITATION + remainder
        if error <= allowed / 2 + rounding:
            # Temple's bound, variance / gap, covers defects of low energy too.
            return Solution(sites, energy, max(error, min(variance / gap, allowed / 2)) + rounding)
        if mps.get_max_bond(sites) >= accuracy.max_bond:
            break
    raise ConvergenceError(
        f"its relative energy error per site is about {2 * error / len(sites):.1e} at bond "
        f"{mps.get_max_bond(sites)}. Raise `max_bond` (now {accuracy.max_bond}) or `tolerance` "
        f"(now {accuracy.tolerance:g})"
    )


def _sweep_until_converged(
    sweeper: Sweeper, settings: SweepSettings, threshold: float, gap: float
) -> float:
    """Sweep until further sweeps would gain less than `threshold`, and return that gain."""
    energy, previous_change = sweeper.run_sweep(settings)[0], np.inf
    for _ in range(MAX_SWEEPS - 1):
        previous_energy, energy = energy, sweeper.run_sweep(settings)[0]
        change = previous_energy - energy
        if change <= 0:  # truncation now outweighs the progress
            return min(-change, threshold)
        # Sum the geometric series of the changes. The first one has no measured ratio.
        ratio = min(change / previous_change, 0.98) if np.isfinite(previous_change) else 0.9
        remainder = change * (ratio if gap > _LARGE_GAP else 1) / (1 - ratio)
        if remainder <= threshold:
            return remainder
        previous_change = change
    raise ConvergenceError(
        f"the energy still moved by {change:.1e} after {MAX_SWEEPS} sweeps. Raise `tolerance`"
    )


def relax_state(operator: mps.Sites, sites: mps.Sites) -> tuple[float, mps.Sites]:
    """Return the energy and the state after two sweeps at a small bond dimension."""
    sweeper = Sweeper(operator, sites)
    sweeper.run_sweep(_RELAXATION)
    energy = sweeper.run_sweep(_RELAXATION)[0]
    return energy, mps.normalize_states(sweeper.get_sites())[0]


def converge_lowest_levels(
    operator: mps.Sites,
    sites: mps.Sites,
    resolution: float,
    max_bond: int,
    rng: np.random.RandomState | None = None,
) -> tuple[Float[np.ndarray, " state"], mps.Sites]:
    """Converge a block of states until their order is known, or their gaps are below `resolution`.

    Each state is only as accurate as its gap requires, so distant levels cost little. With `rng`,
    the first sweeps also search for levels that the block lacks.
    """
    qubits, sweeper = len(sites), Sweeper(operator, sites)
    energies = np.linalg.eigvalsh(mps.compute_matrix_elements(sites, operator)[0])
    for index in range(_MAX_BLOCK_SWEEPS // 2):
        targets = _select_level_accuracies(energies, resolution)
        width = float(np.clip(energies[-1] - energies[0], resolution, 1))
        cutoffs = np.minimum(0.03 * targets / qubits, 1e-5)
        settings = SweepSettings(cutoffs, np.sqrt(cutoffs * width), 0, max_bond, width)
        probe_rng = None if index else rng
        sweeper.run_sweep(settings, probe_rng)
        previous, energies = energies, sweeper.run_sweep(settings, probe_rng)
        required = _select_level_accuracies(energies, resolution)
        count = len(energies)
        if np.all((previous[:count] - energies < required / 2) & (targets[:count] < 3 * required)):
            break
    if previous[0] - energies[0] > required[0]:
        raise ConvergenceError(
            f"the lowest level still moved by {previous[0] - energies[0]:.1e} after "
            f"{_MAX_BLOCK_SWEEPS} sweeps. Add a small field that favours one state"
        )
    return energies, sweeper.get_sites()


def _select_level_accuracies(
    energies: Float[np.ndarray, " state"], resolution: float
) -> Float[np.ndarray, " state"]:
    gaps = energies - energies[0]
    gaps[0] = gaps[1]
    return np.maximum(_LEVEL_ACCURACY * np.minimum(gaps, 1), resolution / 10)
