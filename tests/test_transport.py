import time
from fractions import Fraction
from itertools import permutations

import numpy as np
import pytest
import reference as ref
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import linear_sum_assignment, minimize
from scipy.special import softmax

import tnreupload as tnr

SEEDS = st.integers(0, 10**6)


def compute_costs(a, b):
    return 1 - np.abs(a.conj() @ b.T)


def solve_by_assignment(cost):
    """Solve transport as an assignment between copies of the states."""
    copies = np.kron(cost, np.ones(cost.shape[::-1]))
    return copies[linear_sum_assignment(copies)].mean()


def solve_entropic_dual(cost, regularization):
    """Maximise the entropic dual over the potentials of the columns."""

    def compute_plan(potential):
        return softmax((potential - cost) / regularization, axis=1) / len(cost)

    def evaluate_dual(potential):
        soft = regularization * np.logaddexp.reduce((potential - cost) / regularization, axis=1)
        return soft.mean() - potential.mean(), compute_plan(potential).sum(0) - 1 / len(potential)

    best = minimize(evaluate_dual, np.zeros(cost.shape[1]), jac=True, options={"gtol": 1e-12})
    return np.vdot(compute_plan(best.x), cost)


@given(SEEDS, st.integers(1, 7), st.integers(1, 7))
def test_distance_is_optimal_for_any_order_and_phase(seed, rows, columns):
    a, b = ref.draw_random_vectors(rows, 2, seed), ref.draw_random_vectors(columns, 2, seed + 1)
    shuffled = 1j * np.random.RandomState(seed).permutation(a)
    expected = pytest.approx(solve_by_assignment(compute_costs(a, b)), abs=1e-12)
    assert tnr.wasserstein(a, b) == expected
    assert tnr.wasserstein(b, shuffled) == expected
    assert 0 <= tnr.wasserstein(a, shuffled) < 1e-14


def test_identical_and_orthogonal_states():
    zeros, ones = [[1, 0]] * 3, [[0, 1]] * 2
    for regularization in None, 1e-3:
        assert tnr.wasserstein(zeros, zeros, regularization=regularization) == 0
        assert tnr.wasserstein(zeros, ones, regularization=regularization) == pytest.approx(1)


@pytest.mark.parametrize("regularization", [10, 0.1, 0.01, 0.003])
@pytest.mark.parametrize("shape", [(6, 6), (5, 8), (40, 40)])
def test_sinkhorn_equals_the_entropic_optimum(shape, regularization):
    a, b = ref.draw_random_vectors(shape[0], 2, 0), ref.draw_random_vectors(shape[1], 2, 1)
    actual = tnr.wasserstein(a, b, regularization=regularization)
    assert actual == pytest.approx(
        solve_entropic_dual(compute_costs(a, b), regularization), rel=1e-6
    )


@pytest.mark.parametrize("regularization", [1e-3, 1e-4, 1e-5, 1e-6, 1e-8])
@pytest.mark.parametrize("shape", [(30, 30), (20, 30)])
def test_small_regularisation_approaches_the_exact_distance(shape, regularization):
    a, b = ref.draw_random_vectors(shape[0], 1, 0), ref.draw_random_vectors(shape[1], 1, 1)
    excess = tnr.wasserstein(a, b, regularization=regularization) - solve_by_assignment(
        compute_costs(a, b)
    )
    assert -1e-12 <= excess <= regularization * np.log(30)


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_plans_do_not_depend_on_the_scale_of_the_costs(scale):
    cost = 10 + np.random.RandomState(0).rand(6, 9)
    assert np.vdot(tnr.transport_plan(scale * cost), cost) == pytest.approx(
        solve_by_assignment(cost)
    )
    for regularization in 0.1, 1e-8:
        plan = tnr.transport_plan(scale * cost, regularization=regularization * scale)
        assert_allclose(plan.sum(0), 1 / 9, rtol=1e-3)
        assert_allclose(plan.sum(1), 1 / 6, rtol=1e-3)
        assert abs(np.vdot(plan, cost) - solve_by_assignment(cost)) < 2 * regularization + 1e-3


@given(SEEDS, st.integers(1, 7), st.integers(1, 7))
def test_potentials_solve_the_dual_problem(seed, rows, columns):
    cost = 3 + 1e-3 * np.random.RandomState(seed).rand(rows, columns)
    f, g = tnr.transport_potentials(cost)
    assert np.all(f[:, None] + g <= cost + 1e-14)
    assert f.mean() + g.mean() == pytest.approx(solve_by_assignment(cost), abs=1e-13)


@pytest.mark.parametrize("limit", ["simplex.MAX_ITERATIONS", "sinkhorn.MAX_NEWTON_STEPS"])
def test_solver_raises_at_its_iteration_limit(limit, monkeypatch):
    monkeypatch.setattr(f"tnreupload.transport.{limit}", 2)
    with pytest.raises(tnr.ConvergenceError, match="solver"):
        tnr.wasserstein(
            ref.draw_random_vectors(30, 2, 0),
            ref.draw_random_vectors(30, 2, 1),
            regularization=0.01,
        )


@pytest.mark.parametrize("cost", [[[np.nan, 1]], [[np.inf]], [1, 2], [[]]])
def test_invalid_costs_are_rejected(cost):
    with pytest.raises(ValueError, match="`cost`"):
        tnr.transport_plan(cost)


def test_swap_test_has_the_statistics_of_the_circuit():
    a = ref.draw_random_vectors(1, 2, 0)
    b = a + ref.draw_random_vectors(1, 2, 1)
    probability = ref.compute_swap_test_probability(a[0], b[0] / np.linalg.norm(b))
    shots = 500
    zeros = (1 + tnr.swap_test(np.repeat(a, 4000, axis=0), b, shots, seed=0) ** 2) / 2
    variance = probability * (1 - probability) / shots
    assert zeros.mean() == pytest.approx(probability, abs=4 * np.sqrt(variance / 4000))
    assert zeros.var() == pytest.approx(variance, rel=0.1)


def test_distance_from_shots_converges_and_is_seeded():
    a, b = ref.draw_random_vectors(5, 1, 0), ref.draw_random_vectors(5, 1, 1)
    few, again, many = (tnr.wasserstein(a, b, shots=n, seed=0) for n in (100, 100, 10**8))
    exact = solve_by_assignment(compute_costs(a, b))
    assert few == again
    assert abs(many - exact) < 1e-4 < abs(few - exact)


@pytest.mark.parametrize("shape", [(30, 30), (6, 9)])
@pytest.mark.parametrize("outlier", [1e6, 1e12, 1e15, 1e100, np.finfo(float).max])
def test_one_large_cost_does_not_hide_the_others(shape, outlier):
    cost = np.random.RandomState(0).rand(*shape)
    cost[3, 4] = 1000
    expected, entropic_plan = (
        solve_by_assignment(cost),
        tnr.transport_plan(cost, regularization=0.1),
    )
    cost[3, 4] = outlier
    assert np.vdot(tnr.transport_plan(cost), cost) == pytest.approx(expected, rel=1e-13)
    f, g = tnr.transport_potentials(cost)
    assert np.all(f[:, None] + g - 1e-13 <= cost)
    assert f.mean() + g.mean() == pytest.approx(expected, abs=1e-13)
    actual = tnr.transport_plan(cost, regularization=0.1)
    assert_allclose(actual, entropic_plan, rtol=1e-2)
    assert actual[3, 4] == 0


def draw_costs(kind, rng, shape):
    cost = rng.rand(*shape)
    match kind:
        case "all decades":
            return 10.0 ** rng.uniform(-200, 200, shape)
        case "both signs":
            return rng.choice([-1, 1], shape) * 10.0 ** rng.uniform(-20, 20, shape)
        case "forbidden":
            return np.where(rng.rand(*shape) < 0.6, 1e30, cost)
        case "large row":
            cost[0] = 1e40
        case "negative outlier":
            cost[0, 0] = -1e25
        case "ties":
            return rng.choice([0, 1, 1e20], shape)
    return cost


@pytest.mark.parametrize("shape", [(6, 6), (2, 6), (6, 3), (1, 6)])
@pytest.mark.parametrize(
    "kind", ["all decades", "both signs", "forbidden", "large row", "negative outlier", "ties"]
)
def test_plan_is_optimal_in_rational_arithmetic(kind, shape):
    for seed in range(4):
        cost = draw_costs(kind, np.random.RandomState(seed), shape)
        exact = np.vectorize(lambda x: int(Fraction(x) * 2**1074), otypes=[object])(cost)
        copies = exact.repeat(6 // shape[0], 0).repeat(6 // shape[1], 1)
        expected = min(copies[range(6), order].sum() for order in permutations(range(6)))
        flows = np.rint(6 * tnr.transport_plan(cost)).astype(int).astype(object)
        assert (flows * exact).sum() == expected


@pytest.mark.parametrize("regularization", [1, 1e-2, 1e-4, 1e-6, 1e-12, 1e-310])
@pytest.mark.parametrize("shape", [(100, 100), (64, 65), (20, 300), (1, 5)])
@pytest.mark.parametrize("kind", ["random", "line", "duplicates"])
def test_sinkhorn_plan_has_the_documented_marginals(kind, shape, regularization):
    rng = np.random.RandomState(0)
    x, y = (rng.rand(size).round(1 if kind == "duplicates" else 16) for size in shape)
    cost = rng.rand(*shape) if kind == "random" else (x[:, None] - y) ** 2
    plan = tnr.transport_plan(cost, regularization=regularization)
    assert_allclose(plan.sum(0), 1 / shape[1], rtol=1e-3)
    assert_allclose(plan.sum(1), 1 / shape[0], rtol=1e-3)
    excess = np.vdot(plan - tnr.transport_plan(cost), cost)
    assert -1e-3 < excess < regularization * np.log(cost.size) + 1e-3


@pytest.mark.parametrize(
    ("count", "call", "message"),
    [
        (20_001, tnr.wasserstein, "above the limit of 400,000,000"),
        (20_001, lambda a, b: tnr.wasserstein(a, b, shots=1), "above the limit"),
        (20_001, lambda *_: tnr.transport_plan(np.broadcast_to(1, (20_001,) * 2)), "the limit"),
        (4400, tnr.wasserstein, "of memory"),
        (20_000, lambda a, b: tnr.swap_test(a, b, 1), "of memory"),
    ],
)
def test_limits_are_checked_before_any_work(count, call, message, monkeypatch):
    monkeypatch.setattr("tnreupload._memory.get_available_memory", lambda: 2**30)
    states = tnr.Ensemble.from_dense(np.ones((count, 2)))
    start = time.process_time()
    with pytest.raises(tnr.LimitError, match=message):
        call(states, states)
    assert time.process_time() - start < 0.1
