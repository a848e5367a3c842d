"""The tasks of a study: `python -m tnreupload.studies.tasks DIRECTORY` runs one of them.

Each task has its own process, so that its memory and compile time are measured alone and a crash
affects no other task. It reads `request.json` and `in/` from DIRECTORY, and writes to `out/`.
"""

import dataclasses
import json
import os
import shutil
import sys
import threading
import time
from pathlib import Path
from typing import Any, Literal

import tnreupload as tnr

from ..runs.output_directory import RESUMPTION_FILES
from .point import Settings, hash_file
from .resources import estimate_resources, require_memory

INPUT_DIRECTORY, OUTPUT_DIRECTORY = "in", "out"
REQUEST_FILE, ERROR_FILE, LOG_FILE = "request.json", "error.txt", "log.txt"
DATASET_FILES = ("train.h5", "held_out.h5")
DATASET_RECORD_FILE = "record.json"


@dataclasses.dataclass(frozen=True)
class Task:
    """A request to run one function of this module.

    Attributes:
        kind: Selects the function.
        arguments: Its keyword arguments, as JSON values.
        thread_count: The number of threads for BLAS and JAX.
        version: The package version of the study, which the worker's must equal.
    """

    kind: Literal["check", "data", "point"]
    arguments: dict[str, Any]
    thread_count: int
    version: str = tnr.__version__


def check_memory(directory: Path, configs: dict[str, Settings]) -> None:
    """Raise `LimitError` unless each config, keyed by its description, fits on this machine."""
    for description, config in configs.items():
        require_memory(description, estimate_resources(config))


def generate_dataset(directory: Path, config: Settings, input_hashes: dict[str, str]) -> None:
    """Write the training and held-out states, and a record of the time that they took."""
    import quimb.tensor  # noqa: F401  (imports are excluded from the timings)

    input_directory, output_directory = directory / INPUT_DIRECTORY, directory / OUTPUT_DIRECTORY
    for key, expected_hash in input_hashes.items():
        if hash_file(input_directory / config["data"][key]) != expected_hash:
            raise RuntimeError(
                f"The file of `data.{key}` changed after the study started. Run the study again."
            )
    run_config, make_data = tnr.RunConfig.from_dict(config, folder=input_directory), tnr.make_data
    start_time = time.perf_counter()
    ensembles = make_data(run_config)
    record = {"seconds": time.perf_counter() - start_time, "data": config["data"]}
    for name, ensemble in zip(DATASET_FILES, ensembles, strict=True):
        tnr.save(output_directory / name, ensemble)
    (output_directory / DATASET_RECORD_FILE).write_text(json.dumps(record))


def run_point(directory: Path, config: Settings) -> None:
    """Train and evaluate on the dataset in the input directory, from its checkpoint if any."""
    import ot  # noqa: F401  (imports are excluded from the timings)
    import quimb.tensor  # noqa: F401

    train, held_out = (
        tnr.load(directory / INPUT_DIRECTORY / name, kind="ensemble") for name in DATASET_FILES
    )
    for name in RESUMPTION_FILES:
        if (path := directory / INPUT_DIRECTORY / name).exists():
            path.rename(directory / OUTPUT_DIRECTORY / name)
    # `force` starts the fit again if its checkpoint is damaged, or stems from other data.
    output_directory, data = directory / OUTPUT_DIRECTORY, (train, held_out)
    tnr.run(config, output_directory, data=data, force=True, progress=False)


def _run_task(directory: Path) -> None:
    task = Task(**json.loads((directory / REQUEST_FILE).read_text()))
    if task.version != tnr.__version__:
        raise RuntimeError(
            f"The worker has tnreupload {tnr.__version__}, but the study runs {task.version}. "
            "Install the same version on both."
        )
    function: Any = {"check": check_memory, "data": generate_dataset, "point": run_point}[task.kind]
    function(directory, **task.arguments)


def _exit_with_parent(directory: Path) -> None:
    """Block on stdin, whose other end closes when the parent exits, even if it is killed."""
    os.read(0, 1)
    shutil.rmtree(directory, ignore_errors=True)
    os._exit(1)


def main(directory: Path) -> None:
    threading.Thread(target=_exit_with_parent, args=(directory,), daemon=True).start()
    try:
        _run_task(directory)
    except Exception as error:
        (directory / ERROR_FILE).write_text(f"{type(error).__name__}: {error}", encoding="utf-8")
        raise


if __name__ == "__main__":
    main(Path(sys.argv[1]))
