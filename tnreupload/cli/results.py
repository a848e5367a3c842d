"""The commands that use saved results: `sample`, `evaluate`, `export` and `info`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

import tnreupload as tnr

from . import options
from .datasets import save_states
from .output import print_json, print_status, print_tree


@click.command()
@click.argument("model", type=options.INPUT_PATH)
@click.option("--size", type=int, default=1000, show_default=True, help="The number of states.")
@options.sampling
@options.seed
@click.option("--category", help="Draw from this category only.")
@click.option(
    "--noise",
    type=float,
    multiple=True,
    help="Instead of draws, the state at this noise value or condition; may be repeated.",
)
@options.extrapolate
@options.add_output_options("The HDF5 file to write.")
def sample(
    model: Path,
    size: int,
    sampling: str,
    seed: int | None,
    category: str | None,
    noise: Sequence[float],
    extrapolate: bool,
    out: Path,
    force: bool,
) -> None:
    """Draw states from a trained MODEL.

    \b
    tnreupload sample model.h5 --size 1000 --seed 1 --out samples.h5
    tnreupload sample model.h5 --noise 0.1 --noise 0.2 --out two.h5
    """
    options.check_hdf5_output(out, force)
    generator = tnr.load(model, kind="generator")
    categories = generator.noise if isinstance(generator.noise, dict) else {}
    # A category may be an integer, but the option's value is always text.
    name = {str(name): name for name in categories}.get(str(category), category)
    if noise:
        options.reject_options(["size", "sampling", "seed", "category"], "with --noise")
        states = generator.states(noise, extrapolate=extrapolate)
    elif sampling == "random":
        states = generator.sample(size, seed=seed, category=name)
    else:
        distributions = categories or {None: generator.noise}
        if name not in distributions:
            expected = f"one of {', '.join(map(str, categories))}" if categories else "omitted"
            raise click.UsageError(f"For quantiles of this model, --category must be {expected}.")
        states = generator.states(distributions[name].quantiles(size), extrapolate=extrapolate)
    save_states(out, states, force)


@click.command()
@click.argument("samples", type=options.INPUT_PATH)
@click.argument("held_out", type=options.INPUT_PATH)
@click.option("--train", type=options.INPUT_PATH, help="The training states, for their baseline.")
@options.as_json
def evaluate(samples: Path, held_out: Path, train: Path | None, as_json: bool) -> None:
    """Compare SAMPLES with HELD_OUT states.

    \b
    tnreupload evaluate samples.h5 held_out.h5 --train train.h5 --json
    """
    paths = filter(None, (samples, held_out, train))
    report = tnr.evaluate(*(tnr.load(path, kind="ensemble") for path in paths))
    if as_json:
        print_json(report.to_dict())
    else:
        click.echo(report)


@click.command()
@click.argument("file", type=options.INPUT_PATH)
@click.option(
    "--noise", type=float, multiple=True, help="Model: the noise value, once for each dimension."
)
@options.extrapolate
@click.option("--shots", type=int, help=".npz: write measurements instead of MPS tensors.")
@click.option(
    "--basis",
    type=click.Choice(["Z", "X", "Y", "random"]),
    default="Z",
    help="The basis of the measurements; Z by default.",
)
@options.seed
@click.option("--max-bond", type=int, help=".npz: truncate or pad the tensors to this bond.")
@click.option("--operator", multiple=True, help=".csv: a Pauli string; may be repeated.")
@options.add_output_options("The file to write: .qasm for a model, .npz or .csv for states.")
def export(file: Path, out: Path, force: bool, **values: Any) -> None:
    """Write a model as OpenQASM 2, or states as .npz or CSV.

    \b
    tnreupload export model.h5 --noise 0.3 --out circuit.qasm
    tnreupload export train.h5 --out tensors.npz
    tnreupload export train.h5 --shots 1000 --basis random --out shadows.npz
    tnreupload export train.h5 --operator X --operator ZZ --out observables.csv
    """
    options.check_output(out, force)
    content = tnr.load(file)
    is_model = isinstance(content, tnr.Generator)
    if is_model == (out.suffix.lower() in (".npz", ".csv")):
        actual, expected = ("a model", ".qasm") if is_model else ("states", ".npz or .csv")
        raise click.UsageError(f"{file} holds {actual}, so --out must end in {expected}.")
    (_export_model if is_model else _export_states)(content, out, force, values)
    print_status(f"Wrote {out}.")


def _export_model(generator: tnr.Generator, out: Path, force: bool, values: dict[str, Any]) -> None:
    noise, extrapolate = _select_options(values, ["noise", "extrapolate"], "a model").values()
    if not noise:
        raise click.UsageError(f"Give --noise. The model was trained on {generator.noise}.")
    qasm = generator.to_qasm(noise, extrapolate=extrapolate)
    with tnr.atomic_write(out, "w", overwrite=force) as file:
        file.write(qasm)


def _export_states(states: tnr.Ensemble, out: Path, force: bool, values: dict[str, Any]) -> None:
    if out.suffix.lower() == ".csv":
        operators = _select_options(values, ["operator"], "CSV")["operator"] or None
        tnr.export_observables(out, states, operators=operators, overwrite=force)
        return
    if values["shots"] is None:
        names, target = ["max_bond"], "MPS tensors, which are written without --shots"
    else:
        names, target = ["shots", "basis", "seed"], "measurements"
    tnr.export_arrays(out, states, **_select_options(values, names, target), overwrite=force)


def _select_options(values: dict[str, Any], names: list[str], target: str) -> dict[str, Any]:
    """Return the options `names`, and reject any other option that the user gave."""
    options.reject_options([name for name in values if name not in names], f"to {target}")
    return {name: values[name] for name in names}


@click.command()
@click.argument("file", type=options.INPUT_PATH)
@options.as_json
def info(file: Path, as_json: bool) -> None:
    """Show what FILE holds and how it was made.

    \b
    tnreupload info model.h5
    """
    record = tnr.describe(file)
    if record["kind"] == "generator":
        record["resources"] = vars(tnr.load(file).resources)
    (print_json if as_json else print_tree)(record)
