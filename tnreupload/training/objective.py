"""The interface between a loss and an optimiser."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from jaxtyping import Float

from ..circuits.base import BaseGates
from ..generator import Generator
from ..loss.execution import LossTerm

type ObjectiveState = Mapping[str, Any]


@dataclasses.dataclass(frozen=True)
class Iterate:
    """A point with its loss and gradient. `terms` are the loss as JAX can trace it."""

    coordinates: Float[np.ndarray, "term layer pair angle"]
    loss: float
    gradient: Float[np.ndarray, "term layer pair angle"]
    terms: Sequence[LossTerm]


@dataclasses.dataclass(frozen=True)
class ProblemRequest:
    """Selects the draws and the plan of one round.

    Attributes:
        is_local: Whether the coordinates use the circuit's local chart.
        rng: The source of fresh draws. `None` selects the noise quantiles.
        continuation_fraction: During the warmup, the fraction of the data's extent to fit under a
            fixed plan. 0 selects the central states alone, and `None` a transport plan.
        is_validation: Whether to use noise values that training does not.
    """

    is_local: bool
    rng: np.random.RandomState | None = None
    continuation_fraction: float | None = None
    is_validation: bool = False


@dataclasses.dataclass(frozen=True)
class LocalProblem:
    """A loss whose plan and approximations are fixed for one round.

    Attributes:
        generator: The generator from which the round starts.
        base: The constant gates of its chart.
        initial: Its coordinates, loss and gradient.
        evaluate: Returns the loss and gradient of the given terms at the given coordinates.
        resample: Returns terms at fresh draws for the given coordinates, if draws are fresh.
        draws: The noise values of all categories.
        step_work: The work of one evaluation.
        damping: The curvature below which the Fubini-Study metric does not describe the loss.
        series_step_scale: Scales the steps that make the gates depend on the noise, up to 1.
        is_far_from_data: Whether the loss comes from wrong states, and not from their weights.
    """

    generator: Generator
    base: BaseGates
    initial: Iterate
    evaluate: Callable[[Sequence[LossTerm], np.ndarray], Iterate]
    resample: Callable[[np.ndarray], Sequence[LossTerm]] | None
    draws: Float[np.ndarray, "draw dim"]
    step_work: float
    damping: float
    series_step_scale: float = 1.0
    is_far_from_data: bool = False

    def build_generator(self, coordinates: np.ndarray) -> Generator:
        return self.generator.with_params(self.generator.circuit.to_params(coordinates, self.base))


class Objective(Protocol):
    """A loss. It has no mutable fields: its state passes through `build_problem`."""

    @property
    def baseline(self) -> float | None:
        """The loss of the best constant generator. `None` if the minimum is not known to be 0."""

    def build_problem(
        self, state: ObjectiveState, generator: Generator, request: ProblemRequest
    ) -> tuple[ObjectiveState, LocalProblem]:
        """Check the approximations at `generator` and fix the loss. The first state is empty."""
