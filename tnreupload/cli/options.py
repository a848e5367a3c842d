"""Options that several commands share."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import click

import tnreupload as tnr

type CommandFunction = Callable[..., None]
type Decorator = Callable[[CommandFunction], CommandFunction]

INPUT_PATH = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT_PATH = click.Path(path_type=Path)

force = click.option("--force", is_flag=True, help="Replace existing results.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON and nothing else.")
dry_run = click.option("--dry-run", is_flag=True, help="Print the estimated memory and work only.")
seed = click.option("--seed", type=int, help="Seed of the random draws; random if omitted.")
sampling = click.option(
    "--sampling",
    type=click.Choice(["random", "quantiles"]),
    default="random",
    help="Random draws (the default), or evenly spread quantiles.",
)
extrapolate = click.option(
    "--extrapolate", is_flag=True, help="Allow values outside the trained range."
)


def combine_decorators(*decorators: Decorator) -> Decorator:
    def apply_decorators(command: CommandFunction) -> CommandFunction:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply_decorators


def add_output_options(help_text: str, *, required: bool = True) -> Decorator:
    return combine_decorators(
        click.option("--out", type=OUTPUT_PATH, required=required, help=help_text), force
    )


def reject_options(names: list[str], reason: str) -> None:
    """Raise if the user gave an option that would be ignored."""
    context = click.get_current_context()
    for param in context.command.params:
        source = context.get_parameter_source(str(param.name))
        if param.name in names and source is click.core.ParameterSource.COMMANDLINE:
            raise click.UsageError(f"{param.opts[0]} does not apply {reason}.")


def select_given(values: Mapping[str, object]) -> dict[str, Any]:
    """Return the options that have a value: not `None`, nor the empty tuple of a repeatable one."""
    return {name: value for name, value in values.items() if value not in (None, ())}


def check_hdf5_output(path: Path, force: bool) -> None:
    """Reject, before the computation, a path that `save` would reject after it."""
    if path.suffix.lower() in (".npy", ".npz"):
        raise click.UsageError(f"--out is {path}, but this writes HDF5. End the name in .h5.")
    check_output(path, force)


def check_output(path: Path, force: bool) -> None:
    """Reject a path that is unwritable, or is also another argument of the command."""
    values = click.get_current_context().params.values()
    if [other.resolve() for other in values if isinstance(other, Path)].count(path.resolve()) > 1:
        raise click.UsageError(f"{path} is given twice. Write the result to a path of its own.")
    tnr.check_output(path, overwrite=force)
