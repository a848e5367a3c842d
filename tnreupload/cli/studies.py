"""The command `study`."""

from pathlib import Path

import click

import tnreupload as tnr

from .errors import Command


@click.command(cls=Command, no_args_is_help=True)
@click.argument("study_path", metavar="FILE", type=click.Path(dir_okay=False, path_type=Path))
@click.option(
    "--out",
    "output_directory",
    type=click.Path(file_okay=False, path_type=Path),
    help="The output directory. A study resumes from the results in it.",
)
@click.option("--scheduler", metavar="ADDRESS", help="Run the points on this Dask cluster.")
@click.option(
    "--workers",
    "worker_count",
    type=click.IntRange(1, 1024),
    help="Concurrent points on this machine. By default, as many as CPUs and memory allow.",
)
@click.option(
    "--threads",
    "thread_count",
    type=click.IntRange(1, 1024),
    default=1,
    help="Threads for each point (default 1).",
)
@click.option("--dry-run", is_flag=True, help="Print each point's memory and work, and exit.")
def study(
    study_path: Path,
    output_directory: Path | None,
    scheduler: str | None,
    worker_count: int | None,
    thread_count: int,
    dry_run: bool,
) -> None:
    """Run a study of many jobs, and write their table, models and figures.

    The exit status is 1 if a point failed. The same command then runs only the incomplete points,
    each from its checkpoint.

    \b
    tnreupload init --study study.toml
    tnreupload study study.toml --out results
    """
    if dry_run:
        estimate = tnr.estimate_study(study_path, output_directory)
        click.echo(estimate)
        estimate.require()
        return
    if output_directory is None:
        raise click.ClickException("Give --out with an output directory, or --dry-run.")
    tnr.run_study(
        study_path,
        output_directory,
        scheduler=scheduler,
        worker_count=worker_count,
        thread_count=thread_count,
        progress=True,
    )
