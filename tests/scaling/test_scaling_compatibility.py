"""A study directory that version 0.1.0 wrote keeps its results."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from study_command import invoke_command, read_results

import tnreupload as tnr

FIXTURE = Path(__file__).parent / "study-0.1.0"


@pytest.fixture
def directory(tmp_path):
    return shutil.copytree(FIXTURE, tmp_path / "study")


def assert_old_results_are_kept(output_directory):
    [expected_row] = read_results(FIXTURE / "output")
    assert expected_row.items() <= read_results(output_directory)[0].items()
    paths = list((FIXTURE / "output").glob("*/*/*"))
    assert len(paths) == 5
    for path in paths:
        copy = output_directory / path.relative_to(FIXTURE / "output")
        assert copy.read_bytes() == path.read_bytes()


def test_old_results_are_tabulated_without_a_run_and_with_a_warning(directory):
    (directory / "output" / "results.csv").unlink()
    result = invoke_command(directory / "study.toml", "--out", directory / "output")
    assert result.exit_code == 0, result.output
    assert "1 of 1 points are done" in result.stderr and "Points to run" not in result.stderr
    assert "another version of tnreupload (0.1.0) computed 1 of these results" in result.stderr
    assert_old_results_are_kept(directory / "output")
    [row] = read_results(directory / "output")
    model = tnr.load(directory / "output" / row["folder"] / "model.h5")
    assert model.resources.cnots == int(row["cnots"])
    assert len(tnr.load(directory / "output" / row["dataset"] / "train.h5")) == 4


def test_new_point_gets_a_new_dataset_beside_the_old_one(directory):
    study_path, output_directory = directory / "study.toml", directory / "output"
    study_path.write_text(study_path.read_text().replace("seed = [0]", "seed = [0, 1]"))
    result = invoke_command(study_path, "--out", output_directory)
    assert result.exit_code == 0, result.output
    assert "Points to run: 1." in result.stderr
    assert_old_results_are_kept(output_directory)
    old_row, new_row = read_results(output_directory)
    assert new_row["dataset"] != old_row["dataset"]
    assert (output_directory / "exponents.csv").read_text().startswith("version.tnreupload,")
    training_fields, held_out_fields = (
        tnr.load(output_directory / new_row["dataset"] / name).labels["field"]
        for name in ("train.h5", "held_out.h5")
    )
    assert np.abs(training_fields[:, None] - held_out_fields).min() > 1e-6
