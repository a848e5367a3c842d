"""Results averaged over seeds, and the scaling laws fitted to them."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from .point import is_finite_number
from .table import Row

type Series = dict[tuple[Any, ...], list[Row]]
"""The completed rows of each curve, by their values in the columns of `figure.series`."""


@dataclasses.dataclass(frozen=True)
class ScalingLaw:
    """log y = intercept + exponent * log x for a power law, or * x for an exponential.

    `standard_error` is the exponent's, from the residuals. It needs three or more values of x.
    """

    kind: str
    exponent: float
    intercept: float
    standard_error: float | None

    def __call__(self, x: Float[np.ndarray, " x"]) -> Float[np.ndarray, " x"]:
        return np.exp(self.intercept + self.exponent * (np.log(x) if self.kind == "power" else x))


@dataclasses.dataclass(frozen=True)
class Curve:
    """One quantity against x: its mean, minimum and maximum over the seeds."""

    x: list[Any]
    mean: Float[np.ndarray, " x"]
    minimum: Float[np.ndarray, " x"]
    maximum: Float[np.ndarray, " x"]

    @classmethod
    def from_rows(cls, rows: Sequence[Row], x_column: str, y_column: str) -> Curve:
        y_by_x: dict[Any, list[float]] = {}
        for row in rows:
            if is_finite_number(row.get(y_column)):
                y_by_x.setdefault(row.get(x_column), []).append(row[y_column])
        x_values = sorted(y_by_x) if all(map(is_finite_number, y_by_x)) else list(y_by_x)
        mean, minimum, maximum = (
            np.array([statistic(y_by_x[x]) for x in x_values], float)
            for statistic in (np.mean, min, max)
        )
        # Rounding can put the mean of equal values outside their range.
        return cls(x_values, np.clip(mean, minimum, maximum), minimum, maximum)

    def fit_law(self, kind: str) -> ScalingLaw | None:
        """Fit a line to the logs of the means. Return `None` if the values do not allow it."""
        if kind == "none" or len(self.x) < 2 or not all(map(is_finite_number, self.x)):
            return None
        if self.mean.min() <= 0 or (kind == "power" and min(self.x) <= 0):
            return None
        x = np.log(self.x) if kind == "power" else np.array(self.x, float)
        y = np.log(self.mean)
        exponent, intercept = np.polyfit(x, y, 1)
        standard_error = None
        if len(x) > 2:
            residual_variance = np.sum((y - intercept - exponent * x) ** 2) / (len(x) - 2)
            standard_error = float(np.sqrt(residual_variance / np.sum((x - x.mean()) ** 2)))
        return ScalingLaw(kind, float(exponent), float(intercept), standard_error)


def group_series(rows: Sequence[Row], columns: Sequence[str]) -> Series:
    """Group the completed rows by their values in `columns`."""
    series: Series = {}
    for row in rows:
        if row["status"] == "done":
            series.setdefault(tuple(row.get(name) for name in columns), []).append(row)
    return series
