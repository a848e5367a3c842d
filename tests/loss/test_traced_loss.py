"""`TransportLoss` as a JAX function, against a plain simulator."""

import jax
import numpy as np
import pytest
import reference as ref
from numpy.testing import assert_allclose

import tnreupload as tnr
from tnreupload.contraction import batching


def build_problem(qubits, data, draw_count, cost):
    """Return a loss made at zero parameters, distant parameters, and the exact cost function."""
    params = 0.1 * np.random.RandomState(0).randn(3, 2, qubits - 1, 6)
    generator = tnr.Generator(tnr.Staircase(), 0 * params)
    xs, vectors = generator.noise.quantiles(draw_count), data.to_dense()

    def compute_costs(params):
        gate_lists = (ref.list_staircase_gates(params, x) for x in xs)
        states = np.array([ref.simulate_statevector(gates, qubits) for gates in gate_lists])
        magnitudes = np.abs(states @ vectors.conj().T)
        return -np.log(magnitudes) if cost == "log" else 1 - magnitudes

    return tnr.TransportLoss(generator, data, xs, cost=cost), params, compute_costs


def draw_unrelated_states(qubits):
    return tnr.Ensemble.from_mps([ref.draw_random_mps(qubits, 3, s, real=True) for s in range(5)])


@pytest.mark.parametrize(("case", "cost"), [("tiles", "log"), ("shared basis", "linear")])
def test_derivatives_in_parameters_and_plan_match_a_simulator(case, cost, monkeypatch):
    monkeypatch.setattr("tnreupload.loss.cost_evaluator.STEP_OVERHEAD_WORK", 0)
    if case == "tiles":
        monkeypatch.setattr(batching, "compute_tile_capacity", lambda *_: 8)
        data, draw_count = draw_unrelated_states(12), 3
    else:
        data, draw_count = tnr.datasets.tfim(12, np.linspace(0.3, 0.4, 5), longitudinal=0.5), 16
    loss, params, compute_costs = build_problem(12, data, draw_count, cost)
    rng = np.random.RandomState(1)
    plan, step = rng.rand(draw_count, 5) / draw_count / 5, 1e-6 * rng.randn(*params.shape)
    with jax.enable_x64(True):
        value, (gradient, costs) = jax.jit(jax.value_and_grad(loss, (0, 1)))(params, plan)
    assert_allclose(costs, compute_costs(params), atol=1e-6)
    assert_allclose(value, np.vdot(plan, costs))
    change = np.vdot(plan, compute_costs(params + step) - compute_costs(params - step)) / 2
    assert_allclose(np.vdot(gradient, step), change, rtol=1e-4)


def test_second_derivative_under_a_sparse_plan_matches_a_simulator():
    loss, params, compute_costs = build_problem(12, draw_unrelated_states(12), 5, "log")
    plan, direction = np.eye(5)[::-1] / 5, np.random.RandomState(1).randn(*params.shape)
    with jax.enable_x64(True):
        actual = jax.jit(jax.hessian(lambda t: loss(params + t * direction, plan)))(0.0)
    values = [np.vdot(plan, compute_costs(params + t * direction)) for t in (-1e-5, 0, 1e-5)]
    assert_allclose(actual, np.diff(values, 2)[0] / 1e-10, rtol=1e-3)


def test_vmap_over_parameters_in_single_precision():
    loss, params, compute_costs = build_problem(3, draw_unrelated_states(3), 2, "linear")
    plan, batch = np.full((2, 5), 0.1), np.array([params, 2 * params])
    with jax.enable_x64(False):
        values = jax.vmap(loss, (0, None))(batch, plan)
        with pytest.raises(ValueError, match=r"`plan` must have shape \(2, 5\), got \(5, 2\)"):
            jax.jit(loss)(params, plan.T)
        with pytest.raises(TypeError, match=r"loss\(params, plan\)"):
            jax.jit(loss.value_and_grad)(plan)
    assert values.dtype == np.float32
    assert_allclose(values, [np.vdot(plan, compute_costs(row)) for row in batch], atol=1e-6)
