"""The `dataset` commands."""

import functools
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import click

import tnreupload as tnr

from . import options
from .output import print_status

type Range = tuple[float, float] | None
type Coupling = float | list[float] | tnr.Uniform

_DEFAULT_SIZE = 100

_qubits_option = click.option("--qubits", type=int, required=True, help="Length of the chain.")
_solver_options = options.combine_decorators(
    click.option("--size", type=int, help=f"Number of states; {_DEFAULT_SIZE} for a range."),
    options.sampling,
    options.seed,
    click.option("--tolerance", type=float, help="Energy error per site."),
    click.option("--max-bond", type=int, help="Upper limit on DMRG's bond dimension."),
    options.add_output_options("The HDF5 file to write."),
)


def _add_coupling_options(name: str, description: str) -> options.Decorator:
    return options.combine_decorators(
        click.option(
            f"--{name}", type=float, multiple=True, help=f"{description}; may be repeated."
        ),
        click.option(
            f"--{name}-range", type=(float, float), metavar="LOW HIGH", help="Or a range."
        ),
    )


@click.group()
def dataset() -> None:
    """Compute ground states of an open spin chain by DMRG.

    \b
    tnreupload dataset tfim --qubits 100 --field-range 1.3 1.5 --out train.h5
    """


@dataset.command()
@_qubits_option
@_add_coupling_options("field", "The transverse field g")
@_add_coupling_options("longitudinal", "The longitudinal field h")
@_solver_options
def tfim(
    qubits: int,
    field: Sequence[float],
    field_range: Range,
    longitudinal: Sequence[float],
    longitudinal_range: Range,
    **settings: Any,
) -> None:
    """The Ising chain, H = -sum ZZ - g sum X - h sum Z.

    \b
    tnreupload dataset tfim --qubits 100 --field-range 1.3 1.5 --seed 0 --out a.h5
    tnreupload dataset tfim --qubits 20 --field 0.5 --field 1.5 --out b.h5
    """
    couplings = {"field": _build_coupling("field", field, field_range)}
    if longitudinal or longitudinal_range:
        couplings["longitudinal"] = _build_coupling(
            "longitudinal", longitudinal, longitudinal_range
        )
    solve = functools.partial(
        tnr.datasets.tfim, qubits, couplings["field"], couplings.get("longitudinal", 0)
    )
    _solve_and_save(solve, couplings.values(), **settings)


@dataset.command()
@_qubits_option
@_add_coupling_options("anisotropy", "The anisotropy")
@_solver_options
def xxz(qubits: int, anisotropy: Sequence[float], anisotropy_range: Range, **settings: Any) -> None:
    """The XXZ chain, H = sum (XX + YY + anisotropy ZZ).

    \b
    tnreupload dataset xxz --qubits 16 --anisotropy-range 0.2 0.9 --out train.h5
    """
    coupling = _build_coupling("anisotropy", anisotropy, anisotropy_range)
    _solve_and_save(functools.partial(tnr.datasets.xxz, qubits, coupling), [coupling], **settings)


@dataset.command()
@_qubits_option
@click.option(
    "--term",
    type=(str, str),
    multiple=True,
    required=True,
    metavar="STRING FACTOR",
    help="A Pauli string, summed along the chain, times a number or a coupling such as -0.5*g.",
)
@click.option(
    "--coupling",
    type=(str, float),
    multiple=True,
    metavar="NAME VALUE",
    help="A coupling's value; may be repeated.",
)
@click.option(
    "--coupling-range",
    type=(str, float, float),
    multiple=True,
    metavar="NAME LOW HIGH",
    help="Or its range.",
)
@_solver_options
def pauli(
    qubits: int,
    term: Sequence[tuple[str, str]],
    coupling: Sequence[tuple[str, float]],
    coupling_range: Sequence[tuple[str, float, float]],
    **settings: Any,
) -> None:
    """Any chain written as Pauli terms.

    \b
    tnreupload dataset pauli --qubits 20 --term ZXZ -1 --term X -g \\
        --coupling-range g 1.5 2 --out train.h5
    """
    terms = {string: _parse_factor(factor) for string, factor in term}
    ranges = {name: (low, high) for name, low, high in coupling_range}
    if len(terms) < len(term) or len(ranges) < len(coupling_range):
        raise click.UsageError("A --term or a --coupling-range is named twice. Give each once.")
    couplings = {
        name: _build_coupling(
            "coupling", [v for key, v in coupling if key == name], ranges.get(name)
        )
        for name in [*dict(coupling), *ranges]
    }
    solve = functools.partial(tnr.datasets.ground_states, qubits, terms, couplings)
    _solve_and_save(solve, couplings.values(), **settings)


@dataset.command()
@click.argument("file", type=options.INPUT_PATH)
@click.option(
    "--held-out", type=options.OUTPUT_PATH, required=True, help="The file for held-out states."
)
@options.add_output_options("The HDF5 file for the training states.")
def config(file: Path, held_out: Path, out: Path, force: bool) -> None:
    """The data of a TOML job, such as one with disorder.

    \b
    tnreupload dataset config job.toml --out train.h5 --held-out held_out.h5
    """
    for path in (out, held_out):
        options.check_hdf5_output(path, force)
    settings = tnr.RunConfig.load(file)
    inputs = settings.data.model_dump(include={"path", "held_out"}, exclude_none=True).values()
    for path in (out, held_out):
        if path.resolve() in {Path(other).resolve() for other in inputs}:
            raise click.UsageError(f"{path} is an input of {file}. Give another output path.")
    for path, states in zip((out, held_out), tnr.make_data(settings), strict=True):
        save_states(path, states, force)


def _parse_factor(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _build_coupling(option: str, values: Sequence[float], bounds: Range) -> Coupling:
    if bool(values) == bool(bounds):
        raise click.UsageError(f"Give either --{option} or --{option}-range.")
    if bounds:
        return tnr.Uniform(*bounds)
    return values[0] if len(values) == 1 else list(values)


def _solve_and_save(
    solve: Callable[..., tnr.Ensemble],
    couplings: Iterable[Coupling],
    out: Path,
    force: bool,
    **settings: Any,
) -> None:
    options.check_hdf5_output(out, force)
    solver_options = options.select_given(settings)
    kinds = set(map(type, couplings))
    if tnr.Uniform in kinds and list not in kinds:
        solver_options.setdefault("size", _DEFAULT_SIZE)
    save_states(out, solve(**solver_options), force)


def save_states(out: Path, states: tnr.Ensemble, force: bool) -> None:
    tnr.save(out, states, overwrite=force)
    print_status(f"Wrote {len(states)} states on {states.qubits} qubits to {out}.")
