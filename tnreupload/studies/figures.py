"""A study's figures, and the table of the exponents that they show."""

import dataclasses
import string
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

import tnreupload as tnr

from .axes import configure_x_axis, configure_y_axis
from .curves import Curve, ScalingLaw, Series, group_series
from .point import is_finite_number
from .store import EXPONENTS_FILE, FIGURE_FILES
from .study import FigureSettings
from .table import Row


@dataclasses.dataclass(frozen=True)
class Panel:
    """A plot of the column `quantity` divided by `unit`, with the column `baseline` if given."""

    quantity: str
    label: str
    baseline: str | None = None
    unit: float = 1


PANELS = {
    "quality": [
        Panel("model_error", "model error", "constant_baseline"),
        Panel("wasserstein", "$W$ on random samples", "training_baseline"),
        Panel("worst_nearest", "worst per-state cost"),
    ],
    "cost": [
        Panel("cnots", "CNOT count"),
        Panel("depth", "two-qubit depth"),
        Panel("peak_memory", "peak memory (GB)", unit=1e9),
        Panel("seconds_data", "data (s)"),
        Panel("seconds_compile", "compilation (s)"),
        Panel("seconds_train", "training (s)"),
    ],
}
_BASELINE_LINE_STYLES = {"constant_baseline": "--", "training_baseline": ":"}
# Okabe and Ito's colours, which stay distinct for colour-blind readers.
_COLORS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
_MARKERS = "osD^vP"
_COLUMN_LABELS = {
    "data.qubits": "qubits",
    "data.size": "training states",
    "circuit.layers": "layers",
}
_FONT_SIZE = 8
_PANELS_PER_ROW = 3
_LEGEND_WIDTH_IN_CHARACTERS, _HANDLE_WIDTH_IN_CHARACTERS = 110, 6
_TRUETYPE_FONTS = {"pdf.fonttype": 42}  # journals reject the default, Type 3


def write_figures(directory: Path, rows: Sequence[Row], settings: FigureSettings) -> None:
    """Write the exponents, and the figures if any point is complete."""
    series = group_series(rows, settings.series)
    _write_exponents(directory / EXPONENTS_FILE, series, settings)
    if not series:
        return
    figures = {name: draw_figure(panels, series, settings) for name, panels in PANELS.items()}
    for name in FIGURE_FILES:
        path = directory / name
        with tnr.atomic_write(path) as file, matplotlib.rc_context(_TRUETYPE_FONTS):
            figures[path.stem].savefig(file, format=path.suffix[1:], dpi=200)


def _write_exponents(path: Path, series: Series, settings: FigureSettings) -> None:
    quantities = [
        name
        for panels in PANELS.values()
        for panel in panels
        for name in (panel.quantity, panel.baseline)
        if name
    ]
    cells = [
        [*key, quantity, settings.x, law.kind, law.exponent, law.standard_error, law.intercept]
        for key, rows in series.items()
        for quantity in quantities
        if (law := Curve.from_rows(rows, settings.x, quantity).fit_law(settings.law))
    ]
    header = ["quantity", "x", "law", "exponent", "standard_error", "intercept"]
    tnr.write_csv(path, [*settings.series, *header], cells, overwrite=True)


def draw_figure(panels: list[Panel], series: Series, settings: FigureSettings) -> Figure:
    """Draw `panels` in rows of three, at the width of a two-column page."""
    row_count = len(panels) // _PANELS_PER_ROW
    figure = Figure(figsize=(7.2, 2.2 * row_count + 0.5), layout="constrained")
    grid = figure.subplots(row_count, _PANELS_PER_ROW, squeeze=False)
    for letter, panel, axes in zip(string.ascii_lowercase, panels, grid.flat, strict=False):
        _draw_panel(axes, panel, series, settings)
        axes.set_title(f"({letter})", loc="left", fontsize=_FONT_SIZE + 1)
        axes.set_ylabel(panel.label, fontsize=_FONT_SIZE + 1)
    for axes in grid[-1]:
        label = settings.xlabel or _format_column(settings.x)
        axes.set_xlabel(label, fontsize=_FONT_SIZE + 1, parse_math=False)
    if settings.title:
        figure.suptitle(settings.title, fontsize=_FONT_SIZE + 2, parse_math=False)
    _draw_figure_legend(figure, panels, series, settings)
    return figure


def _draw_panel(axes: Axes, panel: Panel, series: Series, settings: FigureSettings) -> None:
    x_values = list(dict.fromkeys(row.get(settings.x) for rows in series.values() for row in rows))
    is_numeric = all(map(is_finite_number, x_values))
    law_lines, y_values = [], []
    for index, rows in enumerate(series.values()):
        style, curve = _get_series_style(index), Curve.from_rows(rows, settings.x, panel.quantity)
        line_style = {"lw": 0.9, "color": style["color"]}
        x = np.array(curve.x if is_numeric else [x_values.index(value) for value in curve.x])
        mean, low, high = (y / panel.unit for y in (curve.mean, curve.minimum, curve.maximum))
        law = curve.fit_law(settings.law)
        connector = "-" if is_numeric and not law else "none"
        error_bars = [mean - low, high - mean]
        axes.errorbar(
            x, mean, error_bars, ls=connector, lw=0.9, ms=3.5, capsize=2, zorder=3, **style
        )
        y_values += [*low, *high]
        if law:
            law_lines += axes.plot(x, law(x) / panel.unit, label=_format_law(law), **line_style)
        if panel.baseline is None:
            continue
        baseline = Curve.from_rows(rows, settings.x, panel.baseline)
        if baseline.x == curve.x:
            if is_numeric and len(x) > 1:
                line_style["ls"] = _BASELINE_LINE_STYLES[panel.baseline]
            else:
                line_style |= {"ls": "none", "marker": "_"}
            axes.plot(x, baseline.mean, alpha=0.7, **line_style)
            y_values += list(baseline.mean)
    configure_x_axis(axes, x_values, settings.law)
    configure_y_axis(axes, y_values)
    axes.tick_params(which="both", labelsize=_FONT_SIZE, direction="in", top=True, right=True)
    if law_lines:
        _draw_exponent_legend(axes, law_lines)


def _draw_exponent_legend(axes: Axes, law_lines: list[Line2D]) -> None:
    low, high = axes.get_ylim()
    if low > 0:  # extend the axis, so that the legend covers no curve
        axes.set_ylim(top=high * (high / low) ** (0.1 * len(law_lines) + 0.04))
    axes.legend(
        handles=law_lines, loc="upper left", fontsize=_FONT_SIZE - 1, frameon=False, handlelength=1
    )


def _draw_figure_legend(
    figure: Figure, panels: list[Panel], series: Series, settings: FigureSettings
) -> None:
    handles, labels = [], []
    for index, key in enumerate(series if settings.series else []):
        handles.append(Line2D([], [], ls="none", ms=4, **_get_series_style(index)))
        labels.append(_format_series(settings.series, key))
    for baseline in filter(None, (panel.baseline for panel in panels)):
        handles.append(Line2D([], [], color="0.4", lw=0.9, ls=_BASELINE_LINE_STYLES[baseline]))
        labels.append(baseline.replace("_", " "))
    if not handles:
        return
    entry_width = _HANDLE_WIDTH_IN_CHARACTERS + max(map(len, labels))
    legend = figure.legend(
        handles,
        labels,
        loc="outside lower center",
        ncols=max(1, min(len(labels), _LEGEND_WIDTH_IN_CHARACTERS // entry_width)),
        fontsize=_FONT_SIZE,
        frameon=False,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)


def _get_series_style(index: int) -> dict[str, Any]:
    return {"color": _COLORS[index % len(_COLORS)], "marker": _MARKERS[index % len(_MARKERS)]}


def _format_series(columns: list[str], values: tuple[Any, ...]) -> str:
    parts = [
        value if isinstance(value, str) else f"{_format_column(column)} = {value}"
        for column, value in zip(columns, values, strict=True)
        if value is not None
    ]
    return ", ".join(parts) or "default"


def _format_column(column: str) -> str:
    return _COLUMN_LABELS.get(column, column.removeprefix("label."))


def _format_law(law: ScalingLaw) -> str:
    error = "" if law.standard_error is None else rf" \pm {law.standard_error:.2f}"
    return rf"{'exponent' if law.kind == 'power' else 'rate'} ${law.exponent:z.2f}{error}$"
