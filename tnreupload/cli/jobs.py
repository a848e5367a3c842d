"""The commands that train: `init`, `run` and `fit`."""

import importlib.resources
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

import tnreupload as tnr

from . import options
from .output import print_json, print_stages, print_status

# The circuit validates these values, since listing its choices here would import NumPy.
_CIRCUIT_KEYS = ("kind", "layers", "degree", "gates", "segment_length", "bond_qubits", "entangler")
_circuit_options = options.combine_decorators(
    click.option(
        "--circuit", "kind", help="staircase (default), reuploading, or a registered kind."
    ),
    click.option("--layers", type=int, help="The depth. By default a staircase chooses it."),
    click.option("--degree", type=int, help="Staircase: the degree of the series in the noise."),
    click.option("--gates", help="Staircase: real or complex. By default, as the data."),
    click.option("--segment-length", type=int, help="Staircase: the pairs in each segment."),
    click.option("--bond-qubits", type=int, help="Staircase: the layers in each repeated ladder."),
    click.option("--entangler", help="Reuploading: chain (default), ring or cz."),
    click.option(
        "--circuit-option",
        type=(str, str),
        multiple=True,
        metavar="KEY VALUE",
        help="Any key of the [circuit] table; may be repeated.",
    ),
)


@click.command()
@click.argument("path", type=options.OUTPUT_PATH, required=False)
@click.option("--study", "is_study", is_flag=True, help="A study of many jobs, instead of one job.")
@options.force
def init(path: Path | None, is_study: bool, force: bool) -> None:
    """Write a starter config to PATH, or print it.

    \b
    tnreupload init job.toml
    tnreupload init --study study.toml
    """
    name, command = ("starter_study.toml", "study") if is_study else ("starter.toml", "run")
    text = importlib.resources.files(__package__).joinpath(name).read_text("utf-8")
    if path is None:
        click.echo(text, nl=False)
        return
    with tnr.atomic_write(path, "w", overwrite=force) as file:
        file.write(text)
    print_status(f"Wrote {path}. Edit it, then give it to 'tnreupload {command}' with --out DIR.")


@click.command()
@click.argument("config", type=options.INPUT_PATH)
@options.add_output_options("The directory for the results.", required=False)
@options.dry_run
@options.as_json
def run(config: Path, out: Path | None, force: bool, dry_run: bool, as_json: bool) -> None:
    """Run a complete job from a TOML file: data, fit and report.

    It writes report.json, model.h5, circuit.qasm, the data and PNG figures. After a kill or
    Ctrl-C, the same command resumes the job.

    \b
    tnreupload run examples/tfim100.toml --out results
    """
    settings = tnr.RunConfig.load(config)
    if dry_run:
        data = settings.data
        states_or_qubits = tnr.make_data(settings)[0] if data.kind == "file" else data.qubits
        _print_estimate(tnr.estimate(states_or_qubits, settings.circuit.build()), as_json)
        return
    report = tnr.run(settings, _require_output(out), force=force)
    if as_json:
        print_json(report)
        return
    click.echo(f"{tnr.Report.from_dict(report)}\n")
    print_stages(report["stages"], "model_error", f"{report['stop_message']} {report['advice']}")
    print_status(f"Wrote the results to {out}.")


@click.command()
@click.argument("data", type=options.INPUT_PATH)
@options.add_output_options("The HDF5 file for the model.", required=False)
@_circuit_options
@click.option("--noise-range", type=(float, float), metavar="LOW HIGH", help="Uniform noise.")
@click.option("--noise-dims", type=int, help="The number of noise dimensions.")
@click.option("--condition", multiple=True, help="A label to use as the input, in place of noise.")
@click.option("--steps", type=int, help="The limit on steps, over all depths.")
@click.option("--max-cnot-depth", type=int, help="A hard limit on the CNOT depth.")
@click.option("--max-cnot-count", type=int, help="A hard limit on the number of CNOTs.")
@click.option("--target-error", type=float, help="Train until W on the data is at most this.")
@click.option("--seed", type=int, default=0, show_default=True, help="The seed of training.")
@click.option("--optimizer", type=click.Choice(["lbfgs", "adam"]), help="The optimiser.")
@click.option("--learning-rate", type=float, help="Adam's rate; 0.05 by default.")
@click.option("--transport", type=click.Choice(["sinkhorn", "exact"]), help="The plan's solver.")
@click.option("--regularization", type=float, help="A fixed entropy weight for Sinkhorn.")
@click.option("--cost", type=click.Choice(["log", "linear"]), help="The training cost.")
@click.option("--draws", type=click.Choice(["quantiles", "fresh"]), help="The training noise.")
@click.option("--start", type=click.Choice(["data", "random"]), help="The initial parameters.")
@click.option(
    "--checkpoint", type=options.OUTPUT_PATH, help="Save progress here, and resume from it."
)
@options.dry_run
@options.as_json
def fit(
    data: Path,
    out: Path | None,
    force: bool,
    checkpoint: Path | None,
    dry_run: bool,
    as_json: bool,
    **fit_options: object,
) -> None:
    """Train a generator on the states in DATA (.h5, .npy or .npz).

    Ctrl-C saves the best model so far. In each list of choices, the first is the default.

    \b
    tnreupload fit train.h5 --out model.h5
    tnreupload fit train.h5 --layers 5 --dry-run
    tnreupload fit train.h5 --condition field --checkpoint fit.h5 --out model.h5
    """
    settings = _build_fit_config(data, options.select_given(fit_options))
    if dry_run:
        states = tnr.load(data, kind="ensemble")
        _print_estimate(tnr.estimate(states, settings.circuit.build()), as_json)
        return
    out = _require_output(out)
    options.check_hdf5_output(out, force)
    store = tnr.Checkpoint(checkpoint) if checkpoint else None
    result = tnr.fit(tnr.load(data, kind="ensemble"), **settings.fit_options(), checkpoint=store)
    tnr.save(out, result.generator, overwrite=force)
    if result.stop is tnr.Stop.INTERRUPTED:
        resume = " Repeat the command with --force to resume." if checkpoint else ""
        raise KeyboardInterrupt(f"The best model so far is in {out}.{resume}")
    _print_fit_result(result, as_json)
    print_status(f"Wrote the model to {out}.")


def _build_fit_config(data: Path, values: dict[str, Any]) -> tnr.RunConfig:
    """Validate the options of `fit` as the equivalent config."""
    circuit = {key: values.pop(key) for key in _CIRCUIT_KEYS if key in values}
    circuit = _add_circuit_options(circuit, values.pop("circuit_option", ()))
    bounds, dims = values.pop("noise_range", None), values.pop("noise_dims", None)
    config = {
        "data": {"kind": "file", "path": data},
        "circuit": circuit,
        "seed": values.pop("seed"),
    }
    if bounds or dims is not None:
        default = tnr.RunConfig.from_dict(config).circuit.build().default_noise
        bounds = bounds or (default.low, default.high)
        config["noise"] = {"uniform": bounds, "dims": 1 if dims is None else dims}
    return tnr.RunConfig.from_dict(config | {"fit": values})


def _add_circuit_options(
    circuit: dict[str, object], pairs: Sequence[tuple[str, str]]
) -> dict[str, object]:
    """Return `circuit` with the pairs added. A value is TOML, in which quotes may be omitted."""
    circuit = dict(circuit)
    for key, text in pairs:
        if key in circuit:
            raise click.UsageError(f"The circuit option {key!r} is given twice. Give it once.")
        try:
            circuit[key] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            circuit[key] = text
    return circuit


def _require_output(out: Path | None) -> Path:
    if out is None:
        raise click.UsageError("Missing option '--out'.")
    return out


def _print_fit_result(result: tnr.FitResult, as_json: bool) -> None:
    stages = [
        {
            "layers": stage.layers,
            **vars(stage.resources),
            "lowest_cost": min(result.losses[result.depths <= stage.layers].tolist(), default=None),
        }
        for stage in result.stages
    ]
    if as_json:
        distances = {name: getattr(result, name) for name in ("wasserstein", "constant_baseline")}
        stop = {"stop": result.stop.name.lower(), "stop_message": result.stop.value}
        print_json(distances | stop | {"steps": len(result.losses), "stages": stages})
        return
    summary = (
        f"After {len(result.losses)} steps, W on the training states is {result.wasserstein:.2e}, "
        f"against the constant baseline {result.constant_baseline:.2e}. {result.stop.value}"
    )
    print_stages(stages, "lowest_cost", summary)


def _print_estimate(estimate: tnr.Estimate, as_json: bool) -> None:
    if as_json:
        print_json({k: getattr(estimate, k) for k in ("memory", "work", "route", "layers", "fits")})
    else:
        click.echo(estimate)
    estimate.require()
