import numpy as np
import pytest
import quimb.tensor as qtn
import reference as ref
from random_generators import build_random_generator
from scipy.stats import chisquare

import tnreupload as tnr

EIGENBRAS = {letter: np.linalg.eigh(-ref.PAULI[letter])[1].conj().T for letter in "XYZ"}


def compute_probabilities(vector, letters):
    return (
        np.abs(ref.build_kronecker_product(*(EIGENBRAS[letter] for letter in letters)) @ vector)
        ** 2
    )


def compute_p_value(outcomes, expected):
    counts = np.bincount(outcomes, minlength=len(expected))
    expected = expected * len(outcomes)
    rare = expected <= max(5, np.sort(expected)[5])
    pooled = [np.r_[values[~rare], values[rare].sum()] for values in (counts, expected + 1e-12)]
    return chisquare(*pooled).pvalue


@pytest.fixture(scope="module")
def states():
    family = tnr.datasets.tfim(6, np.linspace(0.8, 1.5, 9), 0.1)[[0, 8]]
    imported = tnr.Ensemble.from_mps([ref.draw_random_mps(6, 3, seed) for seed in (0, 1)])
    dense = tnr.Ensemble.from_dense(ref.draw_random_vectors(1, 6, 0))
    return (family + imported + dense + build_random_generator("complex", 6, 2)[0].states([0.3]))[
        [2, 0, 5, 1, 4, 3]
    ]


@pytest.mark.parametrize("basis", "XYZ")
def test_frequencies_match_dense_probabilities(states, basis):
    outcomes = states.measure(20_000, basis=basis, seed=0)
    assert outcomes.shape == (6, 20_000, 6)
    for bits, vector in zip(outcomes, states.to_dense(), strict=True):
        assert (
            compute_p_value(
                bits @ 2 ** np.arange(6)[::-1], compute_probabilities(vector, 6 * basis)
            )
            > 1e-3
        )


def test_random_bases_and_outcomes_have_the_exact_joint_distribution(states):
    outcomes, bases = states[:2].measure(400_000, basis="random", seed=0)
    settings = ["".join("XYZ"[k] for k in row) for row in np.ndindex((3,) * 6)]
    for bits, shot_bases, vector in zip(outcomes, bases, states.to_dense(), strict=False):
        expected = np.concatenate([compute_probabilities(vector, row) for row in settings]) / 3**6
        cells = 64 * (shot_bases @ 3 ** np.arange(6)[::-1]) + bits @ 2 ** np.arange(6)[::-1]
        assert compute_p_value(cells, expected) > 1e-3


def test_shots_follow_the_seed_and_differ_between_equal_states(states):
    duplicates = states[[0, 0]]
    first, again, other = (duplicates.measure(50, seed=seed) for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    assert not np.array_equal(*first)


def test_long_chains_do_not_underflow():
    zero = tnr.Ensemble.from_mps([qtn.MPS_computational_state("0" * 2500)])
    assert zero.measure(20, basis="X", seed=0)[..., :200].mean() == pytest.approx(0.5, abs=0.04)


def test_one_qubit_eigenstates_give_definite_outcomes():
    assert tnr.Ensemble.from_dense([[1, 1j], [1, -1j]]).measure(2, basis="Y").tolist() == [
        [[0], [0]],
        [[1], [1]],
    ]


@pytest.mark.parametrize("basis", ["Z", "random"])
def test_outcomes_and_bases_have_a_signed_dtype(basis):
    result = tnr.Ensemble.from_dense([[0, 1]]).measure(50, basis=basis, seed=0)
    outcomes, bases = result if basis == "random" else (result, np.full_like(result, 2))
    assert (1 - 2 * outcomes[bases == 2]).mean() == -1
    assert (bases - 3).max() == -1
