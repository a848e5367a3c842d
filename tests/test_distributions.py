import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import tnreupload as tnr
from tnreupload.distributions import from_dict

PAIRS = [(tnr.Uniform(2, 5), stats.uniform(2, 3)), (tnr.Normal(1, 2), stats.norm(1, 2))]


@pytest.mark.parametrize(("distribution", "oracle"), PAIRS)
def test_quantiles_and_draws_follow_the_distribution(distribution, oracle):
    assert_allclose(distribution.quantiles(4), oracle.ppf([1 / 8, 3 / 8, 5 / 8, 7 / 8]))
    assert stats.kstest(distribution.sample(5000, seed=0), oracle.cdf).pvalue > 0.01


def test_seed_determines_the_draws():
    raw = np.random.PCG64([7]).random_raw(3)
    assert_allclose(tnr.Uniform(0, 1).sample(3, seed=np.int64(7)), raw / 2**64)


def test_quantiles_in_two_dimensions_fill_the_box_evenly():
    points = tnr.Uniform([0, 10], [1, 12]).quantiles(360)
    counts = np.histogram2d(*points.T, bins=(4, 3), range=[(0, 1), (10, 12)])[0]
    assert np.abs(counts - 30).max() <= 2


@pytest.mark.parametrize(
    "distribution",
    [tnr.Uniform(0, 1), tnr.Uniform([0, 1], 2), tnr.Normal(np.float32(1), 2, dims=3)],
)
def test_saved_form_restores_the_distribution(distribution):
    assert from_dict(distribution.to_dict()) == distribution


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: tnr.Uniform(2, 1), "Swap"),
        (lambda: tnr.Uniform(0, np.inf), "finite"),
        (lambda: tnr.Uniform("0", 1), "real numbers"),
        (lambda: tnr.Uniform([0, 0], [1, 1, 1]), "`low` has shape"),
        (lambda: tnr.Normal(0, -1), "`std`"),
        (lambda: tnr.Normal(0, 1).sample(0), "`size` .* got 0"),
        (lambda: tnr.Normal(0, 1).sample(1, seed=-1), "`seed` .* got -1"),
    ],
)
def test_invalid_input_error_names_the_parameter(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()
