"""Terminal output: results go to stdout, and status messages to stderr."""

import json
import textwrap
from collections.abc import Mapping, Sequence

import click

_LINE_WIDTH = 80


def print_status(text: str) -> None:
    click.echo(text, err=True)


def print_json(values: Mapping[str, object]) -> None:
    click.echo(json.dumps(values, indent=2))


def print_stages(stages: Sequence[Mapping[str, object]], metric: str, summary: str) -> None:
    """Print the resources and the value of the key `metric` at each depth, then the summary."""
    heading = metric.replace("_", " ")
    click.echo(f"{'layers':>6}{'CNOTs':>9}{'depth':>8}{'parameters':>12}{heading:>15}")
    for stage in stages:
        resources = "{layers:6}{cnots:9}{depth:8}{parameters:12}".format(**stage)
        click.echo(resources if stage[metric] is None else f"{resources}{stage[metric]:15.2e}")
    click.echo(f"\n{textwrap.fill(summary, _LINE_WIDTH)}")


def print_tree(values: Mapping[str, object], indent: str = "") -> None:
    """Print nested mappings as indented lines, without the empty values."""
    for key, value in values.items():
        if isinstance(value, Mapping) and value:
            click.echo(f"{indent}{key}:")
            print_tree(value, indent + "  ")
        elif value not in (None, [], {}):
            click.echo(f"{indent}{key}: {value}")
