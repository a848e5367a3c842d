"""Runs experiments and writes their files.

An experiment is a module with a `NAME`, a `TITLE` and three functions. `list_jobs(quick)` returns
independent calls that each return one record. `build_table(records)` and `draw_figure(records)`
present the records.
"""

import argparse
import contextlib
import io
import itertools
import json
import multiprocessing
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from tqdm.auto import tqdm

import tnreupload as tnr

type Record = dict[str, Any]
type Job = Callable[[], Record]
type Table = list[list[str | float]]
"""Rows of cells. The first row is the header."""

_SUFFIXES = ("json", "md", "png")


def main(experiments: Sequence[ModuleType], arguments: Sequence[str] | None = None) -> None:
    options = _parse_arguments(experiments, arguments)
    start_time = time.perf_counter()
    job_lists = [experiment.list_jobs(options.quick) for experiment in experiments]
    with _open_parallel_map(options.workers) as parallel_map:
        all_records = parallel_map(_run_job, itertools.chain(*job_lists))
        for experiment, jobs in zip(experiments, job_lists, strict=True):
            pending = itertools.islice(all_records, len(jobs))
            records = list(tqdm(pending, experiment.NAME, len(jobs), leave=False, disable=None))
            contents = _render_files(experiment, records, options.quick)
            print(contents["md"].decode(), flush=True)
            _write_files(options.out, experiment.NAME, contents, options.overwrite)
    print(f"Wrote {options.out} in {time.perf_counter() - start_time:.0f} s.")


def select_records(records: list[Record], **values: object) -> list[Record]:
    """Return the records that have all of the given `values`."""
    return [record for record in records if values.items() <= record.items()]


def format_target(value: float, limit: float) -> str:
    """Return the cell that says whether default training's `value` is at most `limit`."""
    return f"default <= {limit:g}: {'met' if value <= limit else 'MISSED'}"


def format_markdown(table: Table) -> str:
    rows = [[cell if isinstance(cell, str) else f"{cell:.1e}" for cell in row] for row in table]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "".join(f"| {' | '.join(map(str.ljust, row, widths, strict=True))} |\n" for row in rows)


def _parse_arguments(
    experiments: Sequence[ModuleType], arguments: Sequence[str] | None
) -> argparse.Namespace:
    """Parse the command line, and exit unless every output file can be written."""
    parser = argparse.ArgumentParser(description="; ".join(e.TITLE for e in experiments))
    parser.add_argument("--out", type=Path, required=True, help="the output directory")
    parser.add_argument("--quick", action="store_true", help="small sizes; targets do not apply")
    parser.add_argument("--workers", type=int, default=2, help="the process count (default: 2)")
    parser.add_argument("--overwrite", action="store_true", help="replace existing files")
    options = parser.parse_args(arguments)
    if options.workers < 1:
        parser.error(f"--workers must be 1 or more, got {options.workers}.")
    for experiment, suffix in itertools.product(experiments, _SUFFIXES):
        path = options.out / f"{experiment.NAME}.{suffix}"
        try:
            tnr.check_output(path, overwrite=options.overwrite)
        except FileExistsError:
            parser.error(f"{path} exists. Give another --out, or pass --overwrite.")
        except OSError as error:
            parser.error(f"--out: {error}")
    return options


def _render_files(experiment: ModuleType, records: list[Record], quick: bool) -> dict[str, bytes]:
    """Return the content of the experiment's files, by suffix."""
    document = {"quick": quick, "versions": tnr.versions(), "records": records}
    title = experiment.TITLE + (" (quick run: the targets do not apply)" if quick else "")
    image = io.BytesIO()
    experiment.draw_figure(records).savefig(image, format="png", dpi=150)
    return {
        "json": json.dumps(document, default=np.ndarray.tolist).encode(),
        "md": f"## {title}\n\n{format_markdown(experiment.build_table(records))}".encode(),
        "png": image.getvalue(),
    }


def _write_files(directory: Path, name: str, contents: dict[str, bytes], overwrite: bool) -> None:
    """Write the files so that an interruption never leaves those of two runs side by side."""
    paths = {suffix: directory / f"{name}.{suffix}" for suffix in _SUFFIXES}
    for path in paths.values():
        tnr.check_output(path, overwrite=overwrite)  # another run may have finished meanwhile
    for suffix in "md", "png":  # both derive from the JSON file, which is replaced first
        paths[suffix].unlink(missing_ok=True)
    for suffix, path in paths.items():
        with tnr.atomic_write(path, overwrite=overwrite) as file:
            file.write(contents[suffix])


@contextlib.contextmanager
def _open_parallel_map(worker_count: int) -> Iterator[Callable[..., Iterator[Record]]]:
    if worker_count == 1:
        yield map
        return
    # JAX runs threads, which a forked process would inherit in an invalid state.
    pool = ProcessPoolExecutor(worker_count, multiprocessing.get_context("spawn"))
    try:
        yield pool.map
    finally:
        pool.shutdown(cancel_futures=True)


def _run_job(job: Job) -> Record:
    start_time = time.process_time()
    return job() | {"cpu_seconds": time.process_time() - start_time}
