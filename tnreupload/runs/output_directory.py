"""The output directory of a run, which holds the files of one job at all times.

A job writes directly into a directory that holds no earlier job. Otherwise it writes into a hidden
subdirectory, and then replaces the earlier job. The name of the subdirectory records the phase, so
the next run can complete a replacement that was killed:

    pending    The new job is incomplete, and the old job is intact.
    complete   The new job is complete. The old files are being deleted, the report first.
    moving     The old files are deleted. The new files are being moved in, the report last.

An unfinished job is resumed, in either location, by a run with the same settings and version.
"""

import contextlib
import fcntl
import json
import os
import shutil
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from .._version import __version__
from ..storage.atomic import atomic_write, check_output, has_content

REPORT_FILE = "report.json"
MODEL_FILE = "model.h5"
CIRCUIT_FILE = "circuit.qasm"
RESULT_FILES = (REPORT_FILE, MODEL_FILE, CIRCUIT_FILE)
DATA_FILES = ("train.h5", "held_out.h5")
FIGURE_FILES = ("loss.png", "magnetisation.png", "observables.png")
_JOB_FILES = RESULT_FILES + DATA_FILES + FIGURE_FILES

_UNFINISHED_FILE = ".unfinished.json"
"""Holds the `files`, `config`, `version` and resource `usage` of a job until its report does."""
CHECKPOINT_FILE = ".checkpoint.h5"
RESUMPTION_FILES = (CHECKPOINT_FILE, _UNFINISHED_FILE)
_OBSOLETE_FILE = ".obsolete.json"
"""Lists the old files for a complete job that has not replaced them yet."""
_LOCK_FILE = ".tnreupload.lock"
_PENDING, _COMPLETE, _MOVING = (f".tnreupload-{name}" for name in ("pending", "complete", "moving"))


class JobWriter:
    """Provides the paths of one job's files, and publishes them. The caller holds the lock.

    Args:
        directory: The output directory.
        names: The files that the job may write.
        input_paths: The files that the job reads. They are never deleted or replaced.
        config: The job's settings, as plain values.
        force: Whether an earlier job may be replaced.

    Attributes:
        is_resumed: Whether an earlier run left this job unfinished.
        usage: The resources that the job has used, as last given to `record_usage`.
    """

    def __init__(
        self,
        directory: Path,
        names: Collection[str],
        input_paths: Collection[Path],
        config: Mapping[str, object],
        *,
        force: bool,
    ) -> None:
        self._directory = directory
        _finalize_replacement(directory)
        inputs = {name for name in _JOB_FILES if _is_input(directory / name, input_paths)}
        _check_inputs(directory, inputs & set(names), input_paths)
        previous = _list_job_files(directory)
        self._names = set(names) | previous & inputs
        self._obsolete = [name for name in _JOB_FILES if name in (previous | set(names)) - inputs]
        for name in self._obsolete:
            check_output(directory / name, overwrite=True)
        identity = {"files": sorted(self._names), "config": config, "version": __version__}
        self._identity = json.loads(json.dumps(identity))
        existing = _list_existing_files(directory, self._obsolete)
        if self._is_unfinished_in(directory) and not has_content(directory / REPORT_FILE):
            existing = []
        if not force:
            _reject_files(existing + _list_existing_files(directory / _PENDING, _JOB_FILES))
        self._working_directory = directory / _PENDING if existing else directory
        self.is_resumed = self._is_unfinished_in(self._working_directory)
        self.usage = _read_unfinished(self._working_directory)["usage"] if self.is_resumed else {}
        self._has_started = False

    def _is_unfinished_in(self, directory: Path) -> bool:
        return self._identity.items() <= _read_unfinished(directory).items()

    def prepare_path(self, name: str) -> Path:
        """Return the path at which to write the file `name`."""
        if not self._has_started:
            if not self.is_resumed or self._working_directory == self._directory:
                shutil.rmtree(self._directory / _PENDING, ignore_errors=True)
            self._has_started = True
            self.record_usage(self.usage)
        return self._working_directory / name

    def record_usage(self, usage: Mapping[str, Any]) -> None:
        """Mark the job as unfinished, with the resources that it has used so far."""
        self.usage = usage
        _write_json(self.prepare_path(_UNFINISHED_FILE), self._identity | {"usage": usage})

    def publish_job(self, report: dict[str, object]) -> None:
        """Add the job's `files` to `report`, write it, and replace the earlier job."""
        inherited = self._names - set(self._obsolete)
        written = {name for name in self._names if has_content(self.prepare_path(name))}
        report["files"] = sorted(inherited | written | {REPORT_FILE})
        _write_json(self.prepare_path(REPORT_FILE), report)
        for name in RESUMPTION_FILES:
            self.prepare_path(name).unlink(missing_ok=True)
        if self._working_directory == self._directory:
            return
        _write_json(self.prepare_path(_OBSOLETE_FILE), self._obsolete)
        try:
            self._working_directory.rename(self._directory / _COMPLETE)
            _finalize_replacement(self._directory)
        except KeyboardInterrupt:
            _finalize_replacement(self._directory)
            raise


@contextlib.contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Create the directory and exclude other runs from it. A killed process releases its lock.

    A directory that this call created is removed again if it stays empty.
    """
    if directory.exists() and not directory.is_dir():
        raise NotADirectoryError(f"`out` is the file {directory}. Give a directory.")
    lock_path, is_new = directory / _LOCK_FILE, not directory.exists()
    directory.mkdir(parents=True, exist_ok=True)
    # A file and not the directory, since NFS only shares the locks of files between hosts.
    with lock_path.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The previous holder may have unlinked the file after this process opened it.
            is_locked = os.path.samestat(os.fstat(file.fileno()), lock_path.stat())
        except BlockingIOError, FileNotFoundError:
            is_locked = False
        if not is_locked:
            raise FileExistsError(
                f"Another run is writing to {directory}. Wait for it to finish, or give another "
                "output directory."
            )
        try:
            yield
        finally:
            lock_path.unlink(missing_ok=True)
            if is_new:
                with contextlib.suppress(OSError):
                    directory.rmdir()


def _finalize_replacement(directory: Path) -> None:
    """Replace the old job by a complete new one, if there is one. Every step can be repeated."""
    complete, moving = directory / _COMPLETE, directory / _MOVING
    if complete.is_dir():
        obsolete = json.loads((complete / _OBSOLETE_FILE).read_bytes())
        for name in [*(name for name in _JOB_FILES if name in obsolete), *RESUMPTION_FILES]:
            (directory / name).unlink(missing_ok=True)
        complete.rename(moving)
    if moving.is_dir():
        for name in reversed(_JOB_FILES):
            if (moving / name).exists():
                (moving / name).replace(directory / name)
        shutil.rmtree(moving)


def read_unfinished_version(directory: Path) -> str | None:
    """Return the package version of the unfinished job in `directory`, if it is recorded."""
    return _read_unfinished(directory).get("version")


def _read_unfinished(directory: Path) -> dict[str, Any]:
    """Return the record of the unfinished job in `directory`. It is empty if there is none."""
    try:
        return dict(json.loads((directory / _UNFINISHED_FILE).read_bytes()))
    except FileNotFoundError, ValueError, TypeError:
        return {}


def _list_existing_files(directory: Path, names: Collection[str]) -> list[Path]:
    return [path for name in (*names, CHECKPOINT_FILE) if has_content(path := directory / name)]


def _reject_files(paths: list[Path]) -> None:
    """Raise if there are `paths`, and say why their job is not resumed if it is unfinished."""
    if not paths:
        return
    reason = ""
    if (version := read_unfinished_version(paths[0].parent)) is not None:
        origin = "other settings" if version == __version__ else f"tnreupload {version}"
        reason = f", from an unfinished job of {origin}"
    raise FileExistsError(
        f"{paths[0]} exists{reason}. Give another output directory, or pass `force=True`."
    )


def _list_job_files(directory: Path) -> set[str]:
    """Return the names that the job in `directory` wrote. All other files are the user's."""
    names: set[str] = set()
    for record_name in (REPORT_FILE, _UNFINISHED_FILE):
        # A missing file, or one that no run wrote, lists nothing.
        with contextlib.suppress(FileNotFoundError, ValueError, KeyError, TypeError):
            record = json.loads((directory / record_name).read_bytes())
            config = record["config"]
            names.update(record["files"] if "files" in record else _infer_job_files(config))
    return {name for name in _JOB_FILES if name in names and (directory / name).exists()}


def _infer_job_files(config: Mapping[str, Mapping[str, object]]) -> tuple[str, ...]:
    """Return the files of a job whose report, as in version 0.1.0, does not list them."""
    has_data, has_figures = config["data"]["kind"] != "file", bool(config["evaluate"]["figures"])
    return RESULT_FILES + DATA_FILES * has_data + FIGURE_FILES * has_figures


def _is_input(path: Path, input_paths: Collection[Path]) -> bool:
    return path.exists() and any(other.exists() and path.samefile(other) for other in input_paths)


def _check_inputs(directory: Path, conflicts: set[str], input_paths: Collection[Path]) -> None:
    pending = (directory / _PENDING).resolve()
    paths = [directory / name for name in sorted(conflicts)]
    paths += [path for path in input_paths if path.resolve().is_relative_to(pending)]
    if paths:
        raise FileExistsError(
            f"The run would replace its input {paths[0]}. Move that file, or give another output "
            "directory."
        )


def _write_json(path: Path, value: object) -> None:
    with atomic_write(path, "w") as file:
        file.write(json.dumps(value, indent=2) + "\n")
