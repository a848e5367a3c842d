"""One run of a study, and the keys that identify its dataset and its result."""

import dataclasses
import functools
import hashlib
import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

DISTRIBUTION_PARAMETERS = {"uniform": ("low", "high"), "normal": ("mean", "std")}

type Settings = dict[str, Any]
"""Nested plain values, as in a TOML table."""


@dataclasses.dataclass(frozen=True, eq=False)
class Point:
    """One run of a study.

    Attributes:
        config: A validated run config, as `RunConfig.to_dict` returns it.
        labels: The user's own columns, which do not affect the run.
    """

    config: Settings
    labels: dict[str, str | float]

    @functools.cached_property
    def input_paths(self) -> dict[str, Path]:
        """The user's files of states, by their key in `[data]`."""
        data = self.config["data"]
        return {name: Path(data[name]) for name in ("path", "held_out") if name in data}

    @functools.cached_property
    def input_hashes(self) -> dict[str, str]:
        """The hash of each file in `input_paths`, at the time that the study was loaded."""
        return {name: hash_file(path) for name, path in self.input_paths.items()}

    @functools.cached_property
    def key(self) -> str:
        """A hash of all settings, in which an input file counts by its content.

        It names directories on disk. A new setting must therefore default to `None`, which
        `RunConfig.to_dict` omits, or existing studies would lose their results.
        """
        return _hash_json(self.config | {"data": self.config["data"] | self.input_hashes})

    @functools.cached_property
    def data_key(self) -> str:
        """A hash of the settings that determine the training and held-out states."""
        data = self.config["data"]
        seed = None if _is_independent_of_seed(data) else self.config["seed"]
        return _hash_json([data | self.input_hashes, seed, self.config["evaluate"]["held_out"]])

    @functools.cached_property
    def columns(self) -> dict[str, Any]:
        """The labels and settings as scalars, by dotted name."""
        return dict(_iter_columns({"label": self.labels} | self.config))


def is_finite_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def iter_leaves(settings: Settings, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the dotted name and the value of each entry that is not itself a table."""
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from iter_leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _iter_columns(settings: Settings) -> Iterator[tuple[str, Any]]:
    """Yield the leaves, with a distribution split into its parameters and other lists as JSON."""
    for name, value in iter_leaves(settings):
        table_name, _, key = name.rpartition(".")
        if not isinstance(value, list):
            yield name, value
        elif key in DISTRIBUTION_PARAMETERS:
            for parameter, number in zip(DISTRIBUTION_PARAMETERS[key], value, strict=True):
                yield f"{table_name}.{parameter}", number
        else:
            yield name, json.dumps(value)


def _is_independent_of_seed(data: Settings) -> bool:
    """Return whether all states lie at quantiles. Lists and disorder involve random draws."""
    values = [*data.values(), *data.get("couplings", {}).values()]
    distributions = [
        value
        for value in values
        if isinstance(value, dict) and value.keys() & DISTRIBUTION_PARAMETERS.keys()
    ]
    return (
        data.get("sampling") == "quantiles"
        and {distribution.get("dims", 1) for distribution in distributions} == {1}
        and not any(isinstance(value, list) for value in values)
    )


def _hash_json(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
