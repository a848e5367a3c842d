"""The distance of a generator from held-out states, without sampling noise."""

import dataclasses

import numpy as np
from jaxtyping import Float

from .. import distributions
from ..generator import Generator
from ..states.ensemble import Ensemble
from ..transport import compute_cost_matrix, wasserstein


@dataclasses.dataclass(frozen=True)
class Extrapolation:
    """The held-out states whose labels a conditioned generator rejects without `extrapolate`.

    Attributes:
        count: Their number.
        mean_error: Their mean cost to the generator's states; `None` if there are none.
        worst_error: The largest such cost.
    """

    count: int
    mean_error: float | None
    worst_error: float | None


def compute_model_error(generator: Generator, held_out: Ensemble, quantile_count: int) -> float:
    """Return W at noise quantiles or, with a condition, the mean cost at all held-out labels.

    If the held-out states are at quantiles of one coupling, the noise takes the same quantile
    levels, so a perfect model has no error. Otherwise it takes `quantile_count` quantiles.
    """
    if generator.condition:
        return float(_compute_paired_costs(generator, held_out).mean())
    noise, levels = generator.noise_map.distributions[0], get_quantile_levels(held_out)
    if levels is None or noise.dims > 1:
        return wasserstein(generator.states(noise.quantiles(quantile_count)), held_out)
    # The coupling may rise or fall with the noise, which only matters for asymmetric levels.
    signs = [1] if np.allclose(levels, -levels[::-1], rtol=0, atol=1e-9) else [1, -1]
    return min(
        wasserstein(generator.states(noise.from_standard(sign * levels)), held_out)
        for sign in signs
    )


def get_quantile_levels(states: Ensemble) -> Float[np.ndarray, " state"] | None:
    """Return the sorted levels in (-1, 1) of states at quantiles of one coupling, else `None`."""
    configs = states.provenance.get("distributions", {})
    varying = [name for name, values in states.labels.items() if (values != values[0]).any()]
    if states.provenance.get("sampling") != "quantiles" or len(varying) != 1:
        return None
    (name,) = varying
    if list(configs) != [name] or states.labels[name].ndim > 1:
        return None
    levels = np.sort(distributions.from_dict(configs[name]).to_standard(states.labels[name]))
    return levels if np.abs(levels).max() < 1 else None


def get_condition_inputs(
    generator: Generator, states: Ensemble
) -> Float[np.ndarray, "state label"]:
    """Return the labels of `states` that are the inputs of a conditioned generator."""
    return np.column_stack([states.labels[name] for name in generator.condition])


def generate_at_labels(generator: Generator, held_out: Ensemble) -> Ensemble:
    """Return a conditioned generator's state for every held-out label, extrapolated or not."""
    return generator.states(get_condition_inputs(generator, held_out), extrapolate=True)


def measure_extrapolation(generator: Generator, held_out: Ensemble) -> Extrapolation:
    """Return the errors at the held-out labels that the training labels do not cover."""
    is_extrapolated = generator.is_extrapolation(get_condition_inputs(generator, held_out))
    if not is_extrapolated.any():
        return Extrapolation(0, None, None)
    costs = _compute_paired_costs(generator, held_out[is_extrapolated])
    return Extrapolation(len(costs), float(costs.mean()), float(costs.max()))


def _compute_paired_costs(generator: Generator, held_out: Ensemble) -> Float[np.ndarray, " state"]:
    return compute_cost_matrix(generate_at_labels(generator, held_out), held_out).diagonal()
