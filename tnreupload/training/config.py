"""The user's options, and the tuned constants of training."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from .. import _checks
from .results import Callback

MAX_TRAINING_STATES = 50_000
DEFAULT_OPTAX_STEP_COUNT = 1000
DEFAULT_DRAW_COUNT = 64


@dataclasses.dataclass(frozen=True)
class TrainingConfig:
    """The tuned constants of training.

    A gain is the constant baseline divided by the loss. Work is counted in multiplications, with
    16 more for each element written; a count, unlike a time, lets the seed fix the result.
    """

    goal_gain: float = 20_000
    """End a stage at this gain. Sampling noise hides any smaller error."""
    sufficient_gain: float = 12_000
    """Add no layer after a stage with this gain, since a layer doubles the cost of a step."""
    target_margin: float = 0.95
    """Aim this far below `target_error`, since the loss only approximates the distance."""
    central_loss_ratio: float = 2
    """The loss on all data is about this many times the loss on its centre."""
    loss_floor: float = 1e-12
    """A smaller loss, or change of the loss, is rounding error."""
    work_budget_per_qubit: float = 3e9
    """Without `steps`, end after this work for each qubit: about a second of one core."""
    min_budget_qubits: int = 200
    """Shorter chains get the work budget of this many qubits."""
    central_work_fraction: float = 0.4
    """Training on the centre of the data ends at this fraction of the work budget or `steps`."""
    min_growth_improvement: float = 0.1
    """Keep a larger circuit only if it lowers the loss by this fraction."""
    stall_improvement: float = 0.2
    """End a stage when two rounds lower the loss by less than this fraction."""
    slow_stall_improvement: float = 0.02
    """The same for a poor fit that cannot grow, and on the centre, where rounds are cheap."""
    capped_stall_improvement: float = 0.002
    """The same on the centre, or above `target_error`, for a circuit that cannot grow."""
    exhaustive_stall_improvement: float = 1e-6
    """The same at a requested depth with requested `steps`."""
    good_fit_gain: float = 1000
    """A fit below this gain is poor."""
    stage_step_fraction: float = 0.4
    """With `steps` and an open depth, a stage may use this fraction of the remaining steps."""
    custom_loss_resolution: float = 1e-5
    """A custom loss has an unknown minimum. Resolve this fraction of its total decrease."""
    custom_stall_resolution: float = 1e-7
    """With an open depth, two rounds that gain less than this fraction of it end a stage."""
    custom_series_error: float = 1e-3
    """Above this relative error of a custom loss, noise-dependent steps are scaled down."""

    warmup_step_fraction: float = 0.25
    """With `steps`, the warmup may use this fraction of them."""
    warmup_work_fraction: float = 0.8
    """Stop trying further initial candidates after this fraction of the work budget."""
    warmup_gain: float = 4
    """An initial candidate that reaches this gain ends the warmup."""
    candidate_round_count: int = 4
    """Train each of several initial candidates for this many rounds before ranking them."""
    radians_per_continuation: float = 0.6
    """Each warmup round extends the fitted part of the data by this Fubini-Study distance."""
    max_continuation_count: int = 12

    min_round_length: int = 25
    max_round_length: int = 150
    round_work_ratio: float = 2
    """A round's steps take this many times the work of its metric, within those two lengths."""
    history_size: int = 12
    """The number of steps from which L-BFGS estimates the curvature."""
    damping_factor: float = 2
    """The Hessian differs from the metric by about this times the error amplitude on one site."""
    max_growth_std: float = 0.02
    """New angles are perturbed by a quarter of the damping, up to this, to leave a saddle."""
    sinkhorn_regularizations: tuple[float, ...] = (1e-3, 1e-4)
    """The entropy weights of the first plans, relative to the costs. Later plans are exact."""
    compression_error: float = 3e-4
    """The weight that compressing the data may discard, relative to the loss."""
    interpolation_error: float = 0.1
    """The error of interpolation in the noise, relative to the loss."""

    def compute_work_budget(self, qubits: int) -> float:
        return self.work_budget_per_qubit * max(qubits, self.min_budget_qubits)


DEFAULT_CONFIG = TrainingConfig()


@dataclasses.dataclass(frozen=True)
class FitOptions:
    """The options that `fit` and `fit_objective` share, validated."""

    steps: int | None
    seed: int | None
    callbacks: Sequence[Callback]
    optimizer: Any
    draws: str
    progress: bool | None
    max_cnot_depth: int | None = None
    max_cnot_count: int | None = None
    target_error: float | None = None

    def __post_init__(self) -> None:
        if self.optimizer is not None:
            if not (hasattr(self.optimizer, "init") and hasattr(self.optimizer, "update")):
                raise TypeError(
                    f"`optimizer` must be one such as optax.adam(0.05), got {self.optimizer!r}."
                )
            if self.steps is None:
                object.__setattr__(self, "steps", DEFAULT_OPTAX_STEP_COUNT)
        if not callable(self.callbacks):
            object.__setattr__(self, "callbacks", tuple(self.callbacks))
        if callable(self.callbacks) or not all(map(callable, self.callbacks)):
            raise TypeError(f"`callbacks` must be a list of functions, got {self.callbacks!r}.")
        for name in "steps", "seed", "max_cnot_depth", "max_cnot_count":
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, _checks.validate_integer(name, value))
        _checks.validate_choice("draws", self.draws, ("quantiles", "fresh"))
        if self.target_error is not None:
            target = _checks.validate_positive("target_error", self.target_error)
            object.__setattr__(self, "target_error", target)

    @property
    def cnot_limits(self) -> dict[str, Any]:
        """The limits that are set, by name."""
        names = "max_cnot_depth", "max_cnot_count"
        return {name: value for name in names if (value := getattr(self, name)) is not None}

    def to_dict(self) -> dict[str, Any]:
        optimizer = "preconditioned L-BFGS" if self.optimizer is None else "optax"
        values = {
            "steps": self.steps,
            "seed": self.seed,
            "draws": self.draws,
            "optimizer": optimizer,
        }
        target = {} if self.target_error is None else {"target_error": self.target_error}
        return values | self.cnot_limits | target


@dataclasses.dataclass(frozen=True)
class TransportOptions:
    """The user's choice of cost and plan, validated."""

    transport: str = "sinkhorn"
    regularization: float | None = None
    cost: str = "log"

    def __post_init__(self) -> None:
        _checks.validate_choice("transport", self.transport, ("sinkhorn", "exact"))
        _checks.validate_choice("cost", self.cost, ("log", "linear"))
        if self.regularization is not None:
            value = _checks.validate_positive("regularization", self.regularization)
            object.__setattr__(self, "regularization", value)
            if self.transport == "exact":
                raise ValueError("`regularization` is for Sinkhorn plans, but transport='exact'.")
