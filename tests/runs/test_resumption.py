"""A run that was killed or interrupted continues from its checkpoint."""

import json
import shutil

import numpy as np
import pytest

import tnreupload as tnr
from tnreupload.runs import job, output_directory, resumption

CONFIG = {
    "data": {"kind": "tfim", "qubits": 8, "field": {"uniform": [1, 2]}, "size": 10},
    "circuit": {"layers": 2},
    "fit": {"steps": 120},
    "evaluate": {"samples": 10, "held_out": 10, "figures": False},
}
KILLED_STEP = 90


def run_with_callback(callback, *arguments, **options):
    def fit_with_callback(*fit_arguments, **fit_options):
        return tnr.fit(*fit_arguments, **fit_options, callbacks=[callback])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(job, "fit", fit_with_callback)
        patch.setattr(resumption, "_MAX_TIME_FRACTION", np.inf)
        return tnr.run(*arguments, **options)


def run_and_copy(config, directory, copy, **options):
    """Run a job to its end, and copy the directory as a kill at `KILLED_STEP` would leave it."""

    def copy_directory(step):
        if step.step == KILLED_STEP:
            shutil.copytree(directory, copy)

    return run_with_callback(copy_directory, config, directory, **options)


@pytest.fixture(scope="module")
def directories(tmp_path_factory):
    root = tmp_path_factory.mktemp("jobs")
    run_and_copy(CONFIG, root / "finished", root / "killed")
    return root


@pytest.fixture
def killed(directories, tmp_path):
    return shutil.copytree(directories / "killed", tmp_path / "killed")


def assert_job_resumes(config, directory, finished, **options):
    steps = []
    report = run_with_callback(steps.append, config, directory, **options)
    assert 1 < steps[0].step <= KILLED_STEP
    assert {path.name for path in directory.iterdir()} == set(report["files"])
    actual, expected = (tnr.load(path / "model.h5").params for path in (directory, finished))
    assert np.array_equal(actual, expected)
    return report


def test_killed_run_resumes_with_its_data_and_its_times(directories, killed, monkeypatch):
    monkeypatch.setattr(job, "make_data", None)
    record = json.loads((killed / ".unfinished.json").read_text())
    record["usage"]["seconds"]["train"] += 1000
    (killed / ".unfinished.json").write_text(json.dumps(record))
    report = assert_job_resumes(CONFIG, killed, directories / "finished")
    assert report["seconds"]["train"] > 1000
    assert report["seconds"]["data"] > record["usage"]["seconds"]["data"]


def test_killed_replacement_resumes_when_it_is_forced_again(directories, tmp_path):
    config, killed = CONFIG | {"seed": 1}, tmp_path / "killed"
    finished = shutil.copytree(directories / "finished", tmp_path / "finished")
    run_and_copy(config, finished, killed, force=True)
    with pytest.raises(FileExistsError, match=r"report\.json exists"):
        tnr.run(config, killed)
    assert_job_resumes(config, killed, finished, force=True)


def test_interrupted_run_resumes(directories, tmp_path):
    def raise_interrupt(step):
        if step.step == KILLED_STEP:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt, match="Repeat the command"):
        run_with_callback(raise_interrupt, CONFIG, tmp_path)
    assert_job_resumes(CONFIG, tmp_path, directories / "finished")


def test_other_settings_or_another_version_do_not_resume(killed, monkeypatch):
    with pytest.raises(FileExistsError, match="unfinished job of other settings"):
        tnr.run(CONFIG | {"seed": 1}, killed)
    monkeypatch.setattr(output_directory, "__version__", "99.0")
    with pytest.raises(FileExistsError, match=f"unfinished job of tnreupload {tnr.__version__}"):
        tnr.run(CONFIG, killed)


def test_damaged_checkpoint_is_replaced_only_by_force(killed):
    (killed / ".checkpoint.h5").write_bytes(b"damaged")
    with pytest.raises(FileExistsError, match="checkpoint is damaged"):
        tnr.run(CONFIG, killed)
    steps = []
    run_with_callback(steps.append, CONFIG, killed, force=True)
    assert steps[0].step == 1
