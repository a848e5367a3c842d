"""The inputs that training labels determine."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tnreupload.circuits import coverage


def build_coverage(labels):
    inputs = np.unique(2 * (labels - labels.min(0)) / np.ptp(labels, axis=0) - 1, axis=0)
    return coverage.Coverage(
        inputs, coverage.select_degree(inputs, 10 if inputs.shape[1] == 1 else 6)
    )


@pytest.mark.parametrize("count", [2, 3, 5, 8, 20, 40, 1000])
def test_evenly_spaced_labels_cover_their_range(count):
    region = build_coverage(np.linspace(0, 1, count)[:, None])
    assert region.contains_points(np.linspace(-1, 1, 501)[:, None]).all()
    assert region.degree >= min(count - 1, 3)


@given(st.integers(0, 2**31), st.sampled_from([(30, 1), (100, 1), (100, 2), (400, 2), (300, 3)]))
def test_random_labels_cover_their_box(seed, shape):
    rng = np.random.RandomState(seed)
    region = build_coverage(rng.uniform(size=shape))
    assert region.contains_points(rng.uniform(-1, 1, (300, shape[1]))).all()
    assert region.degree >= 3


def test_labels_on_a_circle_cover_neither_its_centre_nor_the_corners():
    angles = np.linspace(0, 2 * np.pi, 80, endpoint=False)
    points = np.column_stack([np.cos(angles), np.sin(angles)])
    region = build_coverage(points[::2])
    assert region.contains_points(points).all()
    assert not region.contains_points(np.array([[0.0, 0], [1, 1], [0.6, 0.6]])).any()
