"""The `tnreupload` command: a thin layer over the public names, which are imported on first use."""

import click

import tnreupload as tnr

from . import datasets, jobs, results, studies
from .errors import CommandGroup


@click.group(cls=CommandGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(tnr.__version__, prog_name="tnreupload")
def main() -> None:
    """Learn quantum circuits that turn classical noise into families of quantum states.

    \b
    A complete job from one file:
      tnreupload init job.toml
      tnreupload run job.toml --out results

    \b
    Many jobs, with one table and its figures:
      tnreupload init --study study.toml
      tnreupload study study.toml --out results

    Each command's --help has examples.
    """


for _command in (
    *(jobs.init, jobs.run, jobs.fit, studies.study, datasets.dataset),
    *(results.sample, results.evaluate, results.export, results.info),
):
    main.add_command(_command)
