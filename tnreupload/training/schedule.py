"""The policy of training: pure functions from the state to the next action."""

import dataclasses
import math
from collections.abc import Callable, Sequence

import numpy as np

from ..circuits.base import ADD_LAYER, EXPAND_SERIES, Circuit, GrowthAction, Requirements
from ..generator import Generator
from .config import TrainingConfig
from .resource_estimation import Estimate, estimate_resources
from .results import Stop
from .state import Candidate, TrainingState


@dataclasses.dataclass(frozen=True)
class TrainCandidate:
    """Run one warmup round of a candidate, on `fraction` of the data's extent."""

    index: int
    fraction: float
    step_limit: float


@dataclasses.dataclass(frozen=True)
class EndWarmup:
    """Continue with the candidate `index` alone."""

    index: int


@dataclasses.dataclass(frozen=True)
class RunRound:
    """Solve a plan, and take at most `step_limit` steps under it, or until `goal` is reached."""

    step_limit: float
    goal: float = -math.inf


@dataclasses.dataclass(frozen=True)
class EndStage:
    """Compute the validation loss of the current generator, and accept or reject it."""

    stop: Stop


@dataclasses.dataclass(frozen=True)
class GrowCircuit:
    """Begin a stage by applying `growth` to `origin`."""

    growth: GrowthAction
    origin: Generator


@dataclasses.dataclass(frozen=True)
class UndoRestart:
    """Return to the stages before a restart that did not lower the loss."""


@dataclasses.dataclass(frozen=True)
class Terminate:
    stop: Stop


type Action = TrainCandidate | EndWarmup | RunRound | EndStage | GrowCircuit | UndoRestart


@dataclasses.dataclass(frozen=True)
class Schedule:
    """The inputs of the policy that stay constant during a fit.

    Attributes:
        circuit: The requested circuit. Its open options say how a generator may grow.
        requirements: What the data requires of it.
        step_limit: The user's `steps`, or `None` for the work budget.
        baseline: The loss of the best constant generator, or `None` for a custom objective.
        is_monotonic: Whether the optimiser lowers the loss at each step.
        config: The tuned constants.
        target_error: The user's goal for the loss, which replaces the default goal and budget.
        radius: The distance from the centre of the data to its edge, in radians.
        estimate: Returns the resources of a generator at a given depth. It reads the available
            memory, which is the policy's only input besides the state.
    """

    circuit: Circuit
    requirements: Requirements
    step_limit: int | None
    baseline: float | None
    is_monotonic: bool
    config: TrainingConfig
    target_error: float | None = None
    radius: float = 0.0
    estimate: Callable[[Generator, int], Estimate] = estimate_resources

    @property
    def work_budget(self) -> float:
        is_limited = self.step_limit is None and self.target_error is None
        return self.config.compute_work_budget(self.requirements.qubits) if is_limited else math.inf

    def reaches_gain(self, loss: float, gain: float) -> bool:
        """Return whether `loss` is `gain` times below the baseline, or is rounding error."""
        if self.baseline is None:
            return False
        return loss <= max(self.baseline / gain, self.config.loss_floor)

    def meets_goal(self, loss: float, default_gain: float) -> bool:
        """Return whether `loss` meets `target_error` or, without one, `default_gain`."""
        if self.target_error is None:
            return self.reaches_gain(loss, default_gain)
        return loss <= self.config.target_margin * self.target_error

    def find_growth(self, generator: Generator, name: str) -> GrowthAction | None:
        actions = self.circuit.list_growth_actions(generator, self.requirements)
        return next((action for action in actions if action.name == name), None)

    def is_central(self, generator: Generator) -> bool:
        """Return whether `generator` is still being trained on the centre of the data alone."""
        return self.baseline is not None and bool(self.find_growth(generator, EXPAND_SERIES))

    def create_candidate(self, generator: Generator, min_round_count: int = 1) -> Candidate:
        """Plan a warmup. A series that starts as a constant is extended outward from the centre."""
        coordinates = generator.circuit.to_coordinates(generator.params, is_local=False)[0]
        series, count = coordinates[generator.noise_map.category_count :], 1
        if series.size and abs(series).max() < 0.01:
            count = math.ceil(self.radius / self.config.radians_per_continuation)
            count = min(max(count, 1), self.config.max_continuation_count)
        indices = range(1, max(count, min_round_count) + 1)
        return Candidate(generator, tuple(min(1.0, index / count) for index in indices))

    def count_remaining_steps(self, step_count: int) -> float:
        return math.inf if self.step_limit is None else self.step_limit - step_count


def select_next_action(state: TrainingState, schedule: Schedule) -> Action | Terminate:
    """Return what to do next: warm up, train a stage, grow the circuit, or terminate."""
    if state.stop is not None:
        return Terminate(state.stop)
    if state.candidates:
        return _select_warmup_action(state, schedule)
    if state.stage_stop is not None:
        return _select_growth_action(state, state.stage_stop, schedule)
    stop = _find_stage_stop(state, schedule)
    if stop is not None:
        return EndStage(stop)
    goal = -math.inf
    if schedule.target_error is not None and not schedule.is_central(state.generator):
        goal = schedule.config.target_margin**2 * schedule.target_error
    return RunRound(_count_stage_steps(state, schedule), goal)


def record_stage(
    state: TrainingState, schedule: Schedule, stop: Stop, loss: float, is_far_from_data: bool
) -> TrainingState:
    """Accept the current generator if its validation `loss` justifies its size, or reject it."""
    generator, config = state.generator, schedule.config
    state = dataclasses.replace(state, stage_stop=stop)
    improvement, reducible_loss = state.accepted_loss - loss, abs(loss)
    if schedule.baseline is None and state.losses:
        reducible_loss = min(
            reducible_loss, config.custom_loss_resolution * abs(state.losses[0] - loss)
        )
    is_slow = improvement < reducible_loss and generator.layers > 2
    state = dataclasses.replace(state, needs_restart=is_slow and is_far_from_data)
    if (
        schedule.circuit.layers is None
        and improvement < config.min_growth_improvement * reducible_loss + config.loss_floor
        and not schedule.meets_goal(loss, config.goal_gain)
        and state.stages
    ):
        rejected = (*state.rejected_growth_names, state.growth_name)
        return dataclasses.replace(state, rejected_growth_names=rejected)
    return dataclasses.replace(
        state.add_stage(generator), accepted_loss=loss, rejected_growth_names=()
    )


def _select_warmup_action(state: TrainingState, schedule: Schedule) -> TrainCandidate | EndWarmup:
    """Train each candidate for its planned rounds, then the best ones until one fits the data.

    Where a circuit can barely represent the data, early losses do not predict the final ones.
    """
    candidates, config = state.candidates, schedule.config
    round_count = sum(len(candidate.fractions) for candidate in candidates)
    step_limit = config.warmup_step_fraction * schedule.count_remaining_steps(0) / round_count
    step_limit = min(step_limit, schedule.count_remaining_steps(len(state.losses)))
    if step_limit < 1:
        return EndWarmup(0)
    for index, candidate in enumerate(candidates):
        if len(candidate.losses) < len(candidate.fractions):
            return TrainCandidate(index, candidate.fractions[len(candidate.losses)], step_limit)
    ranking = sorted(range(len(candidates)), key=lambda index: candidates[index].losses[-1])
    improving = [index for index in ranking if _is_improving(candidates[index], config)]
    if (
        len(candidates) > 1
        and improving
        and schedule.step_limit is None
        and state.work < config.warmup_work_fraction * schedule.work_budget
        and not schedule.reaches_gain(candidates[ranking[0]].losses[-1], config.warmup_gain)
    ):
        return TrainCandidate(improving[0], 1.0, math.inf)
    return EndWarmup(ranking[0])


def _is_improving(candidate: Candidate, config: TrainingConfig) -> bool:
    return not _has_stalled(candidate.losses, config.slow_stall_improvement * candidate.losses[-1])


def _has_stalled(losses: Sequence[float], min_improvement: float) -> bool:
    """Return whether the last two rounds lowered the loss by at most `min_improvement`."""
    return len(losses) > 2 and losses[-3] - losses[-1] <= min_improvement


def _find_stage_stop(state: TrainingState, schedule: Schedule) -> Stop | None:
    """Return why the current stage must end, or `None` if it continues."""
    losses, config, generator = state.round_losses, schedule.config, state.generator
    if _count_stage_steps(state, schedule) <= 0:
        return Stop.OUT_OF_STEPS
    if not losses or not (schedule.is_monotonic or schedule.target_error):
        return None
    # With both the depth and the steps given, the user asks for the best fit within them.
    is_exhaustive = schedule.step_limit is not None and schedule.circuit.layers is not None
    if schedule.meets_goal(
        _estimate_full_data_loss(state, losses[-1], schedule),
        math.inf if is_exhaustive else config.goal_gain,
    ):
        return Stop.CONVERGED
    if schedule.is_monotonic and _has_stage_stalled(state, schedule, is_exhaustive):
        return Stop.STALLED
    is_over_budget = state.work + state.last_round_work > _get_work_budget(generator, schedule)
    return Stop.OUT_OF_BUDGET if is_over_budget and len(losses) > 2 else None


def _has_stage_stalled(state: TrainingState, schedule: Schedule, is_exhaustive: bool) -> bool:
    """Return whether progress is too slow. The threshold is lower where the circuit cannot grow."""
    losses, config, generator = state.round_losses, schedule.config, state.generator
    reducible_loss, is_central = abs(losses[-1]), schedule.is_central(generator)
    floor = config.loss_floor / 100
    if schedule.baseline is None:
        reducible_loss = min(reducible_loss, (losses[1] - losses[-1]) / 10)
        if schedule.circuit.layers is None and state.losses:
            floor += config.custom_stall_resolution * abs(state.losses[0] - losses[-1])

    def has_stalled_at(fraction: float) -> bool:
        return _has_stalled(losses, fraction * reducible_loss + floor)

    is_final = generator.layers == schedule.circuit.layers
    if is_exhaustive and is_final:
        return has_stalled_at(config.exhaustive_stall_improvement)
    is_cheap = is_central or schedule.baseline is None
    if not has_stalled_at(config.slow_stall_improvement if is_cheap else config.stall_improvement):
        return False
    if schedule.target_error is None and schedule.reaches_gain(losses[-1], config.good_fit_gain):
        return True
    if schedule.circuit.layers is None:
        is_final = not _can_grow(state, schedule)
    if is_central or schedule.target_error is not None:
        return not is_final or has_stalled_at(config.capped_stall_improvement)
    return not is_final or has_stalled_at(config.slow_stall_improvement)


def _estimate_full_data_loss(state: TrainingState, loss: float, schedule: Schedule) -> float:
    """Return the loss to expect on all data, which is above that on its centre."""
    return loss * (
        schedule.config.central_loss_ratio if schedule.is_central(state.generator) else 1
    )


def _get_work_budget(generator: Generator, schedule: Schedule) -> float:
    fraction = schedule.config.central_work_fraction if schedule.is_central(generator) else 1
    return fraction * schedule.work_budget


def _count_stage_steps(state: TrainingState, schedule: Schedule) -> float:
    """Return the steps left to the current stage, after reserving some for later stages."""
    available = schedule.count_remaining_steps(state.stage_start_step)
    if math.isinf(available):
        return available
    depth, final_depth, config = state.generator.layers, schedule.circuit.layers, schedule.config
    fraction = 1.0
    if final_depth is not None:
        fraction = depth / sum(range(depth, final_depth + 1))
    elif available >= 4 * config.min_round_length and _can_grow(state, schedule):
        fraction = config.stage_step_fraction
    if schedule.is_central(state.generator):
        fraction *= config.central_work_fraction
    return math.ceil(fraction * available) - (len(state.losses) - state.stage_start_step)


def _select_growth_action(
    state: TrainingState, stop: Stop, schedule: Schedule
) -> GrowCircuit | UndoRestart | Terminate:
    """After a stage that ended for the reason `stop`, begin the next one or terminate."""
    best, final_depth = state.stages[-1], schedule.circuit.layers
    if final_depth is None:
        growth = _select_automatic_growth(state, stop, schedule)
    else:
        growth = (best.layers < final_depth and schedule.find_growth(best, ADD_LAYER)) or stop
    if isinstance(growth, Stop) and schedule.is_central(best):
        growth = schedule.find_growth(best, EXPAND_SERIES) or growth
    if isinstance(growth, Stop):
        return UndoRestart() if state.former_loss < state.accepted_loss else Terminate(growth)
    return GrowCircuit(growth, state.stages[0] if growth.is_restart else best)


def _select_automatic_growth(
    state: TrainingState, stop: Stop, schedule: Schedule
) -> GrowthAction | Stop:
    """Return the first growth action that the limits allow, or the reason why there is none."""
    best, config = state.stages[-1], schedule.config
    if schedule.meets_goal(
        _estimate_full_data_loss(state, state.accepted_loss, schedule), config.sufficient_gain
    ):
        return Stop.CONVERGED
    if schedule.count_remaining_steps(len(state.losses)) <= 0:
        return Stop.OUT_OF_STEPS
    if stop is Stop.OUT_OF_BUDGET:
        return stop
    return _find_growth_within_limits(state, best, schedule)


def _can_grow(state: TrainingState, schedule: Schedule) -> bool:
    return not isinstance(_find_growth_within_limits(state, state.generator, schedule), Stop)


def _find_growth_within_limits(
    state: TrainingState, best: Generator, schedule: Schedule
) -> GrowthAction | Stop:
    is_capped = best.qubits > 1 and not schedule.find_growth(best, ADD_LAYER)
    reasons = []
    for action in _list_growth(state, best, schedule):
        origin = state.stages[0] if action.is_restart else best
        circuit, params = action.apply(origin, 0.0, np.random.RandomState(0))
        reason = _find_exceeded_limit(state, best, origin.with_params(params, circuit), schedule)
        if reason is None:
            return action
        if not action.is_restart:
            reasons.append(reason)
    return next(iter(reasons), Stop.MAX_LAYERS if is_capped else Stop.STALLED)


def _find_exceeded_limit(
    state: TrainingState, best: Generator, grown: Generator, schedule: Schedule
) -> Stop | None:
    """Return the limit that training `grown` would exceed, if any."""
    if schedule.requirements.find_exceeded_limit(grown):
        return Stop.CNOT_LIMIT
    current, larger = schedule.estimate(best, best.layers), schedule.estimate(grown, grown.layers)
    if not larger.fits:
        return Stop.OUT_OF_MEMORY
    # A stage needs three rounds to show whether it has stalled.
    work = state.work + 3 * state.last_round_work * larger.work / current.work
    return Stop.OUT_OF_BUDGET if work > _get_work_budget(grown, schedule) else None


def _list_growth(
    state: TrainingState, generator: Generator, schedule: Schedule
) -> list[GrowthAction]:
    """List the circuit's growth actions that apply now and have not been rejected."""
    can_restart = state.needs_restart and not state.former_stages
    return [
        action
        for action in schedule.circuit.list_growth_actions(generator, schedule.requirements)
        if action.name not in (*state.rejected_growth_names, EXPAND_SERIES)
        and (can_restart or not action.is_restart)
    ]
