"""Runs tasks on a Dask cluster. Files travel as bytes, so no file system is shared."""

import contextlib
import functools
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from pathlib import Path

import dask
import distributed

from .process import (
    POLL_INTERVAL_SECONDS,
    TaskCheckpoint,
    TaskEvent,
    TaskOutcome,
    read_files,
    run_task,
)
from .tasks import Task

_CONNECT_TIMEOUT_SECONDS = 10.0
# A dataset is part of the task graph on purpose: unlike scattered data, it outlives a worker.
_DASK_SETTINGS = {"distributed.admin.large-graph-warning-threshold": "1TB"}
_CHECKPOINT_INTERVAL_SECONDS = 2.0

_checkpoints: dict[str, TaskCheckpoint] = {}
"""On a worker: the latest checkpoint of each running Dask task, until its client takes it."""


@contextlib.contextmanager
def open_dask_backend(address: str) -> Iterator[DaskBackend]:
    """Yield a backend for the scheduler at `address`. Cancel its tasks on exit."""
    with dask.config.set(_DASK_SETTINGS):
        try:
            client = distributed.Client(address, timeout=_CONNECT_TIMEOUT_SECONDS)
        except (OSError, ValueError) as error:
            raise ConnectionError(
                f"No Dask scheduler responds at {address}: {error}. Check `scheduler`."
            ) from None
        with client:
            yield DaskBackend(client)


class DaskBackend:
    """A `Backend` in which each Dask thread supervises one task's process at a time."""

    def __init__(self, client: distributed.Client) -> None:
        self._client = client
        self._task_ids: dict[distributed.Future, str] = {}
        self._completed = distributed.as_completed(loop=client.loop)

    def has_workers(self) -> bool:
        return bool(self._client.nthreads())

    def share_files(self, paths: dict[str, Path], priority: float) -> distributed.Future:
        return self._client.submit(dict, read_files(paths), pure=False, priority=priority)

    def submit_task(
        self, task_id: str, task: Task, file_sets: Sequence[distributed.Future], priority: float
    ) -> None:
        future = self._client.submit(
            run_study_task, task, *file_sets, pure=False, priority=priority
        )
        self._task_ids[future] = task_id
        self._completed.add(future)

    def iter_events(self) -> Iterator[tuple[str, TaskEvent]]:
        last_fetch_time = time.monotonic()
        while self._task_ids:
            for future in self._completed.next_batch(block=False):
                yield self._task_ids.pop(future), _fetch_outcome(future)
            time.sleep(POLL_INTERVAL_SECONDS)
            if time.monotonic() > last_fetch_time + _CHECKPOINT_INTERVAL_SECONDS:
                yield from self._fetch_checkpoints()
                last_fetch_time = time.monotonic()

    def _fetch_checkpoints(self) -> Iterator[tuple[str, TaskCheckpoint]]:
        task_ids = {future.key: task_id for future, task_id in self._task_ids.items()}
        try:
            replies = self._client.run(take_checkpoints, list(task_ids), on_error="ignore")
        except Exception:  # a lost scheduler also fails the futures, which report it
            return
        for checkpoints in replies.values():
            yield from ((task_ids[key], checkpoint) for key, checkpoint in checkpoints.items())


def take_checkpoints(keys: list[str]) -> dict[str, TaskCheckpoint]:
    """On a worker, remove and return the checkpoints of the Dask tasks `keys`."""
    return {key: checkpoint for key in keys if (checkpoint := _checkpoints.pop(key, None))}


def run_study_task(task: Task, *file_sets: dict[str, bytes]) -> TaskOutcome:
    """Run `task` on a Dask worker, until it ends, is cancelled or the worker closes."""
    worker = distributed.get_worker()
    dask_task = worker.state.tasks[worker.get_current_task()]

    def is_cancelled() -> bool:
        return dask_task.state == "cancelled" or worker.status.name in ("closing", "closed")

    files = {name: content for contents in file_sets for name, content in contents.items()}
    keep_checkpoint = functools.partial(_checkpoints.__setitem__, str(dask_task.key))
    try:
        return run_task(task, files, is_cancelled, keep_checkpoint)
    except CancelledError:
        raise distributed.Reschedule from None
    finally:
        _checkpoints.pop(str(dask_task.key), None)


def _fetch_outcome(future: distributed.Future) -> TaskOutcome:
    try:
        outcome: TaskOutcome = future.result()
    except CancelledError:
        raise ConnectionError(
            "The connection to the scheduler was lost. Repeat the command to resume."
        ) from None
    except Exception as error:  # its workers died repeatedly, or their disk is full
        outcome = TaskOutcome.from_exception(error)
    finally:
        future.release()
    return outcome
