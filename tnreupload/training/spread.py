"""Corrects the shrinkage that transport causes in several noise dimensions.

There, a finite training set leaves every draw at some distance from its partner, and the
least-squares fit to such partners is narrower than the data.
"""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import brentq

from ..generator import Generator
from ..transport import compute_cost_matrix
from .data_analysis import TrainingSet

_DRAW_COUNT = 200
_MIN_RELATIVE_SPREAD = 0.9
_MAX_SCALE = 1.6


def restore_spread(generator: Generator, sets: Sequence[TrainingSet]) -> Generator:
    """Scale each category's noise dependence until its mean pairwise cost equals the data's."""
    for category, data in enumerate(sets):
        generator = _restore_category(generator, category, _compute_spread(data.pairwise_costs))
    return generator


def _restore_category(generator: Generator, category: int, expected: float) -> Generator:
    circuit, category_count = generator.circuit, generator.noise_map.category_count
    points = generator.noise_map.distributions[category].quantiles(_DRAW_COUNT)
    coordinates, base = circuit.to_coordinates(generator.params, is_local=False)
    mean_features = generator.compute_features_at(points).mean(0, keepdims=True)

    def scale_series(scale: float) -> Generator:
        scaled = coordinates.copy()
        scaled[category::category_count] *= scale
        scaled[category] += (1 - scale) * circuit.compute_angles(coordinates, mean_features)[0]
        return generator.with_params(circuit.to_params(scaled, base))

    def measure_spread(scale: float) -> float:
        states = scale_series(scale).states(points)
        return _compute_spread(compute_cost_matrix(states, states))

    if (
        measure_spread(1) >= _MIN_RELATIVE_SPREAD * expected
        or measure_spread(_MAX_SCALE) < expected
    ):
        return generator
    return scale_series(brentq(lambda s: measure_spread(s) - expected, 1, _MAX_SCALE, xtol=0.01))


def _compute_spread(costs: np.ndarray) -> float:
    return float(costs.sum() / max(costs.size - len(costs), 1))
