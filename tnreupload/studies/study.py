"""Parses a study's TOML file and expands it to points."""

import dataclasses
import functools
import itertools
import math
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import tnreupload as tnr

from .._checks import format_suggestion
from .point import DISTRIBUTION_PARAMETERS, Point, Settings, is_finite_number, iter_leaves

MAX_POINT_COUNT = 10_000
LAWS = ("power", "exponential", "none")


@dataclasses.dataclass(frozen=True)
class FigureSettings:
    """The table `[figure]`. `x` and `series` name columns of the results."""

    x: str
    series: list[str]
    law: str
    xlabel: str | None
    title: str | None


@dataclasses.dataclass(frozen=True)
class Study:
    """The points in the order of the file, and the settings of their figures."""

    points: list[Point]
    figure: FigureSettings

    @classmethod
    def from_dict(cls, document: Mapping[str, Any], directory: Path) -> Study:
        """Validate the tables of a study. The paths in them are relative to `directory`."""
        for key in document:
            _validate_option("key", key, ["base", "sweep", "points", "figure"])
        points = _expand_points(dict(document), directory)
        figure = _validate_table("figure", document.get("figure", {}))
        return cls(points, _parse_figure_settings(figure, points))

    @classmethod
    def load(cls, path: Path) -> Study:
        """Read and validate a TOML file. The paths in it are relative to its directory."""
        try:
            return cls.from_dict(tomllib.loads(path.read_text(encoding="utf-8-sig")), path.parent)
        except UnicodeDecodeError:
            raise ValueError(f"{path} is not UTF-8 text. Save the study as UTF-8.") from None
        except tomllib.TOMLDecodeError as error:
            raise ValueError(f"{path} is not valid TOML: {error}.") from None
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None

    @functools.cached_property
    def unique_points(self) -> list[Point]:
        """One point for each key. Points that differ only in their labels share a run."""
        return list({point.key: point for point in self.points}.values())

    def describe_point(self, point: Point) -> str:
        """Return the settings that distinguish `point` from the other points."""
        names = [name for name in self._varying_columns if name in point.columns] or ["seed"]
        return ", ".join(f"{name}={point.columns[name]}" for name in names)

    @functools.cached_property
    def _varying_columns(self) -> list[str]:
        return _list_varying_columns(self.points)


def _expand_points(document: Settings, directory: Path) -> list[Point]:
    """Combine each entry of `[[points]]` with each combination of `[sweep]`, without duplicates."""
    base = _validate_table("base", document.get("base", {}))
    axes = _parse_sweep(_validate_table("sweep", document.get("sweep", {})))
    entries = document.get("points", [{}])
    if not isinstance(entries, list) or not entries:
        raise ValueError(
            f"`points` must be an array of tables, got {entries!r:.60}. "
            "Write each point under its own [[points]]."
        )
    point_count = len(entries) * math.prod(map(len, axes.values()))
    if point_count > MAX_POINT_COUNT:
        raise ValueError(
            f"The study has {point_count} points. Split it into {MAX_POINT_COUNT} or fewer."
        )
    points = {}
    for entry, *axis_values in itertools.product(entries, *axes.values()):
        combination = dict(zip(axes, axis_values, strict=True))
        overrides = _merge_settings({}, combination, _validate_table("points", entry))
        try:
            point = _parse_point(_merge_settings({}, base, overrides), directory)
        except (ValueError, TypeError) as error:
            location = ", ".join(f"{name}={value!r:.40}" for name, value in iter_leaves(overrides))
            suffix = f" (At the point {location}.)" if location else ""
            raise ValueError(f"{error}{suffix}") from None
        points[point.key, repr(sorted(point.labels.items()))] = point
    return list(points.values())


def _parse_point(settings: Settings, directory: Path) -> Point:
    labels = _validate_table("label", settings.pop("label", {}))
    for name, value in labels.items():
        if not (isinstance(value, str) or is_finite_number(value)):
            raise ValueError(
                f"`label.{name}` must be a finite number or a string, got {value!r:.60}."
            )
    return Point(tnr.RunConfig.from_dict(settings, folder=directory).to_dict(), labels)


def _parse_sweep(sweep: Settings) -> dict[str, list[Any]]:
    axes = dict(iter_leaves(sweep))
    for name, values in axes.items():
        if not isinstance(values, list) or not values:
            raise ValueError(
                f"`sweep.{name}` is {values!r:.60}. Give a list of one or more values, or move a "
                "fixed value to [base]."
            )
    return axes


def _merge_settings(settings: Settings, *overrides: Settings) -> Settings:
    """Apply `overrides` recursively. A quoted "a.b" means a.b; a distribution replaces another."""
    merged = dict(settings)
    for dotted_key, value in itertools.chain.from_iterable(table.items() for table in overrides):
        key, dot, subkey = dotted_key.partition(".")
        value = {subkey: value} if dot else value
        if key in DISTRIBUTION_PARAMETERS:
            for distribution_name in DISTRIBUTION_PARAMETERS:
                merged.pop(distribution_name, None)
        if isinstance(value, dict):
            current = merged.get(key)
            value = _merge_settings(current if isinstance(current, dict) else {}, value)
        merged[key] = value
    return merged


def _list_columns(points: list[Point]) -> list[str]:
    return list(dict.fromkeys(name for point in points for name in point.columns))


def _count_combinations(points: list[Point], columns: list[str]) -> int:
    return len({tuple(point.columns.get(name) for name in columns) for point in points})


def _list_varying_columns(points: list[Point]) -> list[str]:
    return [name for name in _list_columns(points) if _count_combinations(points, [name]) > 1]


def _parse_figure_settings(table: Settings, points: list[Point]) -> FigureSettings:
    known_keys = [field.name for field in dataclasses.fields(FigureSettings)]
    for key, value in table.items():
        _validate_option("figure key", key, known_keys)
        if not isinstance(value, list | str if key == "series" else str):
            raise ValueError(f"`figure.{key}` must be a string, got {value!r:.60}.")
    columns = _list_columns(points)
    varying = [name for name in _list_varying_columns(points) if name != "seed"]
    numeric = [
        name
        for name in varying
        if all(is_finite_number(point.columns.get(name)) for point in points)
    ]
    x = _validate_option("`figure.x`", table.get("x", [*numeric, *varying, "seed"][0]), columns)
    requested = table.get("series", [])
    series = [
        _validate_option("`figure.series`", name, columns)
        for name in ([requested] if isinstance(requested, str) else requested)
    ]
    # Only seeds may be averaged, so any other column that separates points splits the curves.
    for name in varying:
        shown = [x, *series]
        if _count_combinations(points, [*shown, name]) > _count_combinations(points, shown):
            series.append(name)
    default_law = "none" if x == "seed" else "power"
    law = _validate_option("`figure.law`", table.get("law", default_law), LAWS)
    return FigureSettings(x, series, law, table.get("xlabel"), table.get("title"))


def _validate_table(name: str, value: object) -> Settings:
    if not isinstance(value, dict):
        raise ValueError(f"`{name}` must be a table, got {value!r:.60}.")
    return value


def _validate_option(description: str, value: object, options: Collection[str]) -> str:
    if value not in options:
        raise ValueError(
            f"Unknown {description} {value!r}.{format_suggestion(value, options)} "
            f"Use one of: {', '.join(options)}."
        )
    return str(value)
