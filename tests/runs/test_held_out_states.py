"""The held-out states of a run never include its training states."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tnreupload as tnr
from tnreupload.evaluation.model_error import compute_model_error
from tnreupload.runs.data import _compute_quantile_offset

CHAIN = {"kind": "tfim", "qubits": 3}
RANGE = {"uniform": [1, 2]}


def compute_minimum_cost(train, held_out):
    return 1 - np.abs(train.to_dense().conj() @ held_out.to_dense().T).max()


def make_quantile_data(size, held_out_count, **couplings):
    data = CHAIN | {"field": RANGE, "size": size, "sampling": "quantiles"} | couplings
    return tnr.make_data({"data": data, "evaluate": {"held_out": held_out_count}})


@pytest.fixture
def vectors():
    return np.random.RandomState(0).normal(size=(10, 8, 2)) @ [1, 1j]


@settings(max_examples=200)
@given(st.integers(1, 60), st.integers(1, 60))
def test_quantile_offset_is_nonzero_exactly_if_levels_coincide(size, held_out_count):
    training, held_out = (
        {Fraction(2 * index + 1, 2 * count) for index in range(count)}
        for count in (size, held_out_count)
    )
    offset = Fraction(_compute_quantile_offset(size, held_out_count)).limit_denominator()
    assert bool(offset) == bool(training & held_out)
    assert not training & {level + offset for level in held_out}
    assert max(held_out) + offset < 1


@pytest.mark.parametrize("field", [RANGE, {"normal": [1.5, 0.2]}])
@pytest.mark.parametrize(("size", "count"), [(200, 1000), (1000, 1000), (60, 20), (7, 5), (1, 1)])
def test_quantiles_of_any_two_sizes_are_disjoint(size, count, field):
    train, held_out = make_quantile_data(size, count, field=field)
    assert (len(train), len(held_out)) == (size, count)
    assert compute_minimum_cost(train, held_out) > 1e-10


def test_quantiles_in_two_dimensions_are_disjoint():
    train, held_out = make_quantile_data(20, 60, longitudinal={"uniform": [0.1, 0.2]})
    assert len(held_out) == 60 and compute_minimum_cost(train, held_out) > 1e-8


@pytest.mark.parametrize("slope", [0.4, -0.4])
@pytest.mark.parametrize(("size", "count"), [(10, 20), (20, 20), (5, 15)])
def test_exact_generator_has_no_model_error(size, count, slope):
    params = np.zeros((2, 1, 2, 6))
    params[1] = slope
    generator = tnr.Generator(tnr.Staircase(), params)
    computed = make_quantile_data(size, count)[1]
    exact = generator.states(np.sign(slope) * (2 * computed.labels["field"] - 3))
    held_out = tnr.Ensemble.from_dense(exact.to_dense(), computed.labels)
    held_out.provenance = computed.provenance
    assert compute_model_error(generator, held_out, count) < 1e-12


@pytest.mark.parametrize("seed", range(3))
def test_repeated_couplings_are_split_together(seed):
    fields = [1.0, 1.2, 1.4, 1.6, 1.8] * 3
    train, held_out = tnr.make_data({"data": CHAIN | {"field": fields}, "seed": seed})
    assert (len(train), len(held_out)) == (12, 3)
    assert compute_minimum_cost(train, held_out) > 1e-4


def test_repeated_states_of_a_file_are_split_together(tmp_path, vectors):
    np.save(tmp_path / "states.npy", np.vstack([vectors, 3j * vectors.astype(np.complex64)]))
    train, held_out = tnr.make_data({"data": {"kind": "file", "path": tmp_path / "states.npy"}})
    assert (len(train), len(held_out)) == (16, 4)
    assert compute_minimum_cost(train, held_out) > 1e-2


def test_training_states_are_removed_from_a_held_out_file(tmp_path, vectors):
    np.save(tmp_path / "a.npy", vectors[:6])
    np.save(tmp_path / "b.npy", -vectors[4:])
    data = {"kind": "file", "path": tmp_path / "a.npy", "held_out": tmp_path / "b.npy"}
    with pytest.warns(UserWarning, match="2 of the 6 held-out states"):
        train, held_out = tnr.make_data({"data": data})
    assert len(held_out) == 4 and compute_minimum_cost(train, held_out) > 1e-2


def test_run_rejects_data_without_a_new_held_out_state(tmp_path, vectors):
    with pytest.raises(ValueError, match="3 of the 3 held-out states"):
        tnr.run({"data": CHAIN | {"field": RANGE}}, tmp_path, data=(vectors, vectors[:3]))


@pytest.mark.parametrize(
    "data",
    [
        CHAIN | {"field": 1.5},
        CHAIN | {"field": [1.5] * 5},
        CHAIN | {"field": {"uniform": [1.5, 1.5]}},
        {"kind": "pauli", "qubits": 3, "terms": {"X": "g"}, "couplings": {"g": [1, 2, 3]}},
    ],
)
def test_one_distinct_state_gives_a_warning(data):
    with pytest.warns(UserWarning, match="one distinct state"):
        train, held_out = tnr.make_data({"data": data})
    assert held_out is train


def test_two_listed_couplings_give_a_warning_about_ranges():
    with pytest.warns(UserWarning, match=r"write { uniform = \[1.0, 2.0\] }"):
        tnr.make_data({"data": CHAIN | {"field": [1, 2]}})
