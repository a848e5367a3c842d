"""The results table of a study, with one row for each point."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tnreupload as tnr

from .point import Point
from .store import RESULTS_FILE, Store

type Row = dict[str, Any]

_QUALITY_COLUMNS = (
    "model_error",
    "wasserstein",
    "constant_baseline",
    "training_baseline",
    "worst_nearest",
)
_CIRCUIT_COLUMNS = ("layers", "cnots", "depth", "parameters")
_RUN_STAGES = ("compile", "train", "evaluate")
_RESULT_COLUMNS = (
    "status",
    *_QUALITY_COLUMNS,
    *_CIRCUIT_COLUMNS,
    "steps",
    "stop",
    *(f"seconds_{stage}" for stage in ("data", *_RUN_STAGES)),
    "peak_memory_data",
    "peak_memory",
    "folder",
    "dataset",
    "error",
)


def build_row(point: Point, store: Store) -> Row:
    """Return the point's settings and status, with its results if it is complete."""
    row = point.columns | {"folder": store.get_point_path(point)}
    report = store.read_report(point)
    if report is None:
        error = store.read_error(point)
        status = "failed" if error else "pending"
        return row | {"status": status, "error": error, "dataset": store.get_dataset_path(point)}
    return {
        **row,
        "status": "done",
        **{name: report[name] for name in (*_QUALITY_COLUMNS, "steps", "stop", "peak_memory")},
        **{name: report["stages"][-1][name] for name in _CIRCUIT_COLUMNS},
        **{f"seconds_{stage}": round(report["seconds"][stage], 3) for stage in _RUN_STAGES},
        "seconds_data": round(report["dataset"]["seconds"], 3),
        "peak_memory_data": report["dataset"]["peak_memory"],
        "dataset": report["dataset"]["path"],
        **{f"version.{name}": version for name, version in report["versions"].items()},
    }


def summarize_row(row: Row) -> str:
    """Return one line with the result or the error of a point that has ended."""
    if row["status"] != "done":
        return f"failed. {' '.join(row['error'].split())}"
    seconds = sum(row[f"seconds_{stage}"] for stage in _RUN_STAGES)
    errors = f"model error {row['model_error']:.2e} (constant {row['constant_baseline']:.2e})"
    return f"{errors}, {seconds:.0f} s"


def write_results(directory: Path, rows: Sequence[Row]) -> None:
    """Write the settings, grouped by their TOML table, then the results and the versions."""
    names = dict.fromkeys(name for row in rows for name in row if name not in _RESULT_COLUMNS)
    version_columns = [name for name in names if name.startswith("version.")]
    setting_columns = [name for name in names if name not in version_columns]
    table_names = [name.partition(".")[0] for name in names]
    setting_columns.sort(key=lambda name: table_names.index(name.partition(".")[0]))
    header = [*setting_columns, *_RESULT_COLUMNS, *version_columns]
    cells = ([row.get(name) for name in header] for row in rows)
    tnr.write_csv(directory / RESULTS_FILE, header, cells, overwrite=True)
