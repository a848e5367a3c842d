"""Figures. Each function returns a matplotlib `Figure` and changes no global state."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from .evaluation import Comparison, Report
from .evaluation.observables import RESOLUTION, find_varying_operator
from .states.ensemble import Ensemble
from .states.overlaps import convert_to_ensembles
from .storage.atomic import PathLike, atomic_write
from .training.results import FitResult

_DATA_COLOR, _GENERATED_COLOR = "#8c96a3", "#d1495b"
_BIN_COUNT = 25
_PANEL_LABELS = {
    "magnetisation": ("axis", "magnetisation"),
    "correlation_xx": ("distance $r$", r"$\langle X_i X_{i+r} \rangle$"),
    "correlation_zz": ("distance $r$", r"$\langle Z_i Z_{i+r} \rangle$"),
    "entropy": ("qubits before the cut", "entropy (bits)"),
    "energy_per_site": ("", "energy per site"),
}


def loss_curve(result: FitResult, *, title: str | None = None) -> Figure:
    """Draw the training cost at each step, in one colour for each depth."""
    if not isinstance(result, FitResult):
        raise TypeError(f"`result` is a {type(result).__name__}. Give the `FitResult` of `fit`.")
    figure = _create_figure(title)
    axes = figure.subplots()
    steps = np.arange(1, len(result.losses) + 1)
    for depth in np.unique(result.depths):
        # Training may return to a depth, and the line must not bridge the gap.
        losses = np.where(result.depths == depth, result.losses, np.nan)
        suffix = ", dropped" * int(depth > result.generator.layers)
        axes.plot(steps, losses, label=f"{depth} layer{'s' * int(depth > 1)}{suffix}")
    if result.constant_baseline:
        axes.axhline(
            result.constant_baseline, color=_DATA_COLOR, ls="--", label="constant baseline"
        )
    # The loss of an objective may be negative.
    axes.set_yscale("log" if np.all(result.losses > 0) else "linear")
    axes.set(xlabel="step", ylabel="training cost")
    if axes.lines:
        figure.legend(loc="outside right center", frameon=False)
    return figure


def magnetisation(
    samples: Ensemble, data: Ensemble, *, axis: str | None = None, title: str | None = None
) -> Figure:
    """Draw histograms of the magnetisation along an axis, generated against data.

    The bars are the standard errors of counting that many random samples. `axis` is a Pauli
    string: by default the first of X, Z, Y and ZZ that varies among the data.
    """
    samples, data = convert_to_ensembles(samples=samples, data=data)
    axis = axis or find_varying_operator(data)
    sample_values, data_values = samples.expectation(axis), data.expectation(axis)
    all_values = np.concatenate([sample_values, data_values])
    # A minimum width keeps the rounding error of a constant value from filling the axis.
    margin = max(0, RESOLUTION - np.ptp(all_values)) / 2
    bins = np.linspace(all_values.min() - margin, all_values.max() + margin, _BIN_COUNT + 1)
    figure = _create_figure(title)
    axes = figure.subplots()
    data_fractions, sample_fractions = (
        np.histogram(values, bins)[0] / len(values) for values in (data_values, sample_values)
    )
    label = f"data ({len(data_values)} states)"
    axes.stairs(data_fractions, bins, fill=True, color=_DATA_COLOR, alpha=0.5, label=label)
    centers = (bins[1:] + bins[:-1]) / 2
    errors = np.sqrt(sample_fractions * (1 - sample_fractions) / len(sample_values))
    label = f"generated ({len(sample_values)} states)"
    axes.errorbar(
        centers, sample_fractions, errors, fmt="o", ms=4, color=_GENERATED_COLOR, label=label
    )
    name = "magnetisation" if len(axis) == 1 else "correlation"
    axes.set(xlabel=f"{name}: mean of {axis} along the chain", ylabel="fraction of states")
    axes.ticklabel_format(useOffset=False)
    axes.xaxis.set_major_locator(MaxNLocator(6))
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure


def observables(report: Report, *, title: str | None = None) -> Figure:
    """Draw a report's observables, generated against data, with standard errors."""
    comparisons = report.observables
    panels = {"magnetisation": {a: comparisons[f"magnetisation_{a.lower()}"] for a in "XYZ"}}
    if "energy_per_site" in comparisons:
        panels["energy_per_site"] = {"": comparisons["energy_per_site"]}
    names = [name for name in _PANEL_LABELS if name in panels or name in comparisons]
    column_count = 2 if len(names) == 4 else min(len(names), 3)
    row_count = -(-len(names) // column_count)
    figure = _create_figure(title, (max(3.6 * column_count, 5), 3.2 * row_count + 0.4))
    for index, name in enumerate(names, 1):
        axes = figure.add_subplot(row_count, column_count, index)
        if name in panels:
            _plot_scalars(axes, panels[name])
        else:
            _plot_profile(axes, comparisons[name])
        _format_panel(axes, name)
    legend = figure.axes[0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=2, frameon=False)
    return figure


def save(path: PathLike, figure: Figure, *, overwrite: bool = True) -> None:
    """Write a figure atomically, in the format that the path's suffix names."""
    with atomic_write(path, overwrite=overwrite) as file:
        figure.savefig(file, format=Path(path).suffix[1:] or "png", dpi=150)


def _create_figure(title: str | None, size: tuple[float, float] = (6.8, 4)) -> Figure:
    figure = Figure(figsize=size, layout="constrained")
    if title:
        figure.suptitle(title, parse_math=False, usetex=False)
    return figure


def _plot_scalars(axes: Axes, comparisons: dict[str, Comparison]) -> None:
    positions = range(len(comparisons))
    _plot_comparisons(axes, list(comparisons.values()), positions, as_markers=True)
    axes.set_xticks(positions, list(comparisons))
    axes.set_xlim(-0.5, len(comparisons) - 0.5)


def _plot_profile(axes: Axes, profile: Comparison) -> None:
    positions = profile.positions or []
    _plot_comparisons(axes, [profile], positions, as_markers=len(positions) == 1)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))


def _plot_comparisons(
    axes: Axes, comparisons: list[Comparison], positions: Sequence[int], *, as_markers: bool
) -> None:
    """Draw the concatenated values of the comparisons, for the data and for the samples."""
    for label, attribute, offset, color, line_width in [
        ("data", "held_out", -0.1, _DATA_COLOR, 4),
        ("generated", "samples", 0.1, _GENERATED_COLOR, 1),
    ]:
        means = np.hstack([getattr(c, attribute) for c in comparisons])
        errors = np.hstack([getattr(c, f"{attribute}_error") or 0.0 for c in comparisons])
        if as_markers:
            shifted = np.add(positions, offset)
            axes.errorbar(shifted, means, errors, fmt="o", label=label, color=color)
        else:
            axes.plot(positions, means, label=label, color=color, lw=line_width)
            axes.fill_between(
                positions, means - errors, means + errors, color=color, alpha=0.2, lw=0
            )


def _format_panel(axes: Axes, name: str) -> None:
    x_label, y_label = _PANEL_LABELS[name]
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.ticklabel_format(axis="y", useOffset=False)
    low, high = axes.get_ylim()
    if high - low < RESOLUTION:
        axes.set_ylim(low - RESOLUTION / 2, high + RESOLUTION / 2)
    if name == "entropy":
        axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
