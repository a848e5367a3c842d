"""Detection of repeated states."""

import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st

import tnreupload as tnr
from tnreupload.evaluation.duplicates import find_training_duplicates, group_duplicates


@given(st.lists(st.integers(0, 31), min_size=1, max_size=80), st.booleans())
def test_groups_match_the_source_indices(indices, is_basis):
    # Many basis states have equal features, so only their overlaps separate them.
    rng = np.random.RandomState(0)
    vectors = np.eye(32) if is_basis else rng.normal(size=(32, 32, 2)) @ [1, 1j]
    factors = rng.normal(size=(len(indices), 1, 2)) @ [1, 1j]
    groups = group_duplicates(tnr.Ensemble.from_dense(factors * vectors[indices]))
    assert np.array_equal(np.equal.outer(groups, groups), np.equal.outer(indices, indices))


def test_mps_in_another_gauge_is_a_duplicate():
    states = [reference.draw_random_mps(60, 3, seed) for seed in range(4)]
    held_out = tnr.Ensemble.from_mps([reference.randomize_gauge(s, 1) for s in states[2:]])
    train = tnr.Ensemble.from_mps(states[:3])
    assert find_training_duplicates(train, held_out).tolist() == [True, False]


@pytest.mark.parametrize("has_couplings", [True, False])
def test_separate_dmrg_runs_of_one_coupling_are_duplicates(has_couplings):
    sets = [tnr.datasets.tfim(8, tnr.Uniform(1, 2).quantiles(count)) for count in (20, 60)]
    if not has_couplings:
        sets = [tnr.Ensemble.from_dense(states.to_dense()) for states in sets]
    assert find_training_duplicates(*sets).tolist() == [False, True, False] * 20


def test_close_couplings_are_not_duplicates():
    train, held_out = tnr.datasets.tfim(4, [1.5]), tnr.datasets.tfim(4, [1.5 + 1e-8, 1.5 + 2e-16])
    assert find_training_duplicates(train, held_out).tolist() == [False, True]


def draw_two_clusters(size, seed):
    ordered = tnr.datasets.tfim(4, tnr.Uniform(0.2, 0.4), size=size // 2, seed=seed)
    return ordered + tnr.datasets.tfim(4, tnr.Uniform(1.8, 2.4), size=size // 2, seed=seed)


@pytest.mark.parametrize(
    "draw_states", [draw_two_clusters, tnr.datasets.ring, tnr.datasets.correlated_noise]
)
def test_independent_draws_that_nearly_coincide_are_not_duplicates(draw_states):
    train, held_out = draw_states(1000, seed=0), draw_states(2000, seed=2)
    assert np.abs(train.to_dense().conj() @ held_out.to_dense().T).max() > 1 - 1e-11
    mask = find_training_duplicates(train, held_out + train[[7]])
    assert np.flatnonzero(mask).tolist() == [2000]
