"""The entry points of a study: estimate it, or run it to completion."""

import contextlib
import dataclasses
import functools
import importlib.util
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import tnreupload as tnr

from .. import _checks
from ..storage.atomic import PathLike
from . import dispatch, resources, table
from .local_backend import open_local_backend
from .point import Point
from .store import RESULTS_FILE, Store
from .study import Study

type Log = Callable[[str], None]
"""Receives each line of output."""
type StudyLike = PathLike | Mapping[str, Any]

_VERSION_COLUMN = "version.tnreupload"
_MAX_PARALLELISM = 1024


@dataclasses.dataclass(frozen=True)
class ExecutionOptions:
    """The options of `run_study` that say where the points run. None affects their results."""

    scheduler: str | None
    worker_count: int | None
    thread_count: int

    def __post_init__(self) -> None:
        _checks.validate_integer("thread_count", self.thread_count, 1, _MAX_PARALLELISM)
        if self.worker_count is not None:
            _checks.validate_integer("worker_count", self.worker_count, 1, _MAX_PARALLELISM)
        is_address = isinstance(self.scheduler, str) and self.scheduler.strip()
        if self.scheduler is not None and (self.worker_count or not is_address):
            raise ValueError("Give either `worker_count`, or `scheduler` with an address.")


@dataclasses.dataclass(frozen=True)
class StudyEstimate:
    """The cost of the points that a study has yet to run.

    Attributes:
        points: The estimate of each point, by the settings that distinguish it.
        dataset_count: The number of datasets that those points need.
    """

    points: dict[str, tnr.Estimate]
    dataset_count: int

    def __str__(self) -> str:
        lines = [f"{description}: {estimate}" for description, estimate in self.points.items()]
        total = f"Points to run: {len(lines)}. Datasets that they need: {self.dataset_count}."
        return "\n".join([*lines, total])

    def require(self) -> None:
        """Raise a `LimitError` that names a point which exceeds this machine's memory."""
        for description, estimate in self.points.items():
            resources.require_memory(description, estimate)


def estimate_study(study: StudyLike, output_directory: PathLike | None = None) -> StudyEstimate:
    """Validate a study and estimate its points, without running or writing anything.

    Args:
        study: The path of a TOML file, or a dict of its tables.
        output_directory: Omit the points that this directory already holds.

    Examples:
        >>> base = {"data": {"kind": "tfim", "field": {"uniform": [1.3, 1.5]}}}
        >>> list(estimate_study({"base": base, "sweep": {"data.qubits": [4, 6]}}).points)
        ['data.qubits=4', 'data.qubits=6']
    """
    parsed = _to_study(study)
    points = parsed.unique_points
    if output_directory is not None:
        points = _list_pending_points(parsed, Store(Path(output_directory)))
    return _summarize_estimates(parsed, resources.estimate_points(points))


def run_study(
    study: StudyLike,
    output_directory: PathLike,
    *,
    scheduler: str | None = None,
    worker_count: int | None = None,
    thread_count: int = 1,
    progress: bool | None = None,
) -> list[dict[str, Any]]:
    """Run the points that `output_directory` lacks, and write their table and figures.

    Each point runs in a new process. A repeated call keeps the complete points, and resumes each
    killed one from its checkpoint. It warns about results of another package version.

    Args:
        study: The path of a TOML file, or a dict of its tables.
        output_directory: The directory for `results.csv`, the figures, the models and the data.
        scheduler: The address of a Dask scheduler. By default the points run on this machine.
        worker_count: The number of local points at once. By default, what CPUs and memory allow.
        thread_count: The number of threads for each point.
        progress: Print a line to stderr as each point ends. By default, only on a terminal.

    Returns:
        The rows of `results.csv`, as dicts by column name.

    Raises:
        RuntimeError: A point failed. The other points ran, and all files were written.
    """
    options = ExecutionOptions(scheduler, worker_count, thread_count)
    is_verbose = sys.stderr.isatty() if progress is None else progress
    log: Log = functools.partial(print, file=sys.stderr) if is_verbose else lambda line: None
    parsed, store = _to_study(study), Store(Path(output_directory))
    estimates = resources.estimate_points(_list_pending_points(parsed, store))
    options = _resolve_options(options, parsed, estimates)
    with store.acquire_lock():
        # Another process may have completed points before this one took the lock.
        priorities = {
            point: estimate.work
            for point, estimate in estimates.items()
            if store.read_report(point) is None
        }
        if done_count := len(parsed.unique_points) - len(priorities):
            log(f"{done_count} of {len(parsed.unique_points)} points are done.")
        _warn_about_other_versions(parsed, store)
        if priorities:
            with _open_backend(options, parsed, list(priorities), log) as backend:
                _run_pending_points(backend, parsed, store, priorities, thread_count, log)
        rows = _write_summaries(parsed, store)
    if failed_count := sum(row["status"] != "done" for row in rows):
        raise RuntimeError(
            f"{failed_count} of {len(rows)} points failed; see {store.directory / RESULTS_FILE}. "
            "The same command retries them."
        )
    log(f"Wrote the table and the figures to {output_directory}.")
    return rows


def _to_study(study: StudyLike) -> Study:
    if isinstance(study, Mapping):
        return Study.from_dict(study, Path())
    if not isinstance(study, str | os.PathLike):
        raise TypeError(_checks.format_requirement("study", "a path or a dict", study))
    return Study.load(Path(study))


def _list_pending_points(study: Study, store: Store) -> list[Point]:
    return [point for point in study.unique_points if store.read_report(point) is None]


def _summarize_estimates(study: Study, estimates: dict[Point, tnr.Estimate]) -> StudyEstimate:
    points = {study.describe_point(point): estimate for point, estimate in estimates.items()}
    return StudyEstimate(points, len({point.data_key for point in estimates}))


def _resolve_options(
    options: ExecutionOptions, study: Study, estimates: dict[Point, tnr.Estimate]
) -> ExecutionOptions:
    """Check that the pending points can run with `options`, and fill in `worker_count`."""
    if options.scheduler is not None:
        if importlib.util.find_spec("distributed") is None:
            raise RuntimeError("`scheduler` needs Dask. Install tnreupload with the extra `dask`.")
        return options
    _summarize_estimates(study, estimates).require()
    worker_count = resources.select_worker_count(
        (estimate.memory for estimate in estimates.values()),
        options.worker_count,
        resources.count_available_cpus() // options.thread_count,
    )
    return dataclasses.replace(options, worker_count=worker_count)


def _warn_about_other_versions(study: Study, store: Store) -> None:
    reports = filter(None, map(store.read_report, study.unique_points))
    result_versions = [report["versions"]["tnreupload"] for report in reports]
    checkpoint_versions = map(store.read_checkpoint_version, _list_pending_points(study, store))
    kept = (
        "computed {} of these results. They are kept, with curves of their own; see the column "
        f"`{_VERSION_COLUMN}`. To recompute them, give a new output directory."
    )
    for versions, message in [
        (result_versions, kept),
        (checkpoint_versions, "left {} of these points unfinished. They start again."),
    ]:
        if others := [version for version in versions if version not in (None, tnr.__version__)]:
            names = ", ".join(sorted(set(others)))
            text = f"another version of tnreupload ({names}) {message.format(len(others))}"
            warnings.warn(text, stacklevel=3)


@contextlib.contextmanager
def _open_backend(
    options: ExecutionOptions, study: Study, points: list[Point], log: Log
) -> Iterator[dispatch.Backend[Any]]:
    if options.scheduler is None:
        with open_local_backend(options.worker_count or 1) as local_backend:
            yield local_backend
        return
    from .dask_backend import open_dask_backend  # Dask is an optional dependency

    with open_dask_backend(options.scheduler) as dask_backend:
        if not dask_backend.has_workers():
            log("Waiting for the cluster's first worker.")
        dispatch.check_remote_worker(dask_backend, study, points)
        yield dask_backend


def _run_pending_points(
    backend: dispatch.Backend[Any],
    study: Study,
    store: Store,
    priorities: dict[Point, float],
    thread_count: int,
    log: Log,
) -> None:
    """Run the points that are the keys of `priorities`, and update the table after each."""
    log(f"Points to run: {len(priorities)}.")
    if resumed_count := sum(bool(store.find_checkpoint_files(point)) for point in priorities):
        log(f"Points that resume from a checkpoint: {resumed_count}.")
    for point in priorities:
        store.mark_pending(point)
    store.remove_summaries()
    rows = {point: table.build_row(point, store) for point in study.points}
    table.write_results(store.directory, list(rows.values()))
    finished_points = dispatch.run_points(backend, store, priorities, thread_count)
    try:
        for count, point in enumerate(finished_points, 1):
            rows |= {
                other: table.build_row(other, store) for other in rows if other.key == point.key
            }
            table.write_results(store.directory, list(rows.values()))
            summary = table.summarize_row(rows[point])
            log(f"[{count}/{len(priorities)}] {study.describe_point(point)}: {summary}")
    except KeyboardInterrupt:
        raise KeyboardInterrupt(
            "Completed points are kept. Repeat the command to resume."
        ) from None


def _write_summaries(study: Study, store: Store) -> list[table.Row]:
    from . import figures  # matplotlib takes a second to import

    rows = [table.build_row(point, store) for point in study.points]
    store.remove_summaries()
    table.write_results(store.directory, rows)
    settings = study.figure
    if len({row[_VERSION_COLUMN] for row in rows if row["status"] == "done"}) > 1:
        # Results of different versions are never averaged, or fitted by one law.
        settings = dataclasses.replace(settings, series=[*settings.series, _VERSION_COLUMN])
    figures.write_figures(store.directory, rows, settings)
    return rows
