"""The scales, limits and tick labels of a study's panels."""

from typing import Any

import numpy as np
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from .point import is_finite_number

_MIN_LOG_X_RATIO = 8
"""Without a fitted law, x is logarithmic if its values span at least this factor."""
_MAX_LABELED_X_COUNT = 7
"""Up to this many values of x, each gets its own tick."""
_PANEL_WIDTH_IN_CHARACTERS = 22
_MIN_Y_RATIO = 4
"""The y axis spans at least this factor, so that a constant quantity looks constant."""
_MAX_SUBDIVIDED_Y_RATIO = 30
"""Below this span, ticks at powers of ten alone would be too few."""


def configure_x_axis(axes: Axes, x_values: list[Any], law: str) -> None:
    """Use the scale on which `law` is a line, or categories if a value is not a number."""
    if not all(map(is_finite_number, x_values)):
        labels = ["unset" if x is None else str(x) for x in x_values]
        axes.set_xticks(range(len(x_values)), labels, parse_math=False)
        axes.set_xlim(-0.5, len(x_values) - 0.5)
        return
    x_values = sorted(x_values)
    is_wide = x_values[-1] >= _MIN_LOG_X_RATIO * x_values[0]
    is_logarithmic = x_values[0] > 0 and (law == "power" or (law == "none" and is_wide))
    if is_logarithmic:
        axes.set_xscale("log")
    if len(x_values) <= _MAX_LABELED_X_COUNT:
        positions = np.log(x_values) if is_logarithmic else np.array(x_values)
        axes.set_xticks(
            x_values, _clear_overlapping_labels([f"{x:g}" for x in x_values], positions)
        )
        axes.set_xticks([], minor=True)
    axes.margins(x=0.08)


def _clear_overlapping_labels(
    labels: list[str], positions: Float[np.ndarray, " label"]
) -> list[str]:
    """Replace each label that would overlap the next visible one by an empty string."""
    character_width = np.ptp(positions) / _PANEL_WIDTH_IN_CHARACTERS
    reversed_labels, right_limit = [], np.inf
    for label, center in zip(labels[::-1], positions[::-1], strict=True):
        half_width = character_width * (len(label) + 0.5) / 2
        is_visible = center + half_width <= right_limit
        reversed_labels.append(label if is_visible else "")
        if is_visible:
            right_limit = center - half_width
    return reversed_labels[::-1]


def configure_y_axis(axes: Axes, y_values: list[float]) -> None:
    """Use a logarithmic scale if all `y_values` are positive."""
    if not y_values or min(y_values) <= 0:
        return
    low, high = axes.dataLim.intervaly
    margin = max(1.2 * (high / low) ** 0.05, (_MIN_Y_RATIO * low / high) ** 0.5)
    axes.set_ylim(low / margin, high * margin)
    axes.set_yscale("log")
    axes.yaxis.set_minor_formatter(NullFormatter())
    if high / low < _MAX_SUBDIVIDED_Y_RATIO:
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_major_formatter(FuncFormatter(_format_tick))


def _format_tick(value: float, _position: int | None) -> str:
    if 1e-2 <= value < 1e5:
        return f"{value:g}"
    mantissa, exponent = f"{value:.0e}".split("e")
    return rf"${mantissa}{{\times}}10^{{{int(exponent)}}}$".replace(r"$1{\times}", "$")
