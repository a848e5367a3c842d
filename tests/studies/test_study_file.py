"""The expansion of a study's file to points, and the keys of those points."""

from pathlib import Path

import numpy as np
import pytest

import tnreupload as tnr
from tnreupload.studies.study import Study

SHIPPED_DIRECTORY = Path(__file__).parents[2] / "scaling" / "studies"
BASE = '[base]\ndata = { kind = "tfim", qubits = 4, field = { uniform = [1.3, 1.5] } }\n'


@pytest.fixture
def load_study(tmp_path):
    def load_text(text, encoding="utf-8"):
        (tmp_path / "study.toml").write_bytes(text.encode(encoding))
        return Study.load(tmp_path / "study.toml")

    return load_text


def select_columns(study, *names):
    return [tuple(point.columns.get(name) for name in names) for point in study.points]


@pytest.mark.parametrize("path", sorted(SHIPPED_DIRECTORY.glob("*.toml")), ids=lambda p: p.stem)
def test_shipped_studies_have_curves_with_several_seeds(path):
    study = Study.load(path)
    assert len(set(select_columns(study, study.figure.x))) >= 3
    assert len(set(select_columns(study, "seed"))) >= 2
    assert len(study.figure.series) <= 1


def test_critical_study_fields_match_their_labels():
    study = Study.load(SHIPPED_DIRECTORY / "critical.toml")
    columns = ("label.a", "data.qubits", "data.field.low", "data.field.high")
    for a, qubits, *field_range in select_columns(study, *columns):
        assert field_range == pytest.approx([1 + a / qubits, 1 + (a + 2) / qubits])


@pytest.mark.parametrize("axis", ["data.qubits", '"data.qubits"'])
def test_sweep_expands_to_a_product_with_crlf_and_bom(load_study, axis):
    text = f"{BASE}[sweep]\n{axis} = [5, 6, 5]\nseed = [0, 1]\n".replace("\n", "\r\n")
    study = load_study(text, "utf-8-sig")
    assert select_columns(study, "data.qubits", "seed") == [(5, 0), (5, 1), (6, 0), (6, 1)]
    assert (study.figure.x, study.figure.series) == ("data.qubits", [])


def test_point_overrides_the_sweep_and_replaces_a_distribution(load_study):
    points = "[[points]]\nseed = 7\n[[points]]\ndata.field.normal = [1.4, 0.1]\n"
    study = load_study(f"{BASE}[sweep]\nseed = [0, 1]\n{points}")
    actual = select_columns(study, "seed", "data.field.low", "data.field.mean")
    assert actual == [(7, 1.3, None), (0, None, 1.4), (1, None, 1.4)]


def test_only_seeds_are_averaged(load_study):
    sweep = '[sweep]\ndata.qubits = [4, 5]\nfit.cost = ["log", "linear"]\nseed = [0, 1]\n'
    assert load_study(BASE + sweep).figure.series == ["fit.cost"]


def test_key_depends_on_settings_but_not_on_explicit_defaults_or_labels(load_study):
    def compute_key(text):
        return load_study(BASE + text).points[0].key

    explicit_defaults = "seed = 0\nfit = { cost = 'log' }\n[[points]]\nlabel.a = 1"
    assert compute_key("") == compute_key(explicit_defaults)
    changes = ["", "seed = 1", "fit.steps = 9", "circuit.degree = 2", "evaluate.samples = 9"]
    assert len(set(map(compute_key, changes))) == len(changes)


def test_keys_depend_on_the_content_of_an_input_file(load_study, tmp_path):
    keys = []
    for states in np.eye(2), np.eye(2), np.ones((2, 2)):
        np.save(tmp_path / "states.npy", states)
        [point] = load_study('[base.data]\nkind = "file"\npath = "states.npy"').points
        keys.append({point.key, point.data_key})
    assert keys[0] == keys[1]
    assert keys[0].isdisjoint(keys[2])


@pytest.mark.parametrize(
    "data",
    [
        "sampling = 'quantiles'",
        "sampling = 'quantiles', longitudinal = { uniform = [0.1, 0.2] }",
        "sampling = 'quantiles', field = { uniform = [1, 2], dims = 4 }",
        "sampling = 'quantiles', field = [1.1, 1.2, 1.3, 1.4]",
        "sampling = 'random'",
    ],
)
@pytest.mark.parametrize("held_out_count", [2, 4])
def test_seeds_share_a_dataset_exactly_when_its_states_are_equal(load_study, data, held_out_count):
    entry = f"[[points]]\nevaluate.held_out = {held_out_count}\ndata = {{ size = 4, {data} }}"
    points = load_study(f"{BASE}[sweep]\nseed = [0, 1]\n{entry}").points
    energies = [
        np.concatenate([ensemble.energies for ensemble in tnr.make_data(point.config)])
        for point in points
    ]
    assert (points[0].data_key == points[1].data_key) == np.array_equal(*energies)
