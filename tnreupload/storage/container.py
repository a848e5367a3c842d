"""The package's HDF5 files as containers of arrays and JSON, validated as they are read."""

import contextlib
import functools
import io
import json
import math
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from .. import _memory
from ..errors import FileFormatError, LimitError
from . import checksums
from .atomic import PathLike, check_output, open_replacement
from .records import to_json, versions

FORMAT = "tnreupload"
FORMAT_VERSION = 2
PARSE_ERRORS = (
    *(OSError, EOFError, LookupError, ValueError, TypeError),
    *(AttributeError, RuntimeError, OverflowError),
)
"""What the file libraries and the constructors raise on malformed contents."""
_MAX_COMPRESSION_RATIO = 1032  # the maximum of gzip


@contextlib.contextmanager
def open_for_writing(
    path: PathLike, kind: str, check_target: Callable[[], object] | None = None
) -> Iterator[h5py.File]:
    """Create a file atomically. `check_target` raises if the present one must not be replaced."""
    # HDF5 can crash the process when a write fails, so it writes to memory only.
    image = io.BytesIO()
    with h5py.File(image, "w", userblock_size=checksums.USER_BLOCK_SIZE) as file:
        file.attrs.update(format=FORMAT, format_version=FORMAT_VERSION, kind=kind)
        file.attrs["versions"] = to_json(versions())
        yield file
    checksums.write_hdf5_checksum(image)
    check_target = check_target or functools.partial(check_output, path, overwrite=True)
    with open_replacement(path, "wb", check_target) as stream:
        stream.write(image.getbuffer())


@contextlib.contextmanager
def open_for_reading(path: PathLike) -> Iterator[h5py.File]:
    """Open and verify a file. Any error in its contents becomes a `FileFormatError`."""
    with Path(path).open("rb") as stream:
        try:
            has_checksum = checksums.verify_hdf5_checksum(stream)
            with h5py.File(stream, "r") as file:
                _check_format(path, file, has_checksum)
                yield file
        except FileFormatError, LimitError:
            raise
        except PARSE_ERRORS as error:
            raise FileFormatError(
                f"{path} is damaged, truncated or not a tnreupload file: {str(error).rstrip('.')}. "
                "Give an unmodified file that tnreupload saved, or states as .npy or .npz."
            ) from error


def _check_format(path: PathLike, file: h5py.File, has_checksum: bool) -> None:
    if file.attrs.get("format") != FORMAT:
        raise FileFormatError(f"{path} is an HDF5 file, but not one of tnreupload's.")
    if (version := file.attrs["format_version"]) > FORMAT_VERSION:
        raise FileFormatError(
            f"{path} has the newer format version {version}; this tnreupload reads up to "
            f"{FORMAT_VERSION}. Upgrade tnreupload."
        )
    if version != 1 and not has_checksum:
        raise ValueError(f"it has format version {version}, but no checksum")


def write_record(group: h5py.Group, **record: object) -> None:
    group.attrs["record"] = to_json(record)


def read_record(group: h5py.Group) -> dict[str, Any]:
    return dict(json.loads(group.attrs["record"]))


def write_array(group: h5py.Group, name: str, array: object) -> None:
    array = np.asarray(array)
    if array.dtype.kind == "U":
        encoded = np.strings.encode(array, "utf-8")
        array = encoded.astype(h5py.string_dtype("utf-8", max(encoded.itemsize, 1)))
    group.create_dataset(name, data=array)


def write_arrays(group: h5py.Group, name: str, arrays: Mapping[str, np.ndarray]) -> list[str]:
    """Store arrays by index, since their names may hold any character, and return the names."""
    subgroup = group.create_group(name)
    for index, array in enumerate(arrays.values()):
        write_array(subgroup, str(index), array)
    return list(arrays)


def read_arrays(group: h5py.Group, name: str, names: list[str]) -> dict[str, np.ndarray]:
    subgroup = get_member(group, name)
    return {key: read_array(subgroup, str(index)) for index, key in enumerate(names)}


def get_member(group: h5py.Group, name: str) -> h5py.Group | h5py.Dataset:
    """Return a direct member of a group, without following a link."""
    link = group.get(name, getlink=True)
    if not isinstance(link, h5py.HardLink):
        reason = "is missing" if link is None else "is a link, and links are never followed"
        raise ValueError(f"{name!r} {reason}.")
    return group[name]


def list_members(group: h5py.Group, name: str) -> list[h5py.Group]:
    """Return the numbered members of a subgroup, in numerical order."""
    subgroup = get_member(group, name)
    return [get_member(subgroup, str(index)) for index in range(len(subgroup))]


def read_array(group: h5py.Group, name: str) -> np.ndarray:
    dataset = get_member(group, name)
    if dataset.is_virtual or dataset.external:
        raise ValueError(f"{dataset.name} is stored in another file, which is never opened.")
    if dataset.dtype.kind not in "biufcS":
        raise ValueError(f"{dataset.name} holds {dataset.dtype}, not numbers or text.")
    size = math.prod(dataset.shape) * dataset.dtype.itemsize
    max_ratio = _MAX_COMPRESSION_RATIO if dataset.compression else 1
    if size > dataset.id.get_storage_size() * max_ratio:
        raise ValueError(f"{dataset.name} declares the shape {dataset.shape}, but holds less.")
    check_load_memory(size, dataset.name)
    array = np.asarray(dataset[()])
    return np.strings.decode(array, "utf-8") if array.dtype.kind == "S" else array


def check_load_memory(size: int, name: str) -> None:
    _memory.check_available_memory(
        2 * size, f"Loading {name}", "Load it on a machine with more memory."
    )
