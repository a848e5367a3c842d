"""The options of `fit`, its stop reasons, and the contexts from which it may be called."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import optax
import pytest
from scipy.optimize import linear_sum_assignment

import tnreupload as tnr
from tnreupload.training import transport_objective

pytestmark = pytest.mark.filterwarnings("ignore:The fit is no better")

DATA = tnr.datasets.tfim(3, tnr.Uniform(0.5, 1.5).quantiles(64))
TWO_LAYERS = tnr.Staircase(2, degree=4)


def run_fit(**options):
    return tnr.fit(DATA, **{"circuit": TWO_LAYERS, "steps": 120} | options)


def interrupt_at(step_count):
    def raise_interrupt(step):
        if step.step == step_count:
            raise KeyboardInterrupt

    return raise_interrupt


@pytest.mark.parametrize(
    "options",
    [
        {"cost": "linear"},
        {"draws": "fresh"},
        {"start": "random", "steps": 300},
        {"optimizer": optax.adam(0.02), "steps": 300},
        {"optimizer": optax.lbfgs()},
        {"optimizer": optax.noisy_sgd(0.25, eta=1e-8, key=0), "steps": 2500},
    ],
    ids=lambda options: next(iter(options)),
)
def test_each_option_trains_and_changes_the_losses(options):
    result, step_count = run_fit(**options), options.get("steps", 120)
    assert len(result.losses) <= step_count
    assert result.generator.layers == 2
    assert result.wasserstein < result.constant_baseline / 3
    assert not np.array_equal(result.losses, run_fit(steps=step_count).losses)


@pytest.mark.parametrize(
    ("options", "is_expected"),
    [
        ({"transport": "exact"}, lambda weights: set(weights) == {None}),
        ({"regularization": 1e-8}, lambda weights: set(weights) == {1e-8}),
        ({}, lambda weights: weights[0] > 0 and weights[-1] is None),
    ],
)
def test_plan_options_reach_the_solver(options, is_expected, monkeypatch):
    weights = []

    def record_plan(costs, regularization):
        weights.append(regularization)
        return tnr.transport_plan(costs, regularization=regularization)

    monkeypatch.setattr(transport_objective, "transport_plan", record_plan)
    result = run_fit(**options)
    assert is_expected(weights)
    assert result.wasserstein < result.constant_baseline / 3


@pytest.mark.parametrize(("cost", "function"), [("log", np.log), ("linear", lambda x: x - 1)])
def test_loss_is_the_selected_cost_under_the_optimal_plan(cost, function):
    start = tnr.Generator(TWO_LAYERS, np.random.RandomState(0).normal(size=(5, 2, 2, 6)))
    options = {"optimizer": optax.sgd(0.0), "transport": "exact"}
    result = run_fit(start=start, cost=cost, steps=1, **options)
    vectors = start.states(start.noise.quantiles(64)).to_dense()
    costs = -function(np.abs(vectors @ DATA.to_dense().T))
    assert result.losses[0] == pytest.approx(costs[linear_sum_assignment(costs)].mean())


@pytest.mark.parametrize("steps", [0, 1, 7])
def test_steps_count_over_all_depths(steps):
    result = run_fit(steps=steps)
    assert len(result.losses) == steps
    assert result.generator.layers == 2


def test_generator_can_be_trained_further():
    first = run_fit(steps=10)
    second = tnr.fit(DATA, start=first.generator, steps=60, circuit=TWO_LAYERS)
    assert second.losses[0] < 2 * first.losses[-1]
    assert second.wasserstein < first.wasserstein / 2


def test_callback_ends_the_run():
    result = run_fit(callbacks=[lambda step: step.step == 33])
    assert (result.stop, len(result.losses)) == (tnr.Stop.CALLBACK, 33)


def test_interrupt_keeps_the_best_model():
    result = run_fit(callbacks=[interrupt_at(90)])
    assert result.stop is tnr.Stop.INTERRUPTED
    states = result.generator.states(result.generator.noise.quantiles(64))
    assert tnr.wasserstein(states, DATA) <= 1.01 * result.losses.min() + 1e-14


def test_diverging_optimizer_keeps_a_finite_model():
    result = run_fit(optimizer=optax.sgd(np.inf))
    assert result.stop is tnr.Stop.NOT_FINITE
    assert np.isfinite(result.generator.params).all()


@pytest.mark.parametrize("options", [{}, {"optimizer": optax.adam(0.02)}])
def test_fit_trains_with_jit_disabled(options):
    with jax.disable_jit():
        actual = run_fit(steps=8, **options).losses
    assert actual == pytest.approx(run_fit(steps=8, **options).losses, rel=1e-3)


@pytest.mark.parametrize("flag", [False, True])
def test_fit_in_threads_ignores_and_keeps_the_64_bit_flag(flag):
    def fit_under_flag():
        with jax.enable_x64(flag):
            return run_fit().generator.params, jax.numpy.zeros(1).dtype.itemsize

    with ThreadPoolExecutor(2) as pool:
        futures = [pool.submit(fit_under_flag) for _ in range(2)]
    for params, itemsize in (future.result() for future in futures):
        assert np.array_equal(params, run_fit().generator.params)
        assert itemsize == (8 if flag else 4)
    assert not jax.config.jax_enable_x64


def send_losses(queue):
    queue.put(run_fit(circuit=tnr.Staircase(1), steps=5).losses)


def test_fit_runs_in_daemon_process():
    context = multiprocessing.get_context("spawn")
    queue = context.Queue()
    process = context.Process(target=send_losses, args=(queue,), daemon=True)
    process.start()
    assert queue.get(timeout=200) == pytest.approx(
        run_fit(circuit=tnr.Staircase(1), steps=5).losses
    )
    process.join()


def test_zero_noise_gives_the_best_constant_state():
    result = run_fit(noise=tnr.Uniform(0, 0), steps=60)
    assert result.wasserstein == pytest.approx(result.constant_baseline, rel=0.05)
    assert np.ptp(result.generator.sample(3).expectation("X")) == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"steps": -1}, "`steps` .* got -1"),
        ({"cost": "lineer"}, "linear"),
        ({"optimizer": "adam"}, "optax.adam"),
        ({"transport": "exact", "regularization": 0.1}, "for Sinkhorn"),
        ({"condition": "feild"}, "field"),
        ({"callbacks": print}, "list of functions"),
        ({"checkpoint": "fit.h5"}, "Checkpoint"),
        ({"circuit": "staircase"}, r"Staircase\(\)"),
        ({"noise": {"a": tnr.Uniform(0, 1)}}, "categories"),
        ({"circuit": tnr.Reuploading(2), "noise": tnr.Uniform(0, 1, dims=2)}, "one number"),
    ],
)
def test_invalid_options_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        run_fit(**options)


def test_overlapping_intervals_are_rejected():
    noise = {"a": tnr.Uniform(0, 1), "b": tnr.Uniform(0.5, 2)}
    with pytest.raises(ValueError, match="overlap"):
        tnr.fit({"a": DATA, "b": DATA}, noise=noise)


def test_oversized_job_is_rejected_with_a_depth_that_fits():
    with pytest.raises(tnr.LimitError, match=r"Use layers=\d+ or less"):
        tnr.fit(tnr.datasets.tfim(40, [2.0]), circuit=tnr.Staircase(30))
    small, large = (tnr.estimate(qubits, tnr.Staircase(3)) for qubits in (100, 1000))
    assert large.work / small.work == pytest.approx(10, rel=0.05)


def test_fit_reports_that_the_next_layer_exceeds_memory(monkeypatch):
    data = tnr.datasets.tfim(5, np.linspace(1, 1.5, 64))
    monkeypatch.setattr("tnreupload._memory.get_available_memory", lambda: 1000)
    result = tnr.fit(data)
    assert (result.stop, result.generator.layers) == (tnr.Stop.OUT_OF_MEMORY, 1)
