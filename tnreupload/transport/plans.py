"""Transport plans, dual potentials and distances for a given cost matrix."""

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from .. import _checks, _memory
from ..errors import LimitError
from .simplex import solve_exact_transport
from .sinkhorn import solve_entropic_transport

MAX_PAIRS = 4 * 10**8
MARGINAL_TOLERANCE = 1e-3
"""The relative error of each row and column sum of a Sinkhorn plan."""
_DISTANCE_TOLERANCE = 1e-9
"""The same for a reported distance, whose relative error is of that order."""
_BYTES_PER_PAIR = 64
"""The costs, their scaled copy, the plan, and the network simplex solver's arcs."""


def check_transport_size(row_count: int, column_count: int) -> None:
    """Raise `LimitError` if a plan exceeds the pair limit or the memory. Call it before work."""
    job = f"A transport plan between {row_count:,} and {column_count:,} states"
    if (pair_count := row_count * column_count) > MAX_PAIRS:
        raise LimitError(
            f"{job} has {pair_count:,} pairs, above the limit of {MAX_PAIRS:,}. Use fewer states."
        )
    _memory.check_available_memory(_BYTES_PER_PAIR * pair_count, job, "Use fewer states.")


def transport_plan(
    cost: ArrayLike, *, regularization: float | None = None
) -> Float[np.ndarray, "row column"]:
    """Return the optimal plan between uniform weights on the rows and on the columns of `cost`.

    Args:
        cost: A matrix of finite numbers, of any dynamic range.
        regularization: Return Sinkhorn's plan for this entropy weight, in units of the cost. Each
            row and column sum then has a relative error of at most 1e-3.

    Raises:
        ConvergenceError: A solver did not reach its tolerance.

    Examples:
        >>> transport_plan([[2, 1], [1, 1e300]])
        array([[0. , 0.5],
               [0.5, 0. ]])
    """
    if regularization is None:
        return solve_exact_transport(_validate_cost(cost)).plan
    regularization = _checks.validate_positive("regularization", regularization)
    exact = solve_exact_transport(_validate_cost(cost), MARGINAL_TOLERANCE * regularization)
    return solve_entropic_transport(exact.reduced_costs, regularization, MARGINAL_TOLERANCE)


def transport_potentials(
    cost: ArrayLike,
) -> tuple[Float[np.ndarray, " row"], Float[np.ndarray, " column"]]:
    """Return the exact plan's dual potentials (f, g), in units of the cost, with g[0] = 0.

    They satisfy f[i] + g[j] <= cost[i, j], with equality wherever the plan has mass, and the sum
    of their means is the distance.

    Examples:
        >>> f, g = transport_potentials([[1.0, 3.0]])
        >>> float(f.mean() + g.mean())
        2.0
    """
    exact = solve_exact_transport(_validate_cost(cost), dual_tolerance=0)
    return exact.row_potentials, exact.column_potentials


def compute_transport_distance(
    cost: Float[np.ndarray, "row column"], regularization: float | None = None
) -> float:
    """Return the cost of the exact plan, or with a `regularization` that of Sinkhorn's plan."""
    cost = _validate_cost(cost)
    if regularization is None:
        return float(np.vdot(solve_exact_transport(cost).plan, cost))
    exact = solve_exact_transport(cost, _DISTANCE_TOLERANCE * regularization)
    plan = solve_entropic_transport(exact.reduced_costs, regularization, _DISTANCE_TOLERANCE)
    # In reduced costs, an error in the marginals is weighted by `regularization`, not by `cost`.
    return float(np.vdot(exact.plan, cost) + np.vdot(plan, exact.reduced_costs))


def _validate_cost(cost: ArrayLike) -> Float[np.ndarray, "row column"]:
    remedy = "Solve the plan outside the traced function, and pass it to `loss(params, plan)`."
    _checks.reject_tracers("cost", cost, remedy)
    matrix = np.asarray(cost)
    if matrix.ndim != 2 or not matrix.size:
        raise ValueError(f"`cost` must be a non-empty matrix, got shape {matrix.shape}.")
    check_transport_size(*matrix.shape)
    if matrix.dtype.kind not in "biuf":
        raise TypeError(f"`cost` must hold real numbers, got dtype {matrix.dtype}.")
    if not (is_finite := np.isfinite(matrix)).all():
        raise ValueError(f"`cost` must hold finite numbers, got {matrix[~is_finite][0]}.")
    return np.ascontiguousarray(matrix, float)
