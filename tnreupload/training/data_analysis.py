"""What training derives from the data before its first step."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from .. import _checks
from ..circuits.noise_encoding import NoiseMap, Points
from ..distributions import Uniform
from ..states import compression
from ..states.ensemble import Ensemble
from ..states.manifold import Manifold
from ..states.overlaps import convert_to_ensembles
from ..transport import compute_constant_baseline, compute_cost_matrix, transport_plan
from .config import MAX_TRAINING_STATES

_MAX_ANALYZED_STATES = 1000
_MAX_RANGE_EXTENSION = 6
"""In mean spacings of the labels. Random labels rarely end further from their interval's ends."""


@dataclasses.dataclass(frozen=True, eq=False)
class TrainingSet:
    """One category's data, most central state first, so that the caller's order has no effect.

    Attributes:
        states: The states.
        pairwise_costs: The costs between the leading states, at most 1000.
        baseline: The transport distance of the best constant generator.
        is_real: Whether every state is real up to a global phase.
    """

    states: Ensemble
    pairwise_costs: Float[np.ndarray, "state state"]
    baseline: float
    is_real: bool

    @classmethod
    def from_ensemble(cls, data: Ensemble, rng: np.random.RandomState) -> TrainingSet:
        indices = np.arange(len(data))
        if len(data) > _MAX_ANALYZED_STATES:
            indices = np.sort(rng.choice(len(data), _MAX_ANALYZED_STATES, replace=False))
        costs = compute_cost_matrix(data if len(indices) == len(data) else data[indices], data)
        order = np.argsort(costs.mean(1), kind="stable")
        states = data[np.concatenate([indices[order], np.setdiff1d(range(len(data)), indices)])]
        baseline, is_real = compute_constant_baseline(costs), compression.is_real(states)
        return cls(states, costs[np.ix_(order, indices[order])], baseline, is_real)

    @functools.cached_property
    def manifold(self) -> Manifold:
        return Manifold.from_costs(self.pairwise_costs)

    @functools.cached_property
    def spacing(self) -> float:
        """The mean cost from a state to its nearest neighbour."""
        return float(np.sort(self.pairwise_costs)[:, min(1, len(self.pairwise_costs) - 1)].mean())

    def compute_ordered_plan(self, standard: Points) -> Float[np.ndarray, "draw state"]:
        """Match standardised draws to the states by their rank along the manifold's axes."""
        coordinates = self.manifold.coordinates[:, : standard.shape[1]]
        ranks = coordinates.argsort(0, kind="stable").argsort(0)
        differences = standard[:, None, : ranks.shape[1]] - ((ranks + 0.5) / len(ranks) * 2 - 1)
        plan = transport_plan(differences**2 @ (coordinates.std(0) + 1e-12))
        return np.pad(plan, [(0, 0), (0, len(self.states) - len(ranks))])


def validate_data(data: Any) -> dict[Any, Ensemble]:
    """Return the ensembles by category. Without categories, the one key is `None`."""
    if not isinstance(data, Mapping):
        ensembles = {None: convert_to_ensembles(data=data)[0]}
    elif not data or None in data:
        raise ValueError(f"`data` must have at least one named category, got {list(data)}.")
    else:
        named = {f"data[{name!r}]": states for name, states in data.items()}
        ensembles = dict(zip(data, convert_to_ensembles(**named), strict=True))
    _checks.validate_integer("len(data)", max(map(len, ensembles.values())), 1, MAX_TRAINING_STATES)
    return ensembles


def extract_labels(data: Ensemble, names: Sequence[str]) -> Points:
    """Return the values of the labels to condition on."""
    if not data.labels:
        raise ValueError("`condition` needs labelled data. Pass `labels=` when you import states.")
    columns = [data.labels[_checks.validate_choice("condition", n, data.labels)] for n in names]
    for name, column in zip(names, columns, strict=True):
        if _checks.validate_real_array(f"labels[{name!r}]", column).ndim != 1:
            raise ValueError(f"The label {name!r} must have shape (states,), got {column.shape}.")
    return np.column_stack(columns).astype(float)


def compute_label_range(data: Ensemble, names: Sequence[str]) -> NoiseMap:
    """Return the range of the labels, or the interval they were drawn from if they fill it."""
    values = extract_labels(data, names)
    low, high = values.min(0), values.max(0)
    for axis, name in enumerate(names):
        ends = data.provenance.get("distributions", {}).get(name, {}).get("uniform")
        limit = min(_MAX_RANGE_EXTENSION / len(values), 0.2) * (high[axis] - low[axis])
        if ends and 0 <= low[axis] - ends[0] <= limit and 0 <= ends[1] - high[axis] <= limit:
            low[axis], high[axis] = ends
    return NoiseMap.from_noise(Uniform(low, high, dims=len(names)))
