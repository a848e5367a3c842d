"""Traced states whose expectation values are interpolated in the noise."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
from jaxtyping import Array, Float

from .traced import TracedStates


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class InterpolatedStates(TracedStates):
    """Expectation values are contracted at `nodes` only.

    All other results stay exact: an interpolated entropy or density matrix need not be positive.

    Attributes:
        nodes: The states at the interpolation nodes.
        weights: The matrix that maps values at the nodes to values at the states.
    """

    nodes: TracedStates
    weights: Float[Array, "state node"]

    def expectation(
        self, operator: Any, *, sites: int | Sequence[int] | None = None
    ) -> Float[Array, " state"]:
        return self.weights @ self.nodes.expectation(operator, sites=sites)
