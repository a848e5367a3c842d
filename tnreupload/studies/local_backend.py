"""Runs tasks on this machine, with the standard library."""

import contextlib
import itertools
import queue
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .process import TaskCheckpoint, TaskEvent, TaskOutcome, read_files, run_task
from .tasks import Task

type Paths = dict[str, Path]


@contextlib.contextmanager
def open_local_backend(worker_count: int) -> Iterator[LocalBackend]:
    """Yield a backend that runs `worker_count` tasks at once. Kill its tasks on exit."""
    pool, cancelled = ThreadPoolExecutor(worker_count), threading.Event()
    try:
        yield LocalBackend(pool, cancelled)
    finally:
        cancelled.set()
        pool.shutdown(cancel_futures=True)


class LocalBackend:
    """A `Backend` in which each thread of `pool` supervises one task's process at a time."""

    def __init__(self, pool: ThreadPoolExecutor, cancelled: threading.Event) -> None:
        self._pool, self._cancelled = pool, cancelled
        self._queued: queue.PriorityQueue[tuple[float, int, str, Task, Paths]]
        self._queued = queue.PriorityQueue()
        self._events: queue.SimpleQueue[tuple[str, TaskEvent]] = queue.SimpleQueue()
        self._sequence_numbers = itertools.count()
        self._pending_count = 0

    def share_files(self, paths: Paths, priority: float) -> Paths:
        return paths

    def submit_task(
        self, task_id: str, task: Task, file_sets: Sequence[Paths], priority: float
    ) -> None:
        files = {name: path for paths in file_sets for name, path in paths.items()}
        # The pool is first in, first out, so each of its calls takes the best queued task.
        self._queued.put((-priority, next(self._sequence_numbers), task_id, task, files))
        self._pending_count += 1
        self._pool.submit(self._run_next_task)

    def iter_events(self) -> Iterator[tuple[str, TaskEvent]]:
        while self._pending_count:
            task_id, event = self._events.get()
            self._pending_count -= isinstance(event, TaskOutcome)
            yield task_id, event

    def _run_next_task(self) -> None:
        *_, task_id, task, paths = self._queued.get()

        def report_checkpoint(checkpoint: TaskCheckpoint) -> None:
            self._events.put((task_id, checkpoint))

        try:
            outcome = run_task(task, read_files(paths), self._cancelled.is_set, report_checkpoint)
        except Exception as error:  # such as a full disk, which must not block `iter_events`
            outcome = TaskOutcome.from_exception(error)
        self._events.put((task_id, outcome))
