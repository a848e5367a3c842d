"""Polynomial interpolation on a box, from values on a grid of Chebyshev nodes."""

import dataclasses
import functools
from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float, Inexact
from numpy.polynomial import chebyshev

from . import batching


@dataclasses.dataclass(frozen=True)
class ChebyshevGrid:
    """`node_count` nodes along each axis of the box from `low` to `high`, ends included."""

    low: Float[np.ndarray, " dim"]
    high: Float[np.ndarray, " dim"]
    node_count: int

    @classmethod
    def from_points(cls, points: Float[np.ndarray, "point dim"], node_count: int) -> ChebyshevGrid:
        """Return the grid on the bounding box of `points`."""
        return cls(points.min(0), points.max(0), node_count)

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.node_count,) * len(self.low)

    @property
    def size(self) -> int:
        return int(self.node_count ** len(self.low))

    @property
    def nodes(self) -> Float[np.ndarray, "node dim"]:
        axes = np.meshgrid(*[chebyshev.chebpts2(self.node_count)] * len(self.low), indexing="ij")
        fractions = (np.stack(axes, -1).reshape(self.size, -1) + 1) / 2
        return self.low + (self.high - self.low) * fractions

    def compute_weights(
        self, points: Float[np.ndarray, "point dim"]
    ) -> Float[np.ndarray, "point node"]:
        """Return the matrix that maps values at the nodes to values at `points`."""
        widths = np.where(self.high > self.low, self.high - self.low, np.inf)
        transform = _build_coefficient_transform(self.node_count)
        weights = np.ones((len(points), 1))
        for coordinates in (2 * (points - self.low) / widths - 1).T:
            factor = chebyshev.chebvander(coordinates, self.node_count - 1) @ transform
            weights = (weights[:, :, None] * factor[:, None]).reshape(len(points), -1)
        return weights

    def interpolate_values(
        self, values: Inexact[np.ndarray, "node ..."], points: Float[np.ndarray, "point dim"]
    ) -> Inexact[np.ndarray, "point ..."]:
        """Evaluate the interpolant of `values` at `points`, in chunks of bounded memory."""
        matrix = values.reshape(self.size, -1)
        result = np.empty((len(points), matrix.shape[1]), values.dtype)
        for chunk in batching.split_into_chunks(len(points), self.size):
            np.matmul(self.compute_weights(points[chunk]), matrix, out=result[chunk])
        return result.reshape(len(points), *values.shape[1:])

    def estimate_error(self, values: Inexact[np.ndarray, "node ..."]) -> float:
        """Estimate the interpolation error from the last two coefficients along each axis."""
        values = values.reshape(*self.shape, -1)
        transform = _build_coefficient_transform(self.node_count)[-2:]
        return sum(
            float(np.abs(np.tensordot(transform, values, (1, axis))).sum(0).max())
            for axis in range(len(self.shape))
        )


def refine_interpolation[T](
    point_sets: Sequence[Float[np.ndarray, "point dim"]],
    try_grids: Callable[..., T | None],
    node_count: int = 12,
    growth: float = 1.5,
    is_reused: bool = False,
) -> T | None:
    """Return the first result of `try_grids` that is not `None`, on increasingly fine grids.

    Returns `None` once the nodes exceed half of the points, where direct evaluation is as cheap.

    Args:
        point_sets: The points to interpolate to. `try_grids` gets one grid for each set.
        try_grids: Returns `None` to reject grids whose error is too large.
        node_count: The initial number of nodes along each axis.
        growth: The factor by which `node_count` grows; it grows by at least 2.
        is_reused: The accepted grid will be evaluated many times, so the nodes of rejected grids
            do not count towards the limit.

    Examples:
        >>> points = np.linspace(0, 9, 500)[:, None]
        >>> def try_grid(grid):
        ...     return grid if grid.estimate_error(np.sin(grid.nodes)) < 1e-9 else None
        >>> refine_interpolation([points], try_grid).node_count
        27
    """
    limits = [len(points) / 2 for points in point_sets]
    while True:
        grids = [ChebyshevGrid.from_points(points, node_count) for points in point_sets]
        if any(grid.size > limit for grid, limit in zip(grids, limits, strict=True)):
            return None
        if (result := try_grids(*grids)) is not None:
            return result
        if not is_reused:
            limits = [limit - grid.size for grid, limit in zip(grids, limits, strict=True)]
        node_count = max(node_count + 2, int(growth * node_count))


@functools.cache
def _build_coefficient_transform(node_count: int) -> Float[np.ndarray, "coefficient node"]:
    return np.linalg.inv(chebyshev.chebvander(chebyshev.chebpts2(node_count), node_count - 1))
