"""The command `python -m scaling.benchmarks`: this package's speed against other libraries."""

import json
import os
import platform
import tempfile
from pathlib import Path

import click

import tnreupload as tnr

from ..command import Command
from .cases import BENCHMARKS, DEFAULT_NAMES
from .compare import HEADER, Record, run_benchmark
from .timing import run_in_subprocess


@click.command(cls=Command)
@click.option(
    "--only", multiple=True, type=click.Choice(list(BENCHMARKS)), help="A benchmark. Repeatable."
)
@click.option("--ours", "skip_peers", is_flag=True, help="Skip the peers.")
@click.option("--quick", is_flag=True, help="Small sizes, which only check that results agree.")
@click.option(
    "--inputs",
    "input_directory",
    type=click.Path(file_okay=False, path_type=Path),
    help="Cache the generated inputs in this directory.",
)
@click.option("--json", "json_path", type=click.Path(path_type=Path), help="Also write JSON here.")
@click.option("--force", is_flag=True, help="Replace the JSON file if it exists.")
def main(
    only: tuple[str, ...],
    skip_peers: bool,
    quick: bool,
    input_directory: Path | None,
    json_path: Path | None,
    force: bool,
) -> None:
    """Time this package and its peers, each in a new process on the same cores.

    The exit status is 1 if any results disagree. A missed target is only reported.
    """
    if json_path:
        tnr.check_output(json_path, overwrite=force)
    device = run_in_subprocess("package.get_device_name")  # this process must hold no GPU memory
    machine = f"{platform.machine()}, {os.process_cpu_count()} cores, JAX on {device}"
    click.echo(f"{machine}, at tiny sizes and not the titles'" if quick else machine)
    click.echo(HEADER)
    rows: dict[str, Record] = {}
    with tempfile.TemporaryDirectory() as temporary_directory:
        for name in only or DEFAULT_NAMES:
            directory = input_directory or Path(temporary_directory)
            is_first = not rows
            rows[name] = run_benchmark(
                BENCHMARKS[name], directory, quick=quick, skip_peers=skip_peers
            )
            if json_path:
                record = {"machine": machine, "quick": quick, "versions": tnr.versions()}
                with tnr.atomic_write(json_path, "w", overwrite=force or not is_first) as file:
                    json.dump(record | {"rows": rows}, file, indent=2)
    failed_names = [
        name
        for name, row in rows.items()
        if not all(comparison["agree"] for comparison in row["comparisons"])
    ]
    if failed_names:
        raise click.ClickException(f"The results disagree in: {', '.join(failed_names)}.")


if __name__ == "__main__":
    main()
