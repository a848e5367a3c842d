"""Ensembles to and from files that NumPy alone reads."""

import json
import math
import tokenize
import zipfile
import zlib
from pathlib import Path
from typing import IO, Any

import numpy as np
from jaxtyping import Inexact

from ..errors import FileFormatError, LimitError
from ..states import conversion, gauge
from ..states.ensemble import Ensemble, to_ensemble
from ..states.labels import validate_labels
from ..states.representations import DEFAULT_TOLERANCE
from . import checksums
from .atomic import PathLike, atomic_write, check_output
from .container import PARSE_ERRORS, check_load_memory
from .ensembles import get_energy_arrays
from .records import to_json

SUFFIXES = (".npy", ".npz")
_RESERVED_NAMES = (
    *("states", "tensors", "outcomes", "bases", "provenance", "energies", "energy_errors"),
    *("file", "allow_pickle"),  # the parameters of `np.savez`
)


def export_arrays(
    path: PathLike,
    ensemble: Ensemble,
    *,
    shots: int | None = None,
    basis: str = "Z",
    seed: int | None = None,
    max_bond: int | None = None,
    overwrite: bool = False,
) -> None:
    """Write MPS tensors or measurements, with labels and energies, to an `.npz` file.

    Args:
        path: The file to write.
        ensemble: The states.
        shots: Write `ensemble.measure(shots)` as `outcomes`, and for a random basis `bases` too.
            Without it, write `ensemble.to_arrays()` as `tensors`, which `load` reads back, and
            the infidelity of each state's tensors as `truncation_errors`.
        basis: The basis of the measurements.
        seed: The seed of the measurements.
        max_bond: The bond dimension of the tensors. If it causes an infidelity above 1e-9, the
            energies no longer describe the tensors, and are written as `untruncated_energies`.
        overwrite: Replace an existing file.
    """
    ensemble = to_ensemble("ensemble", ensemble)
    if Path(path).suffix.lower() != ".npz":
        raise ValueError(f"`path` is {path}, but this writes an archive. End the name in .npz.")
    if shots is None and basis != "Z":
        raise ValueError(f"`basis` is {basis!r}, but nothing is measured. Give `shots` too.")
    if shots is not None and max_bond is not None:
        raise ValueError("`max_bond` is for tensors, and `shots` for measurements. Give one.")
    check_output(path, overwrite=overwrite)
    labels = validate_labels(ensemble.labels, len(ensemble))
    if shots is None:
        arrays = _build_tensor_arrays(ensemble, max_bond)
    else:
        result = ensemble.measure(shots, basis=basis, seed=seed)
        arrays = {"outcomes": result}
        if basis == "random":
            arrays["outcomes"], arrays["bases"] = result
        arrays |= get_energy_arrays(ensemble)
    settings = {"shots": shots, "basis": basis, "seed": seed} if shots else {"max_bond": max_bond}
    arrays["provenance"] = to_json(ensemble.provenance | {"export": settings})
    for name, values in labels.items():
        while name in _RESERVED_NAMES or name in arrays:
            name = f"label_{name}"
        arrays[name] = values
    with atomic_write(path, overwrite=overwrite) as file:
        np.savez(file, **arrays)
        checksums.write_zip_checksum(file)


def _build_tensor_arrays(ensemble: Ensemble, max_bond: int | None) -> dict[str, Any]:
    """Return the tensors, their truncation errors, and the energies under names that are true."""
    tensors = ensemble.to_arrays(max_bond=max_bond)
    errors = np.empty(len(ensemble))
    for indices, batch in ensemble.parts:
        errors[indices] = gauge.compute_truncation_errors(batch, tensors, indices)
    energies = get_energy_arrays(ensemble)
    if errors.max() > DEFAULT_TOLERANCE:
        energies = {f"untruncated_{name}": values for name, values in energies.items()}
    elif len(energies) == 2:
        # An eigenstate's energy changes by at most the infidelity times the spectral width.
        shifts = 2 * np.abs(energies["energies"]) * errors
        energies["energy_errors"] = energies["energy_errors"] + shifts
    return {"tensors": tensors, "truncation_errors": errors, **energies}


def read_numpy_file(path: PathLike) -> Ensemble:
    with Path(path).open("rb") as stream:
        try:
            if Path(path).suffix.lower() == ".npy":
                return Ensemble.from_dense(_read_array(stream, Path(path).stat().st_size))
            return _build_ensemble(_read_archive(stream))
        except LimitError:
            raise
        except (*PARSE_ERRORS, zipfile.BadZipFile, zlib.error, tokenize.TokenError) as error:
            raise FileFormatError(f"{path} cannot be read as states: {error}") from error


def _read_archive(stream: IO[bytes]) -> dict[str, np.ndarray]:
    checksums.verify_zip_checksum(stream)
    arrays = {}
    with zipfile.ZipFile(stream) as archive:
        for entry in archive.infolist():
            with archive.open(entry) as member:
                arrays[entry.filename.removesuffix(".npy")] = _read_array(member, entry.file_size)
                if member.read(1):  # ZIP verifies a member's CRC only at its end
                    raise ValueError(f"{entry.filename} is longer than its header declares.")
    return arrays


def _read_array(stream: IO[bytes], stored_size: int) -> np.ndarray:
    """Read one array, checking its header first, since NumPy allocates whatever is declared."""
    npy = np.lib.format
    is_version_1 = npy.read_magic(stream) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    if dtype.hasobject:
        raise ValueError("it holds pickled objects, which are never loaded. Save plain arrays.")
    size = math.prod(shape) * dtype.itemsize
    if size > stored_size - stream.tell():
        raise ValueError(f"it declares the shape {shape}, but holds less. It may be truncated.")
    check_load_memory(size, f"an array of shape {shape}")
    stream.seek(0)
    return npy.read_array(stream, allow_pickle=False)


def _build_ensemble(arrays: dict[str, np.ndarray]) -> Ensemble:
    if "tensors" in arrays:
        states = _import_tensors(arrays.pop("tensors"))
    elif "states" in arrays:
        states = Ensemble.from_dense(arrays.pop("states"))
    elif len(arrays) == 1:
        states = Ensemble.from_dense(arrays.popitem()[1])
    else:
        raise ValueError(f"it holds {list(arrays)}. Save the amplitudes under the name 'states'.")
    provenance = json.loads(str(arrays.pop("provenance"))) if "provenance" in arrays else None
    # Scalars describe the whole file. Any other array must have a row for each state.
    labels = validate_labels({name: a for name, a in arrays.items() if a.ndim}, len(states))
    energies, errors = labels.pop("energies", None), labels.pop("energy_errors", None)
    return Ensemble(states.parts, labels, energies, errors, provenance or states.provenance)


def _import_tensors(tensors: Inexact[np.ndarray, "state site bond 2 bond"]) -> Ensemble:
    if tensors.ndim != 5 or not tensors.size or tensors.shape[3:] != (2, tensors.shape[2]):
        raise ValueError(f"'tensors' has shape {tensors.shape}, not (states, N, bond, 2, bond).")
    tensors = tensors.astype(np.result_type(tensors, float), copy=False)
    chains = [gauge.split_into_sites(state[None]) for state in tensors]
    return Ensemble(conversion.group_by_bond(chains), provenance={"origin": "imported MPS"})
