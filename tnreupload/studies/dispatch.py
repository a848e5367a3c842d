"""Schedules a study's datasets and points on a backend, and saves their outcomes."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from .point import Point
from .process import TaskCheckpoint, TaskEvent, TaskOutcome
from .resources import get_estimate_key
from .store import Store
from .study import Study
from .tasks import Task


class Backend[Files](Protocol):
    """Runs tasks concurrently, on this machine or on a cluster."""

    def share_files(self, paths: dict[str, Path], priority: float) -> Files:
        """Make local files available to tasks, under the names that are the keys of `paths`."""

    def submit_task(
        self, task_id: str, task: Task, file_sets: Sequence[Files], priority: float
    ) -> None:
        """Queue `task`. Tasks with a higher `priority` start first."""

    def iter_events(self) -> Iterator[tuple[str, TaskEvent]]:
        """Yield each task's id with its checkpoints, then with its outcome, until all have ended.

        That includes tasks which are submitted meanwhile.
        """


def check_remote_worker(backend: Backend[Any], study: Study, points: list[Point]) -> None:
    """Raise if a worker lacks this package version, or the memory for one of `points`."""
    # A point that reads files needs no DMRG, so its own run fails just as early.
    distinct = {get_estimate_key(point): point for point in points if not point.input_paths}
    configs = {study.describe_point(point): point.config for point in distinct.values()}
    task = Task("check", {"configs": configs}, thread_count=1)
    backend.submit_task("check", task, [], 0)
    [(_, outcome)] = backend.iter_events()
    if isinstance(outcome, TaskOutcome) and outcome.error:
        raise RuntimeError(f"A worker cannot run this study. {outcome.error}")


def run_points(
    backend: Backend[Any], store: Store, priorities: Mapping[Point, float], thread_count: int
) -> Iterator[Point]:
    """Run the points that are the keys of `priorities`. Yield each once its outcome is saved.

    Each missing dataset is generated once, and its points are submitted as soon as it is saved.
    """
    points_by_key = {point.key: point for point in priorities}
    groups: dict[str, list[Point]] = {}
    for point in sorted(priorities, key=priorities.__getitem__, reverse=True):
        groups.setdefault(point.data_key, []).append(point)

    def submit_points(group: list[Point]) -> None:
        files = backend.share_files(store.get_dataset_files(group[0]), priorities[group[0]])
        for point in group:
            task = Task("point", {"config": point.config}, thread_count)
            file_sets = [files]
            if paths := store.find_checkpoint_files(point):
                file_sets.append(backend.share_files(paths, priorities[point]))
            backend.submit_task(point.key, task, file_sets, priorities[point])

    for group in groups.values():
        if store.read_dataset_record(group[0]):
            submit_points(group)
        else:
            _submit_dataset(backend, group[0], priorities[group[0]], thread_count)
    for key, outcome in backend.iter_events():
        is_dataset = key in groups
        points = groups[key] if is_dataset else [points_by_key[key]]
        if isinstance(outcome, TaskCheckpoint):
            store.save_checkpoint(points[0], outcome)
        elif outcome.error:
            for point in points:
                store.save_error(point, outcome)
                yield point
        elif is_dataset:
            store.save_dataset(points[0], outcome)
            submit_points(points)
        else:
            store.save_result(points[0], outcome)
            yield points[0]


def _submit_dataset(
    backend: Backend[Any], point: Point, priority: float, thread_count: int
) -> None:
    """Submit the point's dataset, with the user's files under names that suit any machine."""
    names = {key: key + path.suffix for key, path in point.input_paths.items()}
    config = point.config | {"data": point.config["data"] | names}
    task = Task("data", {"config": config, "input_hashes": point.input_hashes}, thread_count)
    paths = {names[key]: path for key, path in point.input_paths.items()}
    backend.submit_task(point.data_key, task, [backend.share_files(paths, priority)], priority)
