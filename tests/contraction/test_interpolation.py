import numpy as np
import pytest
from numpy.testing import assert_allclose

from tnreupload.contraction.interpolation import refine_interpolation


@pytest.mark.parametrize("dims", [1, 2])
def test_refined_interpolant_meets_tolerance(dims):
    points = np.random.RandomState(0).uniform(-1, 2, (3000, dims))

    def evaluate_function(points):
        return np.exp(2j * points.sum(1, keepdims=True))

    def try_grid(grid):
        values = evaluate_function(grid.nodes)
        if grid.estimate_error(values) > 1e-9:
            return None
        return grid.interpolate_values(values, points)

    actual = refine_interpolation([points], try_grid, node_count=4)
    assert_allclose(actual, evaluate_function(points), atol=1e-9, rtol=0)


@pytest.mark.parametrize(("is_reused", "expected"), [(False, [12, 18]), (True, [12, 18, 27, 40])])
def test_refinement_stops_at_half_of_the_smallest_point_set(is_reused, expected):
    point_sets, sizes = [np.linspace(0, 1, count)[:, None] for count in (1000, 100)], []
    result = refine_interpolation(
        point_sets, lambda _, grid: sizes.append(grid.size), is_reused=is_reused
    )
    assert result is None
    assert sizes == expected
