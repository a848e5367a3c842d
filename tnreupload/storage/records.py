"""Library versions and JSON encoding for provenance records."""

import importlib.metadata
import json
import os
import platform

import numpy as np

from .._version import __version__
from ..distributions import Distribution

_LIBRARIES = ("numpy", "scipy", "jax", "optax", "quimb", "cotengra", "autoray", "POT", "h5py")


def versions() -> dict[str, str]:
    """Return the versions of this package, Python, and the libraries that affect results."""
    libraries = {name: importlib.metadata.version(name) for name in _LIBRARIES}
    return {"tnreupload": __version__, "python": platform.python_version(), **libraries}


def to_json(value: object) -> str:
    return json.dumps(value, default=_to_json_value)


def _to_json_value(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Distribution):
        return value.to_dict()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise TypeError(f"{value!r:.60} cannot be recorded. Use numbers, text, lists and dicts.")
