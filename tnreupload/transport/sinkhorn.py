"""Entropic transport: POT's Sinkhorn iteration, then Newton's method until the marginals hold.

Sinkhorn's iteration stalls when the plan is close to a permutation. Newton's method does not.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from ..errors import ConvergenceError
from .simplex import Matrix

MAX_NEWTON_STEPS = 500
_MAX_EXPONENT = 200.0
"""Kernel entries below exp(-200) are negligible, and their products would be slow subnormals."""
_MIN_DAMPING = 1e-13
"""Keeps the Hessian regular when the plan splits into disconnected blocks."""


class _Iterate(NamedTuple):
    """Column potentials in units of the regularisation, and the plan with exact row sums."""

    potentials: Float[np.ndarray, " column"]
    plan: Matrix
    objective: float
    """The negative of the semi-dual objective, which is convex."""
    residuals: Float[np.ndarray, " column"]
    """The relative errors of the column sums."""


def solve_entropic_transport(
    reduced_costs: Matrix, regularization: float, tolerance: float
) -> Matrix:
    """Return Sinkhorn's plan, with a relative error of at most `tolerance` in every marginal.

    Each row and column of `reduced_costs` holds a zero, so none of the kernel underflows whole.
    """
    row_count, column_count = reduced_costs.shape
    if column_count > row_count:  # the Hessian is on the shorter side
        return solve_entropic_transport(reduced_costs.T, regularization, tolerance).T
    with np.errstate(over="ignore"):
        exponents = reduced_costs / regularization
    plan, potentials = _run_sinkhorn(exponents, tolerance)
    if np.abs(column_count * plan.sum(0) - 1).max() <= tolerance:
        return np.multiply(plan, exponents < _MAX_EXPONENT, out=plan)
    del plan
    current = _evaluate_potentials(exponents, potentials)
    damping = np.abs(current.residuals).max() / 10
    for _ in range(MAX_NEWTON_STEPS):
        if np.abs(current.residuals).max() <= tolerance:
            return current.plan
        current, damping = _take_newton_step(exponents, current, damping)
    raise ConvergenceError(
        f"Sinkhorn's solver left a relative error of {np.abs(current.residuals).max():.2g} in the "
        f"marginals at regularization={regularization:g}. Increase `regularization`, or omit it "
        "for the exact plan."
    )


def _run_sinkhorn(
    exponents: Matrix, tolerance: float
) -> tuple[Matrix, Float[np.ndarray, " column"]]:
    """Return the plan and column potentials after about the work of two Newton steps."""
    import ot

    row_count, column_count = exponents.shape
    plan, log = ot.sinkhorn(
        np.full(row_count, 1 / row_count),
        np.full(column_count, 1 / column_count),
        np.minimum(exponents, _MAX_EXPONENT),
        1.0,
        numItermax=21 + column_count // 8,
        stopThr=tolerance / column_count**0.5 / 4,  # bounds the 2-norm of the absolute errors
        log=True,
        warn=False,
    )
    return plan, np.log(log["v"])


def _evaluate_potentials(exponents: Matrix, potentials: Float[np.ndarray, " column"]) -> _Iterate:
    plan = potentials - exponents
    row_maxima = plan.max(1, keepdims=True)
    plan -= row_maxima
    np.exp(np.maximum(plan, -_MAX_EXPONENT, out=plan), out=plan)
    plan *= plan > np.exp(1 - _MAX_EXPONENT)
    row_sums = plan.sum(1, keepdims=True)
    plan /= len(plan) * row_sums
    objective = np.mean(row_maxima + np.log(row_sums)) - potentials.mean()
    return _Iterate(potentials, plan, objective, len(potentials) * plan.sum(0) - 1)


def _take_newton_step(
    exponents: Matrix, current: _Iterate, damping: float
) -> tuple[_Iterate, float]:
    """Return the next iterate and Levenberg-Marquardt damping."""
    hessian = current.plan.T @ current.plan
    hessian *= -current.plan.size
    # It is a graph Laplacian. Summing each row for the diagonal avoids cancellation.
    np.fill_diagonal(hessian, 0)
    degrees = -hessian.sum(1)
    rounding = 16 * np.finfo(float).eps * (1 + np.abs(current.potentials).max())
    while True:  # ends, since a large damping gives a step below the rounding error
        np.fill_diagonal(hessian, degrees + damping)
        step = np.linalg.solve(hessian, current.residuals)
        trial = _evaluate_potentials(exponents, current.potentials - step)
        if trial.objective <= current.objective + rounding:
            return trial, max(damping / 5, _MIN_DAMPING)
        damping *= 8
