"""Exact transport by POT's network simplex, verified and refined through its dual potentials.

The solver's error is proportional to the range of the costs, so one large cost hides the
differences between the others. Subtracting potentials from the costs leaves the optimal plan
unchanged, and an edge whose reduced cost is far above the solver's error is in no optimal plan.
Each refinement therefore solves for the remaining edges, whose range is much smaller.
"""

import dataclasses
import math
import warnings
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from .. import _memory
from ..errors import ConvergenceError

MAX_ITERATIONS = 10**9
MAX_REFINEMENTS = 200
"""Each one gains at least 3 of the 630 decades of float64."""
_EPSILON = np.finfo(float).eps
_OVERFLOW_MARGIN = 2.0**32
"""A potential is a sum of costs along a path, so it can exceed the largest cost."""
_BYTES_PER_EDGE = 160

type Matrix = Float[np.ndarray, "row column"]
type EdgeValues = Float[np.ndarray, " edge"]


class ExactSolution(NamedTuple):
    plan: Matrix
    row_potentials: Float[np.ndarray, " row"]
    column_potentials: Float[np.ndarray, " column"]
    reduced_costs: Matrix
    """The costs less both potentials: non-negative, and zero wherever the plan has mass."""


@dataclasses.dataclass(frozen=True)
class _Edges:
    """A subset of the edges, with reduced costs `high + low` in double-double precision."""

    rows: Int[np.ndarray, " edge"]
    columns: Int[np.ndarray, " edge"]
    high: EdgeValues
    low: EdgeValues

    def select(self, mask: Bool[np.ndarray, " edge"]) -> Self:
        return type(self)(self.rows[mask], self.columns[mask], self.high[mask], self.low[mask])

    def subtract_potentials(
        self, f: Float[np.ndarray, " row"], g: Float[np.ndarray, " column"]
    ) -> Self:
        total, total_error = _add_exactly(f[self.rows], g[self.columns])
        high, error = _add_exactly(self.high, -total)
        high, low = _add_exactly(high, self.low + (error - total_error))
        return dataclasses.replace(self, high=high, low=low)


def solve_exact_transport(cost: Matrix, dual_tolerance: float = math.inf) -> ExactSolution:
    """Return a plan that is optimal up to the rounding of the costs that it could use.

    The potentials are refined until their error is at most `dual_tolerance`, or that rounding.
    """
    if max(cost.max(), -cost.min()) > np.finfo(float).max / _OVERFLOW_MARGIN:
        plan, *duals = solve_exact_transport(
            cost / _OVERFLOW_MARGIN, dual_tolerance / _OVERFLOW_MARGIN
        )
        with np.errstate(over="ignore"):
            return ExactSolution(plan, *(np.nan_to_num(x * _OVERFLOW_MARGIN) for x in duals))
    plan, f, g = _run_network_simplex(cost, cost.shape)
    reduced = cost - f[:, None]
    reduced -= g
    support = np.divmod(np.flatnonzero(plan > 0), cost.shape[1])
    rounding = _EPSILON * (np.abs(f).max() + np.abs(g).max())
    error = max(-reduced.min(), reduced[support].max()) + rounding
    tight = np.divmod(np.flatnonzero(reduced <= _bound_cycle_error(error, cost)), cost.shape[1])
    if not _is_verified(cost, *tight, error, dual_tolerance):
        return _refine_solution(cost, ExactSolution(plan, f, g, reduced), error, dual_tolerance)
    reduced[support] = 0
    return ExactSolution(plan, f, g, np.maximum(reduced, 0, out=reduced))


def _refine_solution(
    cost: Matrix, solution: ExactSolution, error: float, dual_tolerance: float
) -> ExactSolution:
    """Solve again on ever fewer edges, given potentials that are accurate to `error`."""
    plan, f, g, reduced = solution
    # The edges of one row and one column that meet in the plan are never dropped. They bound the
    # later potentials, so that dropped edges keep non-negative reduced costs.
    hub_column = plan[0].argmax()
    mask = reduced <= 32 * _bound_cycle_error(error, cost)
    mask[0] = mask[:, hub_column] = True
    _memory.check_available_memory(
        _BYTES_PER_EDGE * float(mask.sum()), "Refining this transport plan", "Use fewer states."
    )
    rows, columns = np.nonzero(mask)
    edges = _Edges(rows, columns, cost[mask], np.zeros(len(rows)))
    f_total, g_total = np.zeros_like(f), np.zeros_like(g)
    for _ in range(MAX_REFINEMENTS):
        # Rounding removes the solver's noise, which would otherwise swamp the small costs.
        step = math.ldexp(2, math.frexp(error)[1])
        f, g = (step * np.round(potentials / step) for potentials in (f, g))
        edges = edges.subtract_potentials(f, g)
        f_total, g_total = f_total + f, g_total + g
        ceiling = _bound_cycle_error(error + step, cost)
        is_hub = (edges.rows == 0) | (edges.columns == hub_column)
        edges = edges.select(is_hub | (edges.high <= 3 * ceiling))
        clipped = np.minimum(edges.high, ceiling)
        flows, f, g = _run_network_simplex(clipped, cost.shape, (edges.rows, edges.columns))
        residuals = edges.subtract_potentials(f, g).high
        error = max(-residuals.min(), residuals[flows > 0].max()) + _EPSILON * np.abs(clipped).max()
        tight = edges.select(residuals <= _bound_cycle_error(error, cost))
        if _is_verified(cost, tight.rows, tight.columns, error, dual_tolerance):
            f_total, g_total = f_total + f, g_total + g
            np.subtract(cost, f_total[:, None] + g_total, out=reduced)
            plan.fill(0)
            residuals[flows > 0] = 0
            plan[edges.rows, edges.columns], reduced[edges.rows, edges.columns] = flows, residuals
            return ExactSolution(plan, f_total, g_total, np.maximum(reduced, 0, out=reduced))
    raise ConvergenceError(
        f"The exact transport solver left a dual error of {error:.3g} after {MAX_REFINEMENTS} "
        "refinements. Reduce the dynamic range of `cost`."
    )


def _bound_cycle_error(error: float, cost: Matrix) -> float:
    """Return the reduced cost above which no cycle through an edge can improve the plan."""
    return 2 * min(cost.shape) * error


def _is_verified(
    cost: Matrix,
    rows: Int[np.ndarray, " edge"],
    columns: Int[np.ndarray, " edge"],
    error: float,
    dual_tolerance: float,
) -> bool:
    """Return whether the plan is optimal, given the only edges that an optimal plan can use."""
    from scipy.sparse import csgraph, csr_array

    usable_costs = cost[rows, columns]
    magnitudes = np.abs(usable_costs if usable_costs.any() else cost)
    smallest = magnitudes.min(where=magnitudes > 0, initial=math.inf)
    if error <= max(_EPSILON * smallest, np.finfo(float).tiny):
        return True
    node_count = sum(cost.shape)
    if error > dual_tolerance or len(rows) >= node_count:
        return False
    # Edges without a cycle admit only one plan. `rows` is sorted, as the CSR format requires.
    row_starts = np.searchsorted(rows, np.arange(node_count + 1))
    graph = csr_array((np.ones(len(rows)), len(cost) + columns, row_starts), (node_count,) * 2)
    return len(rows) == node_count - csgraph.connected_components(graph, directed=False)[0]


def _run_network_simplex(
    costs: Matrix | EdgeValues,
    shape: tuple[int, ...],
    edges: tuple[Int[np.ndarray, " edge"], Int[np.ndarray, " edge"]] | None = None,
) -> tuple[Matrix | EdgeValues, Float[np.ndarray, " row"], Float[np.ndarray, " column"]]:
    """Return the plan and the potentials, for a cost matrix or for the costs of `edges`."""
    import ot
    from scipy.sparse import coo_array

    # The solver's tolerances are absolute, so the costs must be of order one.
    offset = costs.min()
    scaled = costs - offset
    scale = scaled.max()
    scaled /= scale or 1
    # With integer masses the flows are exact, so no rounding residue lands on a large cost.
    row_count, column_count = shape
    with warnings.catch_warnings(action="ignore"):
        flows, log = ot.emd(
            np.full(row_count, float(column_count)),
            np.full(column_count, float(row_count)),
            scaled if edges is None else coo_array((scaled, edges), shape),
            numItermax=MAX_ITERATIONS,
            log=True,
            center_dual=False,
            check_marginals=False,
        )
    if log["result_code"] != 1:
        raise ConvergenceError(f"The exact transport solver stopped early: {log['warning']}")
    flows = flows if edges is None else np.ravel(flows.tocsr()[edges])
    flows /= row_count * column_count
    return flows, offset + scale * (log["u"] + log["v"][0]), scale * (log["v"] - log["v"][0])


def _add_exactly(a: EdgeValues, b: EdgeValues) -> tuple[EdgeValues, EdgeValues]:
    """Return the rounded sum and its rounding error (Knuth's two-sum)."""
    total = a + b
    b_rounded = total - a
    return total, (a - (total - b_rounded)) + (b - b_rounded)
