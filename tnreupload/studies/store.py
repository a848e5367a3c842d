"""The output directory of a study. A dataset or a point is complete once its JSON file exists."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tnreupload as tnr

from ..runs.output_directory import RESUMPTION_FILES, lock_directory, read_unfinished_version
from .point import Point
from .process import TaskCheckpoint, TaskOutcome
from .tasks import DATASET_FILES, DATASET_RECORD_FILE, ERROR_FILE, LOG_FILE

RESULTS_FILE = "results.csv"
EXPONENTS_FILE = "exponents.csv"
FIGURE_FILES = ("quality.png", "quality.pdf", "cost.png", "cost.pdf")
_REPORT_FILE = "report.json"

type Record = dict[str, Any]
"""The content of a JSON file."""


class Store:
    """Reads and writes the datasets and results under `directory`."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory

    @contextlib.contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Create the directory, and exclude other writers until the context or the process ends.

        Raises:
            FileExistsError: The study would replace a file that no study wrote, or another
                process is writing to the directory.
        """
        is_study_directory = (self.directory / "points").is_dir()
        for name in RESULTS_FILE, EXPONENTS_FILE, *FIGURE_FILES:
            path = self.directory / name
            if path.exists() and not is_study_directory:
                raise FileExistsError(f"{path} is not from a study. Give another output directory.")
            tnr.check_output(path, overwrite=True)
        with lock_directory(self.directory):
            (self.directory / "points").mkdir(exist_ok=True)
            yield

    def get_point_path(self, point: Point) -> str:
        """Return the directory of the point's result, relative to the study's."""
        return f"points/{point.key}"

    def get_dataset_path(self, point: Point) -> str:
        """Return the directory of this package version's dataset, relative to the study's.

        Another version may compute other states from the same settings. Its dataset is neither
        reused nor replaced, since its results refer to it.
        """
        return f"data/{point.data_key}-{tnr.__version__}"

    def get_dataset_files(self, point: Point) -> dict[str, Path]:
        directory = self.directory / self.get_dataset_path(point)
        return {name: directory / name for name in DATASET_FILES}

    def read_report(self, point: Point) -> Record | None:
        """Return the report of a completed point, with its dataset's record under `dataset`."""
        directory = self.directory / self.get_point_path(point)
        report = _read_record(directory, _REPORT_FILE, ("model.h5",))
        if report is None or "dataset" not in report:
            return None
        # Version 0.1.0 named a dataset's directory by its key alone, and did not record it.
        report["dataset"].setdefault("path", f"data/{point.data_key}")
        return report

    def read_dataset_record(self, point: Point) -> Record | None:
        """Return the record of the point's dataset, if the dataset is complete."""
        directory = self.directory / self.get_dataset_path(point)
        return _read_record(directory, DATASET_RECORD_FILE, DATASET_FILES)

    def read_error(self, point: Point) -> str | None:
        path = self.directory / self.get_point_path(point) / ERROR_FILE
        return path.read_text(encoding="utf-8").strip() if path.exists() else None

    def read_checkpoint_version(self, point: Point) -> str | None:
        """Return the package version that wrote the point's checkpoint, if there is one."""
        return read_unfinished_version(self.directory / self.get_point_path(point))

    def find_checkpoint_files(self, point: Point) -> dict[str, Path]:
        """Return the files from which this version can resume the point, if there are any."""
        if self.read_checkpoint_version(point) != tnr.__version__:
            return {}
        directory = self.directory / self.get_point_path(point)
        return {name: path for name in RESUMPTION_FILES if (path := directory / name).is_file()}

    def save_checkpoint(self, point: Point, checkpoint: TaskCheckpoint) -> None:
        _write_files(self.directory / self.get_point_path(point), checkpoint.files)

    def save_dataset(self, point: Point, outcome: TaskOutcome) -> None:
        path = self.get_dataset_path(point)
        additions = {"peak_memory": outcome.peak_memory, "path": path}
        _write_outcome(self.directory / path, outcome, DATASET_RECORD_FILE, additions)

    def save_result(self, point: Point, outcome: TaskOutcome) -> None:
        additions = {"dataset": self.read_dataset_record(point)}
        directory = self.directory / self.get_point_path(point)
        _write_outcome(directory, outcome, _REPORT_FILE, additions)
        for name in RESUMPTION_FILES:
            (directory / name).unlink(missing_ok=True)

    def save_error(self, point: Point, outcome: TaskOutcome) -> None:
        """Save the error, and the files that the run wrote before it, such as its model."""
        files = {name: content for name, content in outcome.files.items() if name != _REPORT_FILE}
        files |= {LOG_FILE: outcome.log, ERROR_FILE: f"{outcome.error}\n".encode()}
        _write_files(self.directory / self.get_point_path(point), files)

    def mark_pending(self, point: Point) -> None:
        """Remove the error, log and any incomplete report of the point's previous attempt."""
        for name in ERROR_FILE, LOG_FILE, _REPORT_FILE:
            (self.directory / self.get_point_path(point) / name).unlink(missing_ok=True)

    def remove_summaries(self) -> None:
        """Remove the figures and exponents, which would not match a rewritten results table."""
        for name in EXPONENTS_FILE, *FIGURE_FILES:
            (self.directory / name).unlink(missing_ok=True)


def _read_record(directory: Path, name: str, required_files: tuple[str, ...]) -> Record | None:
    try:
        record = json.loads((directory / name).read_bytes())
    except FileNotFoundError, ValueError:
        return None
    is_complete = all((directory / file_name).is_file() for file_name in required_files)
    return record if is_complete and isinstance(record, dict) else None


def _write_outcome(
    directory: Path, outcome: TaskOutcome, record_name: str, additions: Record
) -> None:
    """Write the task's files, and last its record with `additions`, which marks completion."""
    files = outcome.files | {LOG_FILE: outcome.log}
    record = json.loads(files.pop(record_name)) | additions
    _write_files(directory, files | {record_name: json.dumps(record, indent=2).encode()})


def _write_files(directory: Path, files: dict[str, bytes]) -> None:
    for name, content in files.items():
        if content:
            with tnr.atomic_write(directory / Path(name).name) as file:
                file.write(content)
