"""The command `python -m scaling.benchmarks.wide`: each function at one size and ten times it."""

import dataclasses
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import click
import numpy as np
import quimb.tensor as qtn

import tnreupload as tnr

from ..command import Command
from .timing import time_call

_FIELD = tnr.Uniform(1.3, 1.5)
_GROUND_STATE_COUNT = 5000
_MAX_REPEAT_COUNT = 3
_MAX_TOTAL_SECONDS = 0.5
"""A case is not repeated once its runs have taken this long."""

type Call = Callable[[], object]


class Inputs:
    """Untimed inputs on a chain of `qubits`. Each ensemble is new, so it has nothing cached."""

    def __init__(self, directory: Path, qubits: int) -> None:
        self.directory, self.qubits = directory, qubits

    @cached_property
    def _ground_states(self) -> Any:
        return tnr.datasets.tfim(self.qubits, _FIELD.quantiles(_GROUND_STATE_COUNT))

    @cached_property
    def generator(self) -> tnr.Generator:
        data = self.select_data(100)
        return tnr.fit(data, circuit=tnr.Staircase(3), steps=30, progress=False).generator

    def select_data(self, count: int) -> tnr.Ensemble:
        indices = np.linspace(0, _GROUND_STATE_COUNT - 1, count).round().astype(int)
        return self._ground_states[indices]

    def draw_samples(self, count: int) -> tnr.Ensemble:
        return self.generator.sample(count, seed=0)

    def build_quimb_states(self, count: int) -> list[qtn.MatrixProductState]:
        """Return separately compressed MPS, as another program would provide them."""
        return [
            qtn.MatrixProductState([first[0], *middle, last[..., 0]], shape="lpr")
            for first, *middle, last in self.select_data(count).to_arrays()
        ]

    def save_file(self, name: str, content: tnr.Ensemble | tnr.Generator) -> Path:
        path = self.directory / f"{name}.h5"
        tnr.save(path, content, overwrite=True)
        return path

    def save_data(self, count: int) -> Path:
        return self.save_file("data", self.select_data(count))

    def save_samples(self, count: int) -> Path:
        return self.save_file("samples", self.draw_samples(count))


def _create_random_generator(qubits: int) -> tnr.Generator:
    params = np.random.RandomState(0).normal(size=(5, 3, qubits - 1, 6))
    return tnr.Generator(tnr.Staircase(), params)


def _build_python_call(*arguments: object) -> Call:
    command = [sys.executable, *map(str, arguments)]
    return partial(subprocess.run, command, check=True, capture_output=True)


def _build_cli_call(*arguments: object, output_path: Path | None = None) -> Call:
    output_options = ["--out", output_path, "--force"] if output_path else []
    return _build_python_call("-m", "tnreupload", *arguments, *output_options)


@dataclasses.dataclass(frozen=True)
class Case:
    """One timed function or command.

    Attributes:
        build_call: Takes the inputs and a size, and returns the call to time.
        size: The larger of its two sizes, or 0 if it has no size.
        unit: What `size` counts.
        max_growth: The target for the ratio of the two times.
    """

    build_call: Callable[[Inputs, int], Call]
    size: int = 0
    unit: str = "states"
    max_growth: int = 10


CASES = {
    "import": Case(lambda inputs, n: _build_python_call("-c", "import tnreupload")),
    "help": Case(lambda inputs, n: _build_cli_call("--help")),
    "one-qubit-fit": Case(
        lambda inputs, n: partial(tnr.fit, tnr.datasets.ring(n, seed=0), progress=False), 1000
    ),
    "sample": Case(lambda inputs, n: partial(inputs.generator.sample, n, seed=0), 100_000),
    "index-samples": Case(
        lambda inputs, n: partial(inputs.draw_samples(n).__getitem__, -1), 100_000
    ),
    "index-data": Case(lambda inputs, n: partial(inputs.select_data(n).__getitem__, -1), 5000),
    "expectation": Case(
        lambda inputs, n: partial(inputs.draw_samples(n).expectation, "ZZ"), 100_000
    ),
    "expectation-data": Case(
        lambda inputs, n: partial(inputs.select_data(n).expectation, "ZZ"), 5000
    ),
    "correlations": Case(lambda inputs, n: inputs.draw_samples(n).correlations, 1000),
    "correlations-data": Case(lambda inputs, n: inputs.select_data(n).correlations, 1000),
    "entropy": Case(lambda inputs, n: inputs.draw_samples(n).entropy, 100_000),
    "entropy-data": Case(lambda inputs, n: inputs.select_data(n).entropy, 5000),
    "measure": Case(lambda inputs, n: partial(inputs.draw_samples(n).measure, 100, seed=0), 1000),
    "measure-data": Case(
        lambda inputs, n: partial(inputs.select_data(n).measure, 100, seed=0), 1000
    ),
    "evaluate": Case(
        lambda inputs, n: partial(tnr.evaluate, inputs.draw_samples(n), inputs.select_data(n)),
        5000,
        max_growth=100,
    ),
    "to-arrays": Case(lambda inputs, n: inputs.select_data(n).to_arrays, 1000),
    "from-mps": Case(
        lambda inputs, n: partial(tnr.Ensemble.from_mps, inputs.build_quimb_states(n)), 1000
    ),
    "save": Case(
        lambda inputs, n: partial(inputs.save_file, "samples", inputs.draw_samples(n)), 100_000
    ),
    "save-data": Case(
        lambda inputs, n: partial(inputs.save_file, "data", inputs.select_data(n)), 5000
    ),
    "load": Case(lambda inputs, n: partial(tnr.load, inputs.save_samples(n)), 100_000),
    "load-data": Case(lambda inputs, n: partial(tnr.load, inputs.save_data(n)), 5000),
    "to-qasm": Case(
        lambda inputs, n: partial(_create_random_generator(n).to_qasm, 0.3), 1000, "qubits"
    ),
    "command-dataset": Case(
        lambda inputs, n: _build_cli_call(
            *f"dataset tfim --qubits {inputs.qubits} --field-range 1.3 1.5 --size {n}".split(),
            output_path=inputs.directory / "dataset.h5",
        ),
        1000,
    ),
    "command-fit": Case(
        lambda inputs, n: _build_cli_call(
            "fit",
            inputs.save_data(n),
            "--layers=2",
            "--steps=50",
            output_path=inputs.directory / "fitted.h5",
        ),
        1000,
    ),
    "command-sample": Case(
        lambda inputs, n: _build_cli_call(
            "sample",
            inputs.save_file("model", inputs.generator),
            "--size",
            n,
            output_path=inputs.directory / "sampled.h5",
        ),
        100_000,
    ),
    "command-evaluate": Case(
        lambda inputs, n: _build_cli_call("evaluate", inputs.save_samples(n), inputs.save_data(n)),
        1000,
        max_growth=100,
    ),
    "command-export": Case(
        lambda inputs, n: _build_cli_call(
            "export",
            inputs.save_file("model", _create_random_generator(n)),
            "--noise=0.3",
            output_path=inputs.directory / "circuit.qasm",
        ),
        1000,
        "qubits",
    ),
    "command-info": Case(
        lambda inputs, n: _build_cli_call("info", inputs.save_samples(n)), 100_000
    ),
}


def _time_case(case: Case, inputs: Inputs, size: int) -> dict[str, float]:
    """Return the size and the times of the fastest run."""
    runs: list[tuple[float, float]] = []
    while len(runs) < _MAX_REPEAT_COUNT and sum(run[0] for run in runs) < _MAX_TOTAL_SECONDS:
        runs.append(time_call(case.build_call(inputs, size))[:2])
    seconds, cpu_seconds = min(runs)
    return {"size": size, "seconds": seconds, "cpu_seconds": cpu_seconds}


def _format_line(name: str, runs: list[dict[str, float]], time_key: str) -> str:
    if len(runs) == 1:
        return f"{name:48}{runs[0][time_key]:10.3g}"
    case, (small, large) = CASES[name], (run[time_key] for run in runs)
    size = f"{runs[-1]['size']} {case.unit}"
    return f"{name:20}{size:>16}{small:12.3g}{large:10.3g}{large / small:8.1f}x{case.max_growth:8}x"


@click.command(cls=Command)
@click.option("--only", multiple=True, type=click.Choice(list(CASES)), help="A case. Repeatable.")
@click.option("--quick", is_flag=True, help="8 qubits and small sizes, to check that cases run.")
@click.option("--cpu", is_flag=True, help="Print CPU time, which suits a busy machine.")
@click.option("--json", "json_path", type=click.Path(path_type=Path), help="Also write JSON here.")
@click.option("--force", is_flag=True, help="Replace the JSON file if it exists.")
def main(
    only: tuple[str, ...], quick: bool, cpu: bool, json_path: Path | None, force: bool
) -> None:
    """Time public functions and commands at one size and at ten times that size.

    The states are those of a fitted 3-layer staircase on 100 qubits; a name that ends in -data
    means Ising ground states. Commands start a new process, and functions are warm, but a fit
    compiles for each size.
    """
    if json_path:
        tnr.check_output(json_path, overwrite=force)
    results = {}
    click.echo(f"{'':20}{'size':>16}{'a tenth, s':>12}{'all, s':>10}{'growth':>9}{'at most':>9}")
    with tempfile.TemporaryDirectory() as directory_name:
        inputs = Inputs(Path(directory_name), 8 if quick else 100)
        for name in only or CASES:
            case = CASES[name]
            size = min(case.size, 50) if quick else case.size
            if not name.startswith("command"):
                case.build_call(inputs, 3)()  # excludes imports and planning from the timings
            sizes = [size // 10, size] if size else [0]
            results[name] = [_time_case(case, inputs, size) for size in sizes]
            click.echo(_format_line(name, results[name], "cpu_seconds" if cpu else "seconds"))
    if json_path:
        record = {"quick": quick, "versions": tnr.versions(), "cases": results}
        with tnr.atomic_write(json_path, "w", overwrite=force) as file:
            json.dump(record, file, indent=2)


if __name__ == "__main__":
    main()
