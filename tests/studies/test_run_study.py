"""`run_study`, and the starter study of the command line."""

import json
import subprocess
import sys
import time

import pytest
from click.testing import CliRunner

import tnreupload as tnr
from tnreupload.cli import main
from tnreupload.studies.study import Study

STUDY = {
    "base": {
        "data": {"kind": "tfim", "qubits": 6, "field": {"uniform": [1, 2]}, "size": 10},
        "circuit": {"layers": 1},
        "fit": {"steps": 1500, "optimizer": "adam"},
        "evaluate": {"samples": 10, "held_out": 10, "figures": False},
    }
}


def kill_after_first_checkpoint(output_directory, scheduler):
    """Kill a study, and return the path of its point's record."""
    call = f"run_study({STUDY}, {str(output_directory)!r}, scheduler={scheduler!r})"
    with subprocess.Popen([sys.executable, "-c", f"import tnreupload; tnreupload.{call}"]) as study:
        while not (paths := list(output_directory.glob("points/*/.unfinished.json"))):
            assert study.poll() is None
            time.sleep(0.02)
        study.kill()
    return paths[0]


@pytest.fixture(params=["local", "dask"])
def scheduler(request):
    if request.param == "local":
        yield None
        return
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "protocol": "tcp"}
    with distributed.LocalCluster(processes=False, dashboard_address=None, **options) as cluster:
        yield cluster.scheduler_address


def test_killed_point_resumes_from_its_checkpoint(tmp_path, scheduler, capsys):
    path = kill_after_first_checkpoint(tmp_path, scheduler)
    record = json.loads(path.read_text())
    # A fit that starts again discards this time.
    record["usage"]["seconds"]["train"] = 1000
    path.write_text(json.dumps(record))
    [row] = tnr.run_study(STUDY, tmp_path, scheduler=scheduler, progress=True)
    assert "Points that resume from a checkpoint: 1." in capsys.readouterr().err
    assert (row["status"], row["steps"]) == ("done", 1500)
    assert row["seconds_train"] > 999
    assert not list(path.parent.glob(".*"))


def test_checkpoint_of_another_version_is_not_resumed(tmp_path, capsys):
    study = {"base": STUDY["base"] | {"fit": {"steps": 2}}}
    directory = tmp_path / "points" / Study.from_dict(study, tmp_path).points[0].key
    directory.mkdir(parents=True)
    (directory / ".unfinished.json").write_text('{"version": "0.0.1"}')
    with pytest.warns(UserWarning, match=r"\(0\.0\.1\) left 1 of these points unfinished"):
        [row] = tnr.run_study(study, tmp_path, progress=True)
    assert row["status"] == "done" and "resume" not in capsys.readouterr().err


def test_starter_study_is_valid(tmp_path):
    path, runner = str(tmp_path / "study.toml"), CliRunner()
    assert "tnreupload study" in runner.invoke(main, ["init", "--study", path]).stderr
    result = runner.invoke(main, ["study", path, "--dry-run"])
    assert result.exit_code == 0 and "Points to run: 3." in result.stdout
    result = runner.invoke(main, ["study", path, "--out", tmp_path, "--scheduler", " "])
    assert result.stderr == "Error: Give either --workers, or --scheduler with an address.\n"


@pytest.mark.parametrize(
    ("study", "options", "message"),
    [
        (3, {}, "`study` must be a path or a dict, got 3"),
        (STUDY | {"swep": {}}, {}, "Did you mean 'sweep'"),
        (STUDY, {"worker_count": 0}, "`worker_count` must be an integer >= 1, got 0"),
    ],
)
def test_invalid_argument_writes_nothing(tmp_path, study, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tnr.run_study(study, tmp_path / "output", **options)
    assert not (tmp_path / "output").exists()
