"""Observables as CSV."""

import csv
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ..states.ensemble import Ensemble, to_ensemble
from ..states.labels import validate_labels
from .atomic import PathLike, atomic_write, check_output


def export_observables(
    path: PathLike,
    ensemble: Ensemble,
    *,
    operators: Sequence[str] | None = None,
    overwrite: bool = False,
) -> None:
    """Write a CSV row for each state: labels, energy, expectations and half-chain entropy.

    Args:
        path: The file to write.
        ensemble: The states.
        operators: Pauli strings, each averaged along the chain. By default X, Y, Z, XX, YY, ZZ.
        overwrite: Replace an existing file.
    """
    ensemble = to_ensemble("ensemble", ensemble)
    check_output(path, overwrite=overwrite)
    if operators is None:
        operators = [letter * size for size in (1, 2)[: ensemble.qubits] for letter in "XYZ"]
    elif isinstance(operators, str):
        operators = [operators]
    energies = {"energy": ensemble.energies, "energy_error": ensemble.energy_errors}
    observables = {name: values for name, values in energies.items() if values is not None}
    observables |= {string: ensemble.expectation(string) for string in operators}
    observables["entropy"] = ensemble.entropy()
    columns = {"state": np.arange(len(ensemble))}
    for name, values in _flatten_labels(ensemble):
        while name in columns or name in observables:
            name = f"label_{name}"
        columns[name] = values
    columns |= observables
    rows = zip(*(values.tolist() for values in columns.values()), strict=True)
    write_csv(path, list(columns), rows, overwrite=overwrite)


def write_csv(
    path: PathLike,
    header: Sequence[str],
    rows: Iterable[Iterable[object]],
    *,
    overwrite: bool = True,
) -> None:
    """Write a table atomically. Text that looks like a formula gets a leading apostrophe."""
    with atomic_write(path, "w", overwrite=overwrite) as file:
        writer = csv.writer(file)
        writer.writerow(map(_escape_formula, header))
        writer.writerows(map(_escape_formula, row) for row in rows)


def _escape_formula(cell: object) -> object:
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell


def _flatten_labels(ensemble: Ensemble) -> Iterator[tuple[str, np.ndarray]]:
    for name, values in validate_labels(ensemble.labels, len(ensemble)).items():
        for index in np.ndindex(values.shape[1:]):
            yield "_".join([name, *map(str, index)]), values[:, *index]
