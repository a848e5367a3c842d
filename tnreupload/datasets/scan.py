"""The ground states of a table of couplings, from few solved anchors.

Every other state is the lowest one in the anchors' span. It is accepted if its variance is small
and no other level can lie below it; otherwise it becomes an anchor. A range that contains a level
crossing is halved, down to single rows.
"""

import dataclasses
import functools
import operator
from collections.abc import Callable
from concurrent.futures import Executor

import numpy as np
from jaxtyping import Float, Int
from scipy.interpolate import LinearNDInterpolator
from scipy.spatial import ConvexHull
from scipy.spatial.distance import cdist

from .._threads import limit_blas_threads
from ..contraction import mps
from ..states.representations import MPSBatch, MPSStates, SharedBasisMPS
from . import reduced_basis
from .couplings import Couplings, CouplingTable, get_row
from .ground_state_search import GroundState, Problem, find_ground_state
from .hamiltonian import AffineHamiltonian
from .initial_states import select_from_block
from .reduced_basis import AffineRows, Projection, RowValues
from .symmetries import Sector

type Rows = Int[np.ndarray, " row"]
type Points = Float[np.ndarray, "row axis"]

_MIN_ANCHOR_OVERLAP = 0.05
"""Anchors that overlap less span no state between them, so their range is halved."""

_MAX_ANCHORS_PER_AXIS = 16
"""The shared bond grows with the anchors, so beyond this two ranges are cheaper than one."""

_LARGE_EXCESS = 100
"""One more anchor seldom lowers a variance elsewhere by this factor, so two are added at once."""

_MAX_HULL_DIMENSION = 4
"""In more dimensions, most rows are vertices of the convex hull."""


@dataclasses.dataclass(frozen=True)
class SolvedRows:
    """The ground states of some rows, in ascending order, which share a sector."""

    rows: Rows
    states: MPSStates
    energies: RowValues
    errors: RowValues
    sector: Sector


class Scan:
    """Solves a table of distinct couplings. `anchors` has the rows that were solved directly."""

    def __init__(self, problem: Problem, table: CouplingTable, executor: Executor | None) -> None:
        self.problem, self.table, self.executor = problem, table, executor
        self.row_count = len(next(iter(table.values()), [0]))
        self.points = np.column_stack([np.zeros(self.row_count), *table.values()])
        self.anchors: dict[int, GroundState] = {}

    def solve(self) -> list[SolvedRows]:
        rows = np.arange(self.row_count)
        is_affine = isinstance(self.problem.family, AffineHamiltonian) and not any(
            np.ptp(values, axis=0).any() for values in self.table.values() if values.ndim > 1
        )
        # Symmetries and sectors change where a coupling passes through zero.
        labels = np.unique(np.sign(self.points), axis=0, return_inverse=True)[1]
        groups = [rows[labels == label] for label in range(labels.max() + 1)]
        if not is_affine:
            self._solve_anchors(rows)
        solve_rows = self._solve_range if is_affine else self._solve_separately
        parts = [part for group in groups for part in self._solve_group(group, solve_rows)]
        return _align_phases(parts, self.points)

    def _solve_group(
        self, rows: Rows, solve_rows: Callable[[Rows], list[SolvedRows]]
    ) -> list[SolvedRows]:
        """Solve `rows`. Where sectors tie, follow the nearest anchor at which they do not."""
        parts = solve_rows(rows)
        decided = [
            row for row in rows if row in self.anchors and not self.anchors[row].tied_sectors
        ]
        if self.problem.sector or not decided:
            return parts
        points, result = _normalize_points(self.points), []
        for part in parts:
            tied = next(self.anchors[row] for row in part.rows if row in self.anchors).tied_sectors
            distances = np.abs(points[decided] - points[part.rows].mean(0)).sum(1) if tied else [0]
            sector = self.anchors[decided[np.argmin(distances)]].sector
            if sector not in tied:
                result.append(part)
                continue
            table = {name: values[part.rows] for name, values in self.table.items()}
            scan = Scan(dataclasses.replace(self.problem, sector=sector), table, self.executor)
            result += [dataclasses.replace(p, rows=part.rows[p.rows]) for p in scan.solve()]
        return result

    def _solve_anchors(self, rows: Rows, guesses: list[mps.Sites] | None = None) -> None:
        jobs = {
            row: functools.partial(
                _run_job,
                self.problem,
                get_row(self.table, row),
                guesses[index] if guesses else None,
            )
            for index, row in enumerate(rows.tolist())
            if row not in self.anchors
        }
        mapper = self.executor.map if self.executor else map
        for row, result in zip(jobs, mapper(operator.call, list(jobs.values())), strict=True):
            # The `map` of a Dask client returns futures.
            self.anchors[row] = result if isinstance(result, GroundState) else result.result()

    def _solve_separately(self, rows: Rows) -> list[SolvedRows]:
        self._solve_anchors(rows)
        return [_convert_anchor(row, self.anchors[row]) for row in rows]

    def _solve_range(self, rows: Rows) -> list[SolvedRows]:
        names = [name for name, v in self.table.items() if v.ndim == 1 and np.ptp(v[rows]) > 0]
        if len(rows) <= 3 * len(names) + 2:
            return self._solve_separately(rows)
        points = np.column_stack([self.table[name][rows] for name in names])
        if solved := self._solve_in_span(rows, names, points):
            return [solved]
        order = np.argsort(points[:, np.ptp(points, axis=0).argmax()], kind="stable")
        halves = np.array_split(rows[order], 2)
        return [part for half in halves for part in self._solve_range(np.sort(half))]

    def _solve_in_span(self, rows: Rows, names: list[str], points: Points) -> SolvedRows | None:
        """Add anchors until their span contains every row. Return `None` if it cannot."""
        family, accuracy = self.problem.family, self.problem.accuracy
        assert isinstance(family, AffineHamiltonian)
        chosen = _select_distant_points(points, 2 * len(names) + 1)
        chosen += [k for k, row in enumerate(rows) if row in self.anchors and k not in chosen]
        self._solve_anchors(rows[chosen])
        coordinates = _compute_principal_coordinates(points)
        if any(self.anchors[row].gap is not None for row in rows[chosen]):
            chosen += [k for k in _list_hull_vertices(coordinates) if k not in chosen]
        hamiltonians = None
        while len(chosen) <= min(_MAX_ANCHORS_PER_AXIS * len(names), len(rows) - 1):
            self._solve_anchors(rows[chosen])
            anchors = [self.anchors[row] for row in rows[chosen]]
            if not _is_one_branch(anchors):
                break
            hamiltonians = hamiltonians or AffineRows(
                family.build_parts(get_row(self.table, rows[0]), names),
                points,
                anchors[0].solution.sites,
            )
            projection = hamiltonians.project(anchors, accuracy)
            gaps = _bound_gaps(projection, anchors, chosen, coordinates)
            excess = reduced_basis.compute_variance_excess(
                projection, gaps, chosen, accuracy.tolerance
            )
            if excess.max() <= 1:
                errors = reduced_basis.estimate_errors(
                    projection, gaps, anchors, accuracy.tolerance
                )
                energies = projection.energies * projection.scales + projection.offsets
                errors = errors * projection.scales
                return SolvedRows(rows, projection.states, energies, errors, anchors[0].sector)
            added = _select_next_anchors(excess, gaps, coordinates, chosen)
            block, weights = projection.states.sites, projection.states.weights
            guesses = [select_from_block(block, weights[k], accuracy.cutoff) for k in added]
            self._solve_anchors(rows[added], guesses)
            chosen += added
        return None


def _run_job(problem: Problem, couplings: Couplings, guess: mps.Sites | None) -> GroundState:
    with limit_blas_threads():
        return find_ground_state(problem, couplings, guess)


def _convert_anchor(row: int, anchor: GroundState) -> SolvedRows:
    solution = anchor.solution
    energies = np.array([solution.energy * anchor.scale + anchor.offset])
    errors = np.array([solution.error * anchor.scale])
    return SolvedRows(np.array([row]), MPSBatch(solution.sites), energies, errors, anchor.sector)


def _is_one_branch(anchors: list[GroundState]) -> bool:
    """Say whether the anchors share their sector and ties, have gaps, and overlap."""
    first = anchors[0]
    if any(
        (anchor.sector, anchor.tied_sectors) != (first.sector, first.tied_sectors)
        or (anchor.gap is None) != (first.gap is None)
        or (anchor.gap is not None and anchor.gap < 2 * reduced_basis.MIN_GAP)
        for anchor in anchors
    ):
        return False
    sites = mps.stack_batches([anchor.solution.sites for anchor in anchors])
    values, logs = mps.compute_overlaps(sites, sites)
    return bool(np.min(np.abs(values[..., 0, 0]) * np.exp(logs)) >= _MIN_ANCHOR_OVERLAP)


def _bound_gaps(
    projection: Projection, anchors: list[GroundState], chosen: list[int], coordinates: Points
) -> RowValues:
    """Return a lower bound on the gap above each projected state, if levels can cross.

    The sum of the lowest two levels is concave in the couplings, so it lies above its linear
    interpolation between the anchors. This sees a crossing level that is outside their span.
    """
    sums = [(2 * a.solution.energy + a.gap) * a.scale for a in anchors if a.gap is not None]
    if not sums:
        return projection.gaps
    nodes = coordinates[chosen]
    if nodes.shape[1] == 1:
        order = nodes[:, 0].argsort()
        interpolated = np.interp(coordinates[:, 0], nodes[order, 0], np.array(sums)[order])
    else:
        interpolated = LinearNDInterpolator(nodes, sums, fill_value=-np.inf)(coordinates)
    return np.minimum(projection.gaps, interpolated / projection.scales - 2 * projection.energies)


def _select_next_anchors(
    excess: RowValues, gaps: RowValues, coordinates: Points, chosen: list[int]
) -> list[int]:
    """Select the worst row, and the worst between other anchors if it is far off as well."""
    order = np.lexsort((gaps, -excess))
    distances = cdist(coordinates[order], coordinates[chosen])
    # A row is elsewhere if some anchor is nearer than the worst row, both to it and to that row.
    separations = cdist(coordinates[order], coordinates[order[:1]])
    is_separated = (np.maximum(distances, distances[0]) < separations).any(1)
    is_elsewhere = is_separated & (excess[order] > _LARGE_EXCESS)
    return [int(order[0]), *order[is_elsewhere][:1].tolist()]


def _select_distant_points(points: Points, count: int) -> list[int]:
    """Select the most central point, then each time the farthest from those selected."""
    unit = (points - points.min(0)) / np.ptp(points, axis=0)
    chosen = [int(np.linalg.norm(unit - 0.5, axis=1).argmin())]
    while len(chosen) < count:
        distances = np.linalg.norm(unit[:, None] - unit[chosen], axis=2).min(1)
        distances[chosen] = -1
        chosen.append(int(distances.argmax()))
    return chosen


def _compute_principal_coordinates(points: Points) -> Points:
    """Return affine coordinates of the points within the subspace that they span."""
    unit = (points - points.min(0)) / np.ptp(points, axis=0)
    _, spreads, axes = np.linalg.svd(unit - unit.mean(0), full_matrices=False)
    keep = spreads > 1e-9 * spreads[0]
    return unit @ axes[keep].T / spreads[keep]


def _list_hull_vertices(coordinates: Points) -> list[int]:
    if coordinates.shape[1] == 1:
        return [int(coordinates.argmin()), int(coordinates.argmax())]
    if coordinates.shape[1] > _MAX_HULL_DIMENSION:
        return list(range(len(coordinates)))
    return ConvexHull(coordinates).vertices.tolist()


def _normalize_points(points: Points) -> Points:
    spans = np.ptp(points, axis=0)
    return points[:, spans > 0] / spans[spans > 0]


def _align_phases(parts: list[SolvedRows], points: Points) -> list[SolvedRows]:
    """Align each part's phase with the nearest earlier state that is in no other sector."""
    points = _normalize_points(points)
    aligned: list[SolvedRows] = []
    owners, positions = np.full((2, len(points)), -1)
    parities = np.zeros((len(points), 3), int)  # 0 where a flip is not conserved
    for part in sorted(parts, key=lambda part: part.rows[0]):
        own_parities = [part.sector.get(letter, 0) for letter in "XYZ"]
        candidates = np.flatnonzero((owners >= 0) & (parities * own_parities >= 0).all(1))
        if candidates.size:
            row = candidates[np.abs(points[candidates] - points[part.rows[0]]).sum(1).argmin()]
            bra = _extract_state(aligned[owners[row]].states, positions[row])
            overlap = mps.compute_overlaps(bra, _extract_state(part.states, 0))[0].item()
            sites = [*part.states.sites[:-1], part.states.sites[-1] / (np.sign(overlap) or 1)]
            part = dataclasses.replace(part, states=dataclasses.replace(part.states, sites=sites))
        owners[part.rows], positions[part.rows] = len(aligned), np.arange(len(part.rows))
        parities[part.rows] = own_parities
        aligned.append(part)
    return aligned


def _extract_state(states: MPSStates, index: int) -> mps.Sites:
    if not isinstance(states, SharedBasisMPS):
        return states.sites
    return [
        *states.sites[:-1],
        mps.absorb_right(states.sites[-1], states.weights[[index], :, None]),
    ]
