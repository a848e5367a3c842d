"""The training loop, which applies the actions that the schedule selects."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from .. import _checks
from ..circuits.base import EXPAND_SERIES
from ..generator import Generator
from ..loss.execution import STEP_OVERHEAD_WORK
from . import schedule as actions
from .objective import LocalProblem, Objective, ProblemRequest
from .optimizers import Optimizer
from .results import Callback, Step, Stop
from .schedule import Action, Schedule, record_stage, select_next_action
from .state import TrainingState

_DRAW_STREAM, _GROWTH_STREAM = 1, 2


@dataclasses.dataclass(frozen=True)
class Trainer:
    """The parts of a fit that stay constant.

    Attributes:
        objective: Builds the loss of each round.
        optimizer: Takes the steps.
        schedule: Selects the actions.
        seed: With the round count, it determines all random numbers.
        has_fresh_draws: Whether the noise is drawn at random, and not taken at quantiles.
        callbacks: Receive each step.
        save_state: Receives each state from which the fit can be resumed.
    """

    objective: Objective
    optimizer: Optimizer
    schedule: Schedule
    seed: int | None
    has_fresh_draws: bool
    callbacks: Sequence[Callback] = ()
    save_state: Callable[[TrainingState], None] = lambda state: None


def run_training_loop(state: TrainingState, trainer: Trainer) -> tuple[TrainingState, Stop]:
    """Train until the schedule terminates. The result is the last of the state's `stages`."""
    try:
        while not isinstance(
            action := select_next_action(state, trainer.schedule), actions.Terminate
        ):
            state = apply_action(state, action, trainer)
            if state.stop is None:
                trainer.save_state(state)
    except KeyboardInterrupt:
        state = replace(state, stop=Stop.INTERRUPTED)
    if state.stop is None:
        assert isinstance(action, actions.Terminate)
        return state, action.stop
    if state.stop is Stop.INTERRUPTED and not state.losses:
        raise KeyboardInterrupt
    stop = state.stop
    kept = state.generator if stop is Stop.CALLBACK else state.best_generator
    if trainer.schedule.is_central(state.generator):  # those stages have not seen all the data
        state, kept = replace(state, stages=state.former_stages), state.best_generator
    return state.add_stage(kept), stop


def apply_action(state: TrainingState, action: Action, trainer: Trainer) -> TrainingState:
    match action:
        case actions.TrainCandidate():
            return _train_candidate(state, action, trainer)
        case actions.EndWarmup(index):
            return _begin_stage(replace(state, candidates=()), state.candidates[index].generator)
        case actions.RunRound():
            return _run_round(state, trainer, action, _select_fraction(state, trainer))
        case actions.EndStage(stop):
            return _end_stage(state, stop, trainer)
        case actions.GrowCircuit():
            return _grow_circuit(state, action, trainer)
        case actions.UndoRestart():
            state = replace(state, stages=state.former_stages, accepted_loss=state.former_loss)
            return replace(state, former_loss=math.inf, rejected_growth_names=())


def _select_fraction(state: TrainingState, trainer: Trainer) -> float | None:
    """Return the fraction of the data's extent to fit, or `None` to solve a transport plan."""
    return 0.0 if trainer.schedule.is_central(state.generator) else None


def _begin_stage(state: TrainingState, generator: Generator) -> TrainingState:
    return replace(
        state,
        generator=generator,
        round_losses=(),
        stage_start_step=len(state.losses),
        stage_stop=None,
        optimizer_state=(),
    )


def _train_candidate(
    state: TrainingState, action: actions.TrainCandidate, trainer: Trainer
) -> TrainingState:
    candidates = list(state.candidates)
    candidate = candidates[action.index]
    if not np.array_equal(candidate.generator.params, state.generator.params):
        state = _begin_stage(state, candidate.generator)
    state = _run_round(state, trainer, actions.RunRound(action.step_limit), action.fraction)
    losses = (*candidate.losses, state.round_losses[-1])
    candidates[action.index] = replace(candidate, generator=state.generator, losses=losses)
    return replace(state, candidates=tuple(candidates))


def _end_stage(state: TrainingState, stop: Stop, trainer: Trainer) -> TrainingState:
    fraction = _select_fraction(state, trainer)
    request = ProblemRequest(trainer.optimizer.uses_local_chart, None, fraction, fraction is None)
    objective_state, problem = trainer.objective.build_problem(
        state.objective_state, state.generator, request
    )
    if not math.isfinite(loss := problem.initial.loss):
        return replace(state, stop=Stop.NOT_FINITE)
    state = replace(state, objective_state=objective_state, damping=problem.damping)
    return record_stage(state, trainer.schedule, stop, loss, problem.is_far_from_data)


def _grow_circuit(
    state: TrainingState, action: actions.GrowCircuit, trainer: Trainer
) -> TrainingState:
    will_train = trainer.schedule.count_remaining_steps(len(state.losses)) > 0
    std = min(state.damping / 4, trainer.schedule.config.max_growth_std) if will_train else 0.0
    rng = _checks.create_rng(trainer.seed, _GROWTH_STREAM, state.round_count)
    circuit, params = action.growth.apply(action.origin, std, rng)
    generator = action.origin.with_params(params, circuit)
    state = replace(_begin_stage(state, generator), growth_name=action.growth.name)
    if action.growth.is_restart:
        state = replace(state, former_stages=state.stages, former_loss=state.accepted_loss)
    elif action.growth.name == EXPAND_SERIES:
        state = replace(state, candidates=(trainer.schedule.create_candidate(generator),))
    else:
        return state
    # The losses of the stages so far do not compare with those to come.
    return replace(
        state, stages=(), accepted_loss=math.inf, needs_restart=False, rejected_growth_names=()
    )


def _run_round(
    state: TrainingState, trainer: Trainer, action: actions.RunRound, fraction: float | None
) -> TrainingState:
    """Build the round's problem and step on it. `fraction` selects the warmup's fixed plan."""
    rng = None
    if trainer.has_fresh_draws and fraction is None:
        rng = _checks.create_rng(trainer.seed, _DRAW_STREAM, state.round_count)
    request = ProblemRequest(trainer.optimizer.uses_local_chart, rng, fraction)
    objective_state, problem = trainer.objective.build_problem(
        state.objective_state, state.generator, request
    )
    state = replace(
        state,
        objective_state=objective_state,
        round_count=state.round_count + 1,
        round_losses=state.round_losses or (problem.initial.loss,),
    )
    if not (math.isfinite(problem.initial.loss) and np.isfinite(problem.initial.gradient).all()):
        return replace(state, stop=Stop.NOT_FINITE)
    problem = replace(problem, step_work=problem.step_work + STEP_OVERHEAD_WORK)
    result = _take_steps(state, trainer, problem, action)
    if fraction is None or fraction == 1:
        return result
    # A loss on part of the data does not compare with others.
    best = result.generator if math.isinf(state.best_loss) else state.best_generator
    return replace(result, best_generator=best, best_loss=state.best_loss)


def _take_steps(
    state: TrainingState, trainer: Trainer, problem: LocalProblem, action: actions.RunRound
) -> TrainingState:
    """Step until the round ends, the optimiser fails, or a callback or Ctrl-C stops the fit."""
    optimizer, iterate, depth = trainer.optimizer, problem.initial, state.generator.layers
    optimizer_state, budget = optimizer.init(problem, state.optimizer_state)
    steps: list[Step] = []
    stop = None
    try:
        while stop is None and len(steps) < int(min(budget.step_count, action.step_limit)):
            if (result := optimizer.step(problem, iterate, optimizer_state)) is None:
                break
            if not math.isfinite(result[0].loss):
                stop = Stop.NOT_FINITE
                break
            iterate, optimizer_state = result
            build = functools.partial(problem.build_generator, iterate.coordinates)
            steps.append(Step(len(state.losses) + len(steps) + 1, iterate.loss, depth, build))
            # Every callback receives the step, even after an earlier one has asked to stop.
            requests = [callback(steps[-1]) for callback in trainer.callbacks]
            stop = Stop.CALLBACK if any(requests) else None
            if iterate.loss <= action.goal:
                break
    except KeyboardInterrupt:
        stop = Stop.INTERRUPTED
    work = budget.setup_work + max(len(steps), 1) * (problem.step_work + budget.step_work)
    return replace(
        _record_steps(state, steps),
        stop=stop,
        round_losses=(*state.round_losses, iterate.loss),
        optimizer_state=optimizer.export_state(optimizer_state),
        work=state.work + work,
        last_round_work=work,
    )


def _record_steps(state: TrainingState, steps: list[Step]) -> TrainingState:
    if not steps:
        return state
    if (best := min(steps, key=lambda step: step.loss)).loss <= state.best_loss:
        state = replace(state, best_generator=best.generator, best_loss=best.loss)
    return replace(
        state,
        generator=steps[-1].generator,
        losses=(*state.losses, *(step.loss for step in steps)),
        depths=(*state.depths, *(step.layers for step in steps)),
    )
