"""Runs a task in a child process, in a temporary directory, and collects its files."""

import contextlib
import dataclasses
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from pathlib import Path

import psutil

from ..runs.output_directory import RESUMPTION_FILES
from . import tasks
from .tasks import Task

_THREAD_COUNT_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
    "RAYON_NUM_THREADS",
    "PJRT_NPROC",  # the thread pool of JAX's compiler and runtime
)
# JAX would otherwise allocate most of a GPU's memory to the first point that starts.
_DEFAULT_ENVIRONMENT = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
POLL_INTERVAL_SECONDS = 0.05


@dataclasses.dataclass(frozen=True)
class TaskOutcome:
    """The result of a task, which refers to no file system.

    Attributes:
        files: The content of each output file, by name.
        log: The process's stdout and stderr.
        peak_memory: Its largest sampled resident size in bytes.
        error: Why it failed, or `None` if it succeeded.
    """

    files: dict[str, bytes] = dataclasses.field(default_factory=dict)
    log: bytes = b""
    peak_memory: int = 0
    error: str | None = None

    @classmethod
    def from_exception(cls, error: Exception) -> TaskOutcome:
        return cls(error=f"{type(error).__name__}: {error}")


@dataclasses.dataclass(frozen=True)
class TaskCheckpoint:
    """The files from which a running point can be resumed."""

    files: dict[str, bytes]


type TaskEvent = TaskOutcome | TaskCheckpoint


class _CheckpointWatcher:
    """Reads each new checkpoint of a task. Its files are replaced atomically."""

    def __init__(self, directory: Path, report: Callable[[TaskCheckpoint], None]) -> None:
        self._paths = {name: directory / name for name in RESUMPTION_FILES}
        self._report = report
        self._modification_times: list[int] = []

    def report_change(self) -> None:
        with contextlib.suppress(FileNotFoundError):  # none is written yet, or the run has ended
            times = [path.stat().st_mtime_ns for path in self._paths.values()]
            if times != self._modification_times:
                self._report(TaskCheckpoint(read_files(self._paths)))
                self._modification_times = times


def run_task(
    task: Task,
    files: dict[str, bytes],
    is_cancelled: Callable[[], bool],
    report_checkpoint: Callable[[TaskCheckpoint], None] = lambda checkpoint: None,
) -> TaskOutcome:
    """Run `task` on the input `files`, and pass each of its checkpoints to `report_checkpoint`.

    Raises:
        CancelledError: `is_cancelled` returned true, and the process was killed.
    """
    with tempfile.TemporaryDirectory(prefix="tnreupload-") as directory_name:
        directory = Path(directory_name)
        _write_inputs(directory, task, files)
        watcher = _CheckpointWatcher(directory / tasks.OUTPUT_DIRECTORY, report_checkpoint)
        thread_limits = dict.fromkeys(_THREAD_COUNT_VARIABLES, str(task.thread_count))
        with (
            (directory / tasks.LOG_FILE).open("wb") as log,
            subprocess.Popen(
                [sys.executable, "-m", tasks.__name__, directory_name],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=_DEFAULT_ENVIRONMENT | os.environ | thread_limits,
                start_new_session=True,  # Ctrl-C stops the study, and is no failure of the task
            ) as process,
        ):
            peak_memory = _wait_for_exit(process, is_cancelled, watcher)
        paths = (directory / tasks.OUTPUT_DIRECTORY).glob("[!.]*")  # without a run's own markers
        return TaskOutcome(
            {path.name: path.read_bytes() for path in paths if path.is_file()},
            (directory / tasks.LOG_FILE).read_bytes(),
            peak_memory,
            _read_error(directory, process.returncode),
        )


def read_files(paths: dict[str, Path]) -> dict[str, bytes]:
    return {name: path.read_bytes() for name, path in paths.items()}


def _write_inputs(directory: Path, task: Task, files: dict[str, bytes]) -> None:
    (directory / tasks.INPUT_DIRECTORY).mkdir()
    (directory / tasks.OUTPUT_DIRECTORY).mkdir()
    for name, content in files.items():
        (directory / tasks.INPUT_DIRECTORY / name).write_bytes(content)
    (directory / tasks.REQUEST_FILE).write_text(json.dumps(dataclasses.asdict(task)))


def _wait_for_exit(
    process: subprocess.Popen[bytes], is_cancelled: Callable[[], bool], watcher: _CheckpointWatcher
) -> int:
    """Poll `process` until it exits, and return its peak resident memory in bytes."""
    peak_memory = 0
    while process.poll() is None:
        if is_cancelled():
            process.kill()
            raise CancelledError
        with contextlib.suppress(psutil.Error):
            peak_memory = max(peak_memory, psutil.Process(process.pid).memory_info().rss)
        time.sleep(POLL_INTERVAL_SECONDS)
        watcher.report_change()
    return peak_memory


def _read_error(directory: Path, return_code: int) -> str | None:
    if return_code == 0:
        return None
    if (directory / tasks.ERROR_FILE).exists():
        return (directory / tasks.ERROR_FILE).read_text(encoding="utf-8")
    if return_code < 0:
        return f"The process was killed by signal {-return_code}, possibly for lack of memory."
    return f"The process exited with status {return_code}."
