"""An output directory holds the files of one job, whatever happens to a run."""

import dataclasses
import itertools
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tnreupload as tnr
from tnreupload.runs import job
from tnreupload.runs.output_directory import JobWriter, lock_directory

DATA = {"kind": "tfim", "qubits": 3, "field": {"uniform": [1, 2]}, "size": 10}
SIZES = {"samples": 10, "held_out": 10}
OLD_CONFIG = {"data": DATA, "circuit": {"layers": 1}, "fit": {"steps": 5}, "evaluate": SIZES}
NEW_CONFIG = OLD_CONFIG | {"seed": 1, "evaluate": SIZES | {"figures": False}}
RESULTS = {"report.json", "model.h5", "circuit.qasm"}
USER_FILES = {"notes.txt": b"user data"}

# Kills a forked writer before its first file operation, then before its second, and so on.
KILL_SCRIPT = """
import itertools, os, shutil, signal, sys
from pathlib import Path
from tnreupload.runs.output_directory import JobWriter, lock_directory

for limit in itertools.count():
    directory = shutil.copytree(sys.argv[1], Path(sys.argv[2], str(limit)))
    if not os.fork():
        counter = itertools.count()
        def kill_process(event, _):
            if event.startswith(("open", "os.")) and next(counter) == limit:
                signal.raise_signal(signal.SIGKILL)
        sys.addaudithook(kill_process)
        with lock_directory(directory):
            names = ["report.json", "model.h5", "train.h5"]
            writer = JobWriter(directory, names, [], {}, force=True)
            for name in "model.h5", "train.h5":
                writer.prepare_path(name).write_text("new")
            writer.publish_job({"config": {}})
        os._exit(0)
    if not os.WIFSIGNALED(os.wait()[1]):
        break
"""


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.glob("[!.]*")}


@pytest.fixture(scope="module")
def old_job(tmp_path_factory):
    directory = tmp_path_factory.mktemp("old_job")
    (directory / "notes.txt").write_bytes(USER_FILES["notes.txt"])
    tnr.run(OLD_CONFIG, directory)
    return directory


@pytest.fixture(scope="module")
def fit_result(old_job):
    return tnr.fit(tnr.load(old_job / "train.h5"), circuit=tnr.Staircase(1), steps=3)


@pytest.fixture
def out(old_job, fit_result, tmp_path, monkeypatch):
    """A copy of the finished job. Further runs skip training."""
    monkeypatch.setattr(job, "fit", lambda *_, **__: fit_result)
    return shutil.copytree(old_job, tmp_path / "out")


def test_kill_at_any_file_operation_leaves_one_job(old_job, tmp_path):
    subprocess.run([sys.executable, "-c", KILL_SCRIPT, old_job, tmp_path], check=True)
    directories = sorted(tmp_path.iterdir(), key=lambda path: int(path.name))
    old, new = read_files(old_job), read_files(directories[-1])
    assert set(new) == {"report.json", "model.h5", "train.h5", "notes.txt"}
    outcomes = []
    for directory in directories:
        files = read_files(directory)
        assert USER_FILES.items() <= files.items()
        assert files.items() <= old.items() or files.items() <= new.items()
        assert "report.json" not in files or files in (old, new)
        with lock_directory(directory), pytest.raises(FileExistsError, match="force"):
            JobWriter(directory, RESULTS, [], {}, force=False)
        outcomes.append(read_files(directory))
    assert [files for files, _ in itertools.groupby(outcomes)] == [old, new]


@pytest.mark.parametrize("stage", ["make_data", "fit", "build_report"])
def test_interrupt_keeps_the_old_job(out, old_job, monkeypatch, stage):
    def raise_interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(job, stage, raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        tnr.run(NEW_CONFIG, out, force=True)
    assert read_files(out) == read_files(old_job)


def test_interrupted_training_saves_its_model_apart(out, old_job, fit_result, monkeypatch):
    interrupted = dataclasses.replace(fit_result, stop=tnr.Stop.INTERRUPTED)
    monkeypatch.setattr(job, "fit", lambda *_, **__: interrupted)
    with pytest.raises(KeyboardInterrupt) as error:
        tnr.run(NEW_CONFIG, out, force=True)
    model_path = Path(str(error.value).partition(" is in ")[2].removesuffix("."))
    assert tnr.load(model_path).qubits == 3 and read_files(out) == read_files(old_job)
    data = {"kind": "file", "path": model_path.with_name("train.h5")}
    with pytest.raises(FileExistsError, match="would replace its input"):
        tnr.run(NEW_CONFIG | {"data": data}, out, force=True)


@pytest.mark.parametrize("lists_files", [True, False])
def test_forced_run_removes_every_file_of_the_old_job(out, lists_files):
    if not lists_files:
        report = json.loads((out / "report.json").read_text())
        del report["files"]
        (out / "report.json").write_text(json.dumps(report))
    data = tnr.make_data({"data": {"kind": "tfim", "qubits": 3, "field": [1, 2, 3]}})
    tnr.run(NEW_CONFIG, out, force=True, data=data)
    assert {path.name for path in out.iterdir()} == RESULTS | {"notes.txt"}


def test_unfinished_job_is_not_mixed_with_the_next(out, old_job, tmp_path, monkeypatch):
    directory = tmp_path / "unfinished"
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(job, "fit", lambda *_, **__: 1 / 0)
        tnr.run(NEW_CONFIG, directory)
    config = NEW_CONFIG | {"data": {"kind": "file", "path": old_job / "train.h5"}}
    with pytest.raises(FileExistsError, match=r"train\.h5 exists"):
        tnr.run(config, directory)
    tnr.run(config, directory, force=True)
    assert {path.name for path in directory.iterdir()} == RESULTS


def test_input_in_the_directory_is_kept_while_a_job_uses_it(out, old_job):
    tnr.run(NEW_CONFIG | {"data": {"kind": "file", "path": out / "train.h5"}}, out, force=True)
    assert set(read_files(out)) == RESULTS | {"notes.txt", "train.h5"}
    assert read_files(out)["train.h5"] == read_files(old_job)["train.h5"]
    other = {"kind": "file", "path": old_job / "held_out.h5"}
    tnr.run(NEW_CONFIG | {"data": other}, out, force=True)
    assert set(read_files(out)) == RESULTS | {"notes.txt"}


def test_data_loaded_from_the_directory_is_kept(out):
    data = tnr.load(out / "train.h5"), tnr.load(out / "held_out.h5")
    tnr.run(NEW_CONFIG, out, force=True, data=data)
    assert set(read_files(out)) == RESULTS | {"notes.txt", "train.h5", "held_out.h5"}


def test_user_files_with_the_names_of_job_files_are_kept(out):
    for name in RESULTS:
        (out / name).unlink()
    user_files = read_files(out)
    config = NEW_CONFIG | {"data": {"kind": "file", "path": out / "train.h5"}}
    for force in False, True:
        tnr.run(config, out, force=force)
    assert user_files.items() <= read_files(out).items()


def test_second_writer_is_rejected(out, fit_result, monkeypatch):
    def start_second_run(*_, **__):
        for _attempt in range(2):  # a rejected run must not release the lock
            with pytest.raises(FileExistsError, match="Another run"):
                tnr.run(OLD_CONFIG, out, force=True)
        return fit_result

    monkeypatch.setattr(job, "fit", start_second_run)
    report = tnr.run(NEW_CONFIG, out, force=True)
    assert json.loads((out / "report.json").read_text()) == report
