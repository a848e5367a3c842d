"""A conditioned generator is accurate wherever it accepts its input."""

import numpy as np
import pytest
import reference as ref

import tnreupload as tnr


def compute_infidelities(generator, labels):
    """Compare with exact Ising ground states, at rows of (field) or (field, longitudinal)."""
    labels = np.reshape(labels, (len(labels), -1))
    terms = (dict(zip(["ZZ", "X", "Z"], [-1, *-row], strict=False)) for row in labels)
    exact = [ref.compute_ground_state(generator.qubits, each)[1] for each in terms]
    return ref.compute_infidelity(generator.states(labels).to_dense(), exact)


def test_condition_makes_coupling_the_input():
    data = tnr.datasets.tfim(5, tnr.Uniform(1.2, 1.6), size=40, seed=0)
    generator = tnr.fit(data, condition="field").generator
    assert compute_infidelities(generator, [1.2, 1.21, 1.4321, 1.59, 1.6]).max() < 1e-6
    with pytest.raises(ValueError, match=r"field value 1\.7 is outside"):
        generator.states([1.7])
    assert len(generator.states([1.7], extrapolate=True)) == 1


@pytest.fixture(scope="module")
def narrow_generator():
    return tnr.fit(tnr.datasets.tfim(6, np.linspace(1.2, 1.6, 30)), condition="field").generator


@pytest.mark.parametrize(("low", "high"), [(0.8, 2.0), (1.5, 3.0), (1.3, 1.4)])
def test_warm_start_adopts_range_of_new_labels(narrow_generator, low, high):
    data = tnr.datasets.tfim(6, np.linspace(low, high, 30))
    generator = tnr.fit(data, condition="field", start=narrow_generator).generator
    assert generator.noise == tnr.Uniform(low, high)
    assert compute_infidelities(generator, np.linspace(low, high, 14)).max() < 1e-5
    assert generator.is_extrapolation([low - 0.05, high + 0.05]).all()


def test_labels_on_a_line_cover_only_that_line(tmp_path):
    labels = np.linspace([1, 0.05], [2, 0.5], 30)
    result = tnr.fit(tnr.datasets.tfim(6, *labels.T), condition=["field", "longitudinal"])
    tnr.save(tmp_path / "model.h5", result.generator)
    generator = tnr.load(tmp_path / "model.h5")
    assert compute_infidelities(generator, np.linspace(labels[0], labels[-1], 12)).max() < 1e-4
    for point in [1, 0.5], [1.5, 0.3]:
        with pytest.raises(ValueError, match="training labels do not determine"):
            generator.states([point])
    samples = generator.sample(20, seed=0).labels["noise"]
    assert compute_infidelities(generator, samples).max() < 1e-4


def test_gap_between_clusters_is_rejected():
    fields = np.r_[np.linspace(0.4, 0.7, 20), np.linspace(1.6, 1.9, 20)]
    generator = tnr.fit(tnr.datasets.tfim(6, fields), condition="field").generator
    grid = np.linspace(0.4, 1.9, 76)
    is_rejected = generator.is_extrapolation(grid)
    assert is_rejected[(grid > 0.9) & (grid < 1.4)].all()
    assert not is_rejected[(grid <= 0.7) | (grid >= 1.6)].any()
    assert compute_infidelities(generator, grid[~is_rejected]).max() < 2e-4


def test_degree_above_label_count_rejects_inputs_between_labels():
    data = tnr.datasets.tfim(3, np.linspace(1, 2, 5))
    generator = tnr.fit(data, condition="field", circuit=tnr.Staircase(1, 8), steps=20).generator
    assert generator.is_extrapolation([1, 1.1, 1.25]).tolist() == [False, True, False]
