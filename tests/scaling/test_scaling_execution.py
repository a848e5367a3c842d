"""Complete studies, in real processes and on a Dask cluster on loopback."""

import contextlib
import json
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from study_command import invoke_command, read_results

import tnreupload as tnr
from tnreupload.studies.study import Study

ROOT = Path(__file__).parents[2]
BASE = """
[base]
circuit = { layers = 1, degree = 2 }
fit = { steps = 5 }
evaluate = { samples = 20, held_out = 20, figures = false }
"""
STUDY = f"""{BASE}
data = {{ kind = "tfim", qubits = 3, field = {{ uniform = [1, 2] }}, sampling = "quantiles" }}
[sweep]
seed = [0, 1, 2]
"""
METRICS = ("model_error", "wasserstein", "constant_baseline", "training_baseline", "worst_nearest")
TIMEOUT_SECONDS = 300


@pytest.fixture(scope="module")
def study_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("study") / "study.toml"
    path.write_text(STUDY)
    return path


@pytest.fixture(scope="module")
def expected_metrics(study_path):
    """The metrics from direct calls of `run`, each of which generates its own data."""
    points = Study.load(study_path).points
    reports = [tnr.run(point.config, study_path.parent / point.key) for point in points]
    return [[report[name] for name in METRICS] for report in reports]


@pytest.fixture
def start_python(tmp_path):
    processes = []

    def start_process(*arguments, cwd=ROOT):
        with (tmp_path / f"process{len(processes)}.log").open("w") as log:
            command = [sys.executable, *map(str, arguments)]
            processes.append(subprocess.Popen(command, cwd=cwd, stdout=log, stderr=log))
        return processes[-1]

    yield start_process
    for index, process in enumerate(processes):
        process.kill()
        process.wait()
        print((tmp_path / f"process{index}.log").read_text())


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


def find_point_process(parent):
    """Return the child of `parent` that is running a point, or `None`."""
    for child in psutil.Process(parent.pid).children():
        with contextlib.suppress(psutil.Error, OSError, IndexError):
            if json.loads(Path(child.cmdline()[-1], "request.json").read_text())["kind"] == "point":
                return child
    return None


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def assert_metrics_match(output_directory, expected):
    actual = [[float(row[name]) for name in METRICS] for row in read_results(output_directory)]
    np.testing.assert_allclose(actual, expected, rtol=1e-6)


def read_completion_times(directory):
    paths = [*directory.glob("data/*/record.json"), *directory.glob("points/*/report.json")]
    return {path: path.stat().st_mtime_ns for path in paths}


def test_cluster_that_loses_a_worker_matches_direct_runs(
    study_path, expected_metrics, start_python, tmp_path
):
    pytest.importorskip("distributed")

    def start_dask(program, *arguments):
        hide_checkout = "import sys; sys.modules['scaling'] = None"
        code = f"{hide_checkout}; from distributed.cli.dask_{program} import main; main()"
        loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        return start_python("-c", code, *loopback, *arguments, cwd=tmp_path)

    scheduler_file, output = tmp_path / "scheduler.json", tmp_path / "output"
    start_dask("scheduler", "--port", 0, "--scheduler-file", scheduler_file)
    wait_until(lambda: scheduler_file.exists() and scheduler_file.read_text().endswith("}"))
    address = json.loads(scheduler_file.read_text())["address"]
    workers = [start_dask("worker", address, "--nthreads", 1, "--no-nanny") for _ in range(2)]
    command = start_python("-m", "scaling", study_path, "--out", output, "--scheduler", address)

    worker = wait_until(lambda: command.poll() or next(filter(find_point_process, workers), None))
    point_process = find_point_process(worker)
    assert point_process.environ()["OPENBLAS_NUM_THREADS"] == "1"
    worker.kill()
    assert command.wait(2 * TIMEOUT_SECONDS) == 0
    assert has_exited(point_process)
    assert_metrics_match(output, expected_metrics)
    assert len(list(output.glob("data/*"))) == 1
    for row in read_results(output):
        assert tnr.load(output / row["folder"] / "model.h5").resources.cnots == int(row["cnots"])
        assert float(row["seconds_compile"]) > 0  # a reused process would have compiled already
        assert row["version.tnreupload"] == tnr.__version__


def test_killed_study_resumes_from_its_completed_points(
    study_path, expected_metrics, start_python, tmp_path
):
    output = tmp_path / "output"
    without_dask = "import sys; sys.modules['dask'] = sys.modules['distributed'] = None"
    arguments = ["-c", f"{without_dask}; from scaling.__main__ import main; main()", study_path]
    command = start_python(*arguments, "--out", output, "--workers", 1)
    wait_until(lambda: command.poll() or len(read_completion_times(output)) >= 3)
    point_process = wait_until(lambda: command.poll() or find_point_process(command))
    command.kill()
    wait_until(lambda: has_exited(point_process))
    completion_times = read_completion_times(output)
    assert len(completion_times) == 3

    (output / "quality.png").write_bytes(b"a figure of an earlier table")
    command = start_python(*arguments, "--out", output)
    point_process = wait_until(lambda: command.poll() or find_point_process(command))
    command.send_signal(signal.SIGINT)
    assert command.wait(120) == 130
    wait_until(lambda: has_exited(point_process))
    assert sorted(row["status"] for row in read_results(output)) == ["done", "done", "pending"]
    assert not (output / "quality.png").exists()

    result = invoke_command(study_path, "--out", output)
    assert result.exit_code == 0, result.output
    assert "Points to run: 1." in result.stderr and "Warning" not in result.stderr
    assert completion_times.items() < read_completion_times(output).items()
    assert_metrics_match(output, expected_metrics)

    other_path = tmp_path / "other.toml"
    other_path.write_text(STUDY.replace("steps = 5", "steps = 6"))
    assert "Points to run: 3." in invoke_command(other_path, "--out", output, "--dry-run").stdout
    (output / read_results(output)[0]["folder"] / "report.json").write_text("{")
    assert "Points to run: 1." in invoke_command(study_path, "--out", output, "--dry-run").stdout


def test_failed_point_is_recorded_and_the_others_complete(tmp_path):
    np.save(tmp_path / "états.npy", tnr.datasets.cluster(2, 0.1, 10, seed=0).to_dense())
    points = "[[points]]\nfit.condition = 'absent'\n[[points]]\nlabel.note = '=1+1'"
    text = f"{BASE}data = {{ kind = 'file', path = 'états.npy' }}\n{points}"
    (tmp_path / "study.toml").write_text(text, encoding="utf-8")
    output = tmp_path / "output"
    result = invoke_command(tmp_path / "study.toml", "--out", output)
    assert result.exit_code == 1
    assert "1 of 2 points failed" in result.stderr
    failed, done = read_results(output)
    assert (failed["status"], done["status"], done["label.note"]) == ("failed", "done", "'=1+1")
    assert "condition" in failed["error"]
    assert "Traceback" in (output / failed["folder"] / "log.txt").read_text()
    assert (output / "quality.png").stat().st_size


def test_unreachable_scheduler_prints_one_line(study_path, tmp_path, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("tnreupload.studies.dask_backend._CONNECT_TIMEOUT_SECONDS", 0.5)
    with socket.socket() as unconnected_socket:
        unconnected_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unconnected_socket.getsockname()[1]}"
        result = invoke_command(study_path, "--out", tmp_path, "--scheduler", address)
    assert result.exit_code == 1
    assert result.stderr.startswith(f"Error: No Dask scheduler responds at {address}")
    assert len(result.stderr.splitlines()) == 1
