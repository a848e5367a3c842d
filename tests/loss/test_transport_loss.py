"""The training loss and its gradient, against a plain simulator and finite differences."""

import numpy as np
import pytest
import reference as ref

import tnreupload as tnr
from tnreupload.contraction import batching


def build_generator(kind, qubits, layers, scale):
    """Return a generator, and a function from parameters and noise to its reference gates."""
    rng = np.random.RandomState(0)
    if kind in ("real", "complex"):
        params = scale * rng.randn(3, layers, qubits - 1, 6 if kind == "real" else 15)
        return tnr.Generator(tnr.Staircase(), params), ref.list_staircase_gates
    theta = scale * rng.randn(layers, qubits, 3)
    generator = tnr.Generator(tnr.Reuploading(layers, kind), theta, tnr.Uniform(-0.05, 0.05))
    return generator, lambda params, x: ref.list_reuploading_gates(params, x, kind)


def check_loss_and_gradient(generator, gates, data, xs, plan, kind="log"):
    vectors = data.to_dense()

    def compute_costs(params):
        states = np.array(
            [ref.simulate_statevector(gates(params, x), generator.qubits) for x in xs]
        )
        magnitudes = np.abs(states @ vectors.conj().T)
        return -np.log(magnitudes) if kind == "log" else 1 - magnitudes

    loss = tnr.TransportLoss(generator, data, xs, cost=kind)
    value, gradient = loss.value_and_grad(plan)
    exact = compute_costs(generator.params)
    assert value == pytest.approx(np.vdot(plan, exact), abs=1e-9)
    assert loss.costs() == pytest.approx(exact, abs=1e-7)
    step = 1e-7 * np.random.RandomState(1).randn(*gradient.shape)
    change = (
        np.vdot(
            plan, compute_costs(generator.params + step) - compute_costs(generator.params - step)
        )
        / 2
    )
    assert np.vdot(gradient, step) == pytest.approx(change, rel=1e-6)
    return loss._evaluator


@pytest.mark.parametrize(
    ("kind", "qubits", "layers", "dense"),
    [("real", 5, 2, True), ("ring", 4, 5, True), ("chain", 13, 2, False), ("ring", 13, 1, False)],
)
def test_loss_matches_simulator_for_unrelated_complex_states(kind, qubits, layers, dense):
    generator, gates = build_generator(kind, qubits, layers, 1.0)
    data = tnr.Ensemble.from_mps([ref.draw_random_mps(qubits, 3, seed) for seed in range(4)])
    plan = np.random.RandomState(2).rand(3, 4)
    evaluator = check_loss_and_gradient(generator, gates, data, generator.noise.quantiles(3), plan)
    assert evaluator.contraction_cost.is_dense == dense


@pytest.mark.parametrize("plan", [np.random.RandomState(2).rand(5, 7), np.eye(5, 7, 1)])
def test_tiled_loss_matches_simulator_for_dense_and_sparse_plans(plan, monkeypatch):
    monkeypatch.setattr(batching, "compute_tile_capacity", lambda *_: 2)
    monkeypatch.setattr("tnreupload.loss.cost_evaluator._MIN_THREAD_WORK", 0)
    generator, gates = build_generator("real", 12, 2, 1.0)
    data = tnr.Ensemble.from_mps([ref.draw_random_mps(12, 3, seed, real=True) for seed in range(7)])
    assert check_loss_and_gradient(
        generator, gates, data, generator.noise.quantiles(5), plan
    ).is_separate


@pytest.mark.parametrize(("kind", "cost"), [("real", "log"), ("complex", "linear")])
def test_loss_matches_simulator_with_low_rank_on_both_sides(kind, cost, monkeypatch):
    monkeypatch.setattr("tnreupload.loss.cost_evaluator.STEP_OVERHEAD_WORK", 0)
    generator, gates = build_generator(kind, 12, 2, 0.03)
    data = tnr.datasets.tfim(12, np.linspace(0.3, 0.4, 20), longitudinal=0.5)
    plan = np.random.RandomState(2).rand(40, 20) / 400
    evaluator = check_loss_and_gradient(
        generator, gates, data, generator.noise.quantiles(40), plan, cost
    )
    assert evaluator.grid is not None
    assert not evaluator.is_separate and not evaluator.contraction_cost.is_dense


def test_orthogonal_states_leave_a_finite_gradient():
    generator = tnr.Generator(tnr.Staircase(), np.zeros((3, 2, 4, 6)))
    data = tnr.Ensemble.from_dense(np.eye(32)[[0, 31]])
    value, gradient = tnr.TransportLoss(generator, data, [0.0]).value_and_grad([[0.5, 0.5]])
    assert value > 100
    assert np.isfinite(gradient).all()
