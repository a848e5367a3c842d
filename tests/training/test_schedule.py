"""The schedule's decisions, without any training."""

import dataclasses

import numpy as np
import pytest

import tnreupload as tnr
from tnreupload.circuits.base import Requirements
from tnreupload.training import schedule as actions
from tnreupload.training.config import DEFAULT_CONFIG
from tnreupload.training.state import Candidate, TrainingState


def build_generator(layer_count):
    return tnr.Generator(tnr.Staircase(), np.zeros((1, layer_count, 3, 6)))


def build_requirements(**limits):
    return Requirements(4, build_generator(1).noise_map, is_real=True, **limits)


def build_schedule(**changes):
    requirements = build_requirements()
    schedule = actions.Schedule(tnr.Staircase(), requirements, None, 1.0, True, DEFAULT_CONFIG)
    return dataclasses.replace(schedule, **changes)


def build_finished_state(layer_count=3, **changes):
    stages = tuple(map(build_generator, range(1, layer_count + 1)))
    values = {"stages": stages, "accepted_loss": 0.01, "stage_stop": tnr.Stop.STALLED}
    return TrainingState(stages[-1], stages[-1], **values | changes)


def estimate_without_memory(generator, layer_count):
    return tnr.Estimate(4, layer_count, "dense", 1e15, 1, deepest=3)


@pytest.mark.parametrize(
    ("state", "schedule", "expected"),
    [
        ({"accepted_loss": 1e-5}, {}, tnr.Stop.CONVERGED),
        ({"rejected_growth_names": ("add_layer",)}, {}, tnr.Stop.STALLED),
        ({"losses": (1.0,) * 5}, {"step_limit": 5}, tnr.Stop.OUT_OF_STEPS),
        ({"work": 1e12, "last_round_work": 1e12}, {}, tnr.Stop.OUT_OF_BUDGET),
        ({}, {"estimate": estimate_without_memory}, tnr.Stop.OUT_OF_MEMORY),
        ({}, {"requirements": build_requirements(max_cnot_count=20)}, tnr.Stop.CNOT_LIMIT),
        ({"accepted_loss": 0.01}, {"target_error": 0.02}, tnr.Stop.CONVERGED),
        ({"layer_count": 8}, {}, tnr.Stop.MAX_LAYERS),
    ],
)
def test_each_stop_reason_has_one_cause(state, schedule, expected):
    action = actions.select_next_action(build_finished_state(**state), build_schedule(**schedule))
    assert action == actions.Terminate(expected)


@pytest.mark.parametrize(
    ("needs_restart", "expected"), [(False, ("add_layer", 3)), (True, ("restart", 1))]
)
def test_growth_restarts_only_after_layers_have_stalled(needs_restart, expected):
    state = build_finished_state(needs_restart=needs_restart)
    action = actions.select_next_action(state, build_schedule())
    assert (action.growth.name, action.origin.layers) == expected


@pytest.mark.parametrize(
    ("round_losses", "expected"),
    [
        ((0.5, 0.4, 0.3), actions.RunRound(np.inf)),
        ((0.5, 0.3, 0.299, 0.298), actions.EndStage(tnr.Stop.STALLED)),
        ((0.5, 1e-5), actions.EndStage(tnr.Stop.CONVERGED)),
    ],
)
def test_stage_ends_at_goal_or_when_stalled(round_losses, expected):
    state = build_finished_state(stage_stop=None, round_losses=round_losses)
    assert actions.select_next_action(state, build_schedule()) == expected


@pytest.mark.parametrize(("loss", "expected_depth"), [(0.005, 4), (0.0095, 3)])
def test_layer_is_kept_only_if_it_lowers_the_loss_enough(loss, expected_depth):
    state = dataclasses.replace(build_finished_state(), generator=build_generator(4))
    state = actions.record_stage(state, build_schedule(), tnr.Stop.STALLED, loss, False)
    assert state.stages[-1].layers == expected_depth


@pytest.mark.parametrize(
    ("second_losses", "expected"),
    [
        ((), actions.TrainCandidate(1, 1.0, np.inf)),
        ((0.9, 0.8, 0.7), actions.TrainCandidate(1, 1.0, np.inf)),
        ((0.7, 0.7, 0.7), actions.EndWarmup(0)),
        ((0.9, 0.5, 0.1), actions.EndWarmup(1)),
    ],
)
def test_warmup_tries_next_candidate_while_the_best_stalls(second_losses, expected):
    generator = build_generator(1)
    candidates = tuple(Candidate(generator, (1.0,), x) for x in [(0.6, 0.6, 0.6), second_losses])
    state = TrainingState(generator, generator, candidates=candidates)
    assert actions.select_next_action(state, build_schedule()) == expected


def test_restart_that_does_not_lower_the_loss_is_undone():
    former = {"former_stages": (build_generator(2),), "former_loss": 0.001}
    state = build_finished_state(rejected_growth_names=("add_layer",), **former)
    assert actions.select_next_action(state, build_schedule()) == actions.UndoRestart()


def test_last_stage_within_the_cnot_limit_gets_all_remaining_steps():
    state = build_finished_state(stage_stop=None)
    schedule = build_schedule(step_limit=500, requirements=build_requirements(max_cnot_count=18))
    assert actions.select_next_action(state, schedule) == actions.RunRound(500)
