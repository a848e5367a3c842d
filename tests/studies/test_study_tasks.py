"""The resource limits, ordering and input checks of a study's tasks."""

import threading

import numpy as np
import pytest

import tnreupload as tnr
from tnreupload import _memory
from tnreupload.studies import dispatch, local_backend, resources
from tnreupload.studies.process import TaskOutcome, run_task
from tnreupload.studies.store import Store
from tnreupload.studies.study import Study
from tnreupload.studies.tasks import Task


def test_memory_limit_of_the_process_bounds_the_worker_count(monkeypatch):
    monkeypatch.setattr(_memory, "get_available_memory", lambda: 2.5e9)
    assert resources.select_worker_count([1e9] * 5, None, 8) == 2
    with pytest.raises(tnr.LimitError, match="worker_count=2"):
        resources.select_worker_count([1e9] * 5, 3, 8)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, 64),
        ({"cpu.max": "max 100000"}, 64),
        ({"cpu.max": "250000 100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
    ],
)
def test_cpu_count_respects_a_container_quota(tmp_path, monkeypatch, files, expected):
    (tmp_path / "cpu").mkdir()
    for name, content in files.items():
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(resources, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr("os.process_cpu_count", lambda: 64)
    assert resources.count_available_cpus() == expected


def test_local_backend_starts_queued_tasks_by_priority_and_reports_errors(tmp_path, monkeypatch):
    all_submitted = threading.Event()

    def run_fake_task(*_):
        assert all_submitted.wait(60)
        return TaskOutcome()

    monkeypatch.setattr(local_backend, "run_task", run_fake_task)
    task = Task("check", {}, thread_count=1)
    with local_backend.open_local_backend(1) as backend:
        for priority in 9, 1, 3, 2:
            backend.submit_task(str(priority), task, [], priority)
        backend.submit_task("unreadable", task, [{"input": tmp_path / "absent"}], 0)
        all_submitted.set()
        outcomes = dict(backend.iter_events())
    assert list(outcomes) == ["9", "3", "2", "1", "unreadable"]
    assert outcomes["unreadable"].error.startswith("FileNotFoundError")


def test_worker_rejects_a_task_from_another_package_version():
    task = Task("check", {"configs": {}}, thread_count=1, version="0.0.1")
    assert "but the study runs 0.0.1" in run_task(task, {}, lambda: False).error


def test_input_file_that_changes_during_a_study_fails_its_points(tmp_path):
    (tmp_path / "study.toml").write_text('[base.data]\nkind = "file"\npath = "states.npy"')
    np.save(tmp_path / "states.npy", np.eye(4))
    [point] = Study.load(tmp_path / "study.toml").points
    np.save(tmp_path / "states.npy", np.eye(4)[:3])
    store = Store(tmp_path / "output")
    with local_backend.open_local_backend(1) as backend:
        assert list(dispatch.run_points(backend, store, {point: 1}, thread_count=1)) == [point]
    assert "`data.path` changed" in store.read_error(point)
    assert store.read_dataset_record(point) is None
