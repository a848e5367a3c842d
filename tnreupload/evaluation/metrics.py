"""The distances between samples and held-out states, and the report that holds them."""

import dataclasses
import warnings

import numpy as np
from jaxtyping import Float

from .. import transport
from .._threads import limit_blas_threads
from ..states.ensemble import Ensemble
from ..states.overlaps import convert_to_ensembles
from ..states.representations import DEFAULT_TOLERANCE
from . import diagnostics, observables
from .duplicates import find_training_duplicates
from .report import Report

_SPREAD_SAMPLE_COUNT = 1000
"""Bounds the cost matrix among samples, which only estimates a mean."""


def evaluate(samples: Ensemble, held_out: Ensemble, train: Ensemble | None = None) -> Report:
    """Compare generated states with held-out states.

    Args:
        samples: The generated states, such as `generator.sample(1000)`.
        held_out: States of the same family that were not used for training.
        train: The training set, for the training baseline. If `held_out` repeats any of its
            states, a warning and the report's first note give their number.

    Examples:
        >>> report = evaluate(Ensemble.from_dense([[1, 0]]), Ensemble.from_dense([[1, 0], [0, 1]]))
        >>> report.wasserstein, report.nearest
        (0.5, 0.0)
    """
    samples, held_out = convert_to_ensembles(samples=samples, held_out=held_out)
    transport.check_transport_size(max(len(samples), len(held_out)), len(held_out))
    notes = []
    if train is not None:
        train, held_out = convert_to_ensembles(train=train, held_out=held_out)
        if duplicate_count := find_training_duplicates(train, held_out).sum():
            notes.append(
                f"{diagnostics.format_duplicate_note(duplicate_count, len(held_out))} Remove them "
                "from `held_out`: the distances and the training baseline may be too low."
            )
            warnings.warn(notes[0], stacklevel=2)
    report = build_report(samples, held_out, train, include_remedy=True)
    return dataclasses.replace(report, notes=notes + report.notes)


def build_report(
    samples: Ensemble, held_out: Ensemble, train: Ensemble | None, *, include_remedy: bool
) -> Report:
    """Compute the report of validated ensembles. `include_remedy` applies to its verdict."""
    training_baseline = None if train is None else transport.wasserstein(train, held_out)
    costs = transport.compute_cost_matrix(samples, held_out)
    distances = _compute_distances(samples, held_out, costs)
    excess_energy = None
    with limit_blas_threads():
        comparisons = observables.compare_observables(samples, held_out)
        if energies := observables.compare_energies(samples, held_out, costs.argmin(1)):
            comparisons["energy_per_site"], excess_energy = energies
    return Report(
        qubits=samples.qubits,
        samples=len(samples),
        held_out=len(held_out),
        wasserstein=distances.wasserstein,
        constant_baseline=distances.constant_baseline,
        training_baseline=training_baseline,
        nearest=distances.nearest,
        worst_nearest=float(costs.min(1).max()),
        spread=distances.spread,
        excess_energy=excess_energy,
        observables=comparisons,
        verdict=diagnostics.format_verdict(distances, include_remedy=include_remedy),
        notes=diagnostics.list_method_notes(samples.qubits, has_energy=excess_energy is not None),
    )


def _compute_distances(
    samples: Ensemble, held_out: Ensemble, costs: Float[np.ndarray, "sample held_out"]
) -> diagnostics.Distances:
    wasserstein = transport.compute_transport_distance(costs)
    held_out_costs = transport.compute_cost_matrix(held_out, held_out)
    constant_baseline = transport.compute_constant_baseline(held_out_costs)
    spread = None
    if len(samples) > 1 and constant_baseline > DEFAULT_TOLERANCE:
        subsample = samples[observables.select_even_indices(len(samples), _SPREAD_SAMPLE_COUNT)]
        sample_costs = transport.compute_cost_matrix(subsample, subsample)
        spread = _compute_pair_mean(sample_costs) / _compute_pair_mean(held_out_costs)
    return diagnostics.Distances(
        wasserstein=wasserstein,
        constant_baseline=constant_baseline,
        nearest=float(costs.min(1).mean()),
        neighbor_gap=_compute_neighbor_gap(held_out_costs),
        spread=spread,
    )


def _compute_pair_mean(costs: Float[np.ndarray, "state state"]) -> float:
    """Return the mean of the off-diagonal entries."""
    return float((costs.sum() - costs.trace()) / (costs.size - len(costs)))


def _compute_neighbor_gap(costs: Float[np.ndarray, "state state"]) -> float:
    """Return the mean cost from a state to the nearest other state."""
    rank = min(1, len(costs) - 1)  # rank 0 is the diagonal
    return float(np.partition(costs, rank, axis=1)[:, rank].mean())
