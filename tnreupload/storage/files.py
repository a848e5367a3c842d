"""Saving and loading ensembles and generators."""

import functools
import json
from pathlib import Path
from typing import Any

from .. import _checks
from ..errors import FileFormatError
from ..generator import Generator
from ..states.ensemble import Ensemble
from . import container, numpy_files
from .atomic import PathLike, check_output, has_content
from .ensembles import holds_only_samples, is_duplicate, read_ensemble, write_ensemble
from .generators import read_generator, write_generator

_DESCRIPTIONS = {"ensemble": "states", "generator": "a model", "checkpoint": "a checkpoint"}


def save(path: PathLike, thing: Ensemble | Generator, *, overwrite: bool = False) -> None:
    """Write an `Ensemble` or a `Generator` as HDF5. The old file survives a failed write.

    Args:
        path: The file to write. Missing directories are created.
        thing: What to save.
        overwrite: Replace any file that is not read-only. Without it, a model replaces only a
            model, and states replace only a generator's samples or an identical copy.

    Examples:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     save(f"{directory}/states.h5", Ensemble.from_dense([[1, 0], [0, 1]]))
        ...     load(f"{directory}/states.h5")
        <Ensemble of 2 states on 1 qubits, labels []>
    """
    if not isinstance(thing, Ensemble | Generator):
        raise TypeError(
            f"`thing` is a {type(thing).__name__}. Call `save(path, thing)` with an Ensemble or a "
            "Generator, such as a fit's `.generator`."
        )
    if _is_numpy_path(path):
        raise ValueError(f"{path} names a NumPy file, but this writes HDF5. End the name in .h5.")
    kind = "ensemble" if isinstance(thing, Ensemble) else "generator"
    check_target = functools.partial(_check_replaceable, path, thing, overwrite)
    with container.open_for_writing(path, kind, check_target) as file:
        if isinstance(thing, Ensemble):
            write_ensemble(file, thing)
        else:
            write_generator(file, thing)


def _check_replaceable(path: PathLike, thing: Ensemble | Generator, overwrite: bool) -> None:
    check_output(path, overwrite=True)
    if overwrite or not has_content(path):
        return
    try:
        with container.open_for_reading(path) as file:
            kind = file.attrs["kind"]
            if kind == "generator" and isinstance(thing, Generator):
                return
            contents = _DESCRIPTIONS[kind]
            if kind == "ensemble" and isinstance(thing, Ensemble):
                if holds_only_samples(file) or is_duplicate(file, thing):
                    return
                contents = "other computed or imported states, or other labels"
    except FileFormatError:
        contents = "data that tnreupload cannot read"
    raise FileExistsError(
        f"{path} exists and holds {contents}. Give another path, or pass `overwrite=True`."
    )


def load(path: PathLike, *, kind: str | None = None) -> Any:
    """Read what `save` wrote, or an `Ensemble` from a `.npy` or `.npz` file.

    Loading runs no code from the file and opens no other file.

    Args:
        path: The file. A `.npy` holds amplitudes (states, 2**N). A `.npz` holds them as `states`,
            or MPS as `tensors`; its other arrays become labels.
        kind: `"ensemble"` or `"generator"`, to reject a file that holds the other.

    Raises:
        FileFormatError: The file is damaged, or has another format or a newer version.
    """
    _checks.validate_choice("kind", kind, ("ensemble", "generator", None))
    if _is_numpy_path(path):
        _check_kind(path, "ensemble", kind)
        return numpy_files.read_numpy_file(path)
    with container.open_for_reading(path) as file:
        actual = file.attrs["kind"]
        _check_kind(path, actual, kind)
        return read_ensemble(file) if actual == "ensemble" else read_generator(file)


def describe(path: PathLike) -> dict[str, Any]:
    """Return what a file holds and how it was made, as plain values.

    For HDF5 this verifies the checksum, but loads no array.
    """
    if _is_numpy_path(path):
        states = numpy_files.read_numpy_file(path)
        sizes = {"qubits": states.qubits, "states": len(states), "labels": list(states.labels)}
        return {"kind": "ensemble", **sizes, "provenance": states.provenance}
    with container.open_for_reading(path) as file:
        return {
            "kind": str(file.attrs["kind"]),
            **container.read_record(file),
            "format_version": int(file.attrs["format_version"]),
            "versions": json.loads(file.attrs["versions"]),
        }


def _is_numpy_path(path: PathLike) -> bool:
    return Path(path).suffix.lower() in numpy_files.SUFFIXES


def _check_kind(path: PathLike, actual: str, expected: str | None) -> None:
    if actual == "checkpoint":
        raise FileFormatError(f"{path} is a checkpoint. Resume its fit to get a model.")
    if expected not in (None, actual):
        raise FileFormatError(
            f"{path} holds {_DESCRIPTIONS[actual]}. Give a file with {_DESCRIPTIONS[expected]}."
        )
