"""A generator's noise, and the Chebyshev series through which it enters the gates."""

import dataclasses
import functools
import itertools
import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike

from .. import _checks
from ..contraction.backend import BackendArray, get_namespace
from ..distributions import Distribution, Uniform

type Noise = Distribution | Mapping[Any, Distribution]
type Points = Float[np.ndarray, "batch dim"]
type Categories = int | Int[BackendArray, " batch"]
"""The index of a category: for a whole batch, or for each of its points."""

APPLY_REMEDY = "Use `generator.apply(params, noise)`, whose result has traceable observables."

_BOUND_TOLERANCE = 1e-7
"""Relative to a bound. It admits an end point that was rounded to single precision."""


@dataclasses.dataclass(frozen=True)
class NoiseMap:
    """Validated noise: one distribution for each category. `names` is `None` without categories."""

    distributions: tuple[Distribution, ...]
    names: tuple[Any, ...] | None

    def __post_init__(self) -> None:
        _checks.validate_integer("noise.dims", self.dims, 1, _checks.MAX_NOISE_DIMS)

    @classmethod
    def from_noise(cls, noise: Noise) -> NoiseMap:
        if isinstance(noise, Distribution):
            return cls((noise,), None)
        if not isinstance(noise, Mapping) or not noise:
            raise TypeError(f"`noise` must be Uniform, Normal or a dict of Uniform, got {noise!r}.")
        for name, interval in noise.items():
            if not isinstance(interval, Uniform):
                raise TypeError(f"`noise[{name!r}]` must be a Uniform, got {interval!r}.")
        if len(dims := {interval.dims for interval in noise.values()}) > 1:
            raise ValueError(f"The categories of `noise` must have equal `dims`, got {dims}.")
        for (name, first), (other_name, second) in itertools.combinations(noise.items(), 2):
            (low, high), (other_low, other_high) = first.get_bounds(), second.get_bounds()
            if np.all((low <= other_high) & (other_low <= high)):
                raise ValueError(
                    f"`noise` intervals overlap: {name!r} has {first} and {other_name!r} has "
                    f"{second}. Use disjoint intervals."
                )
        return cls(tuple(noise.values()), tuple(map(_validate_category_name, noise)))

    @classmethod
    def from_template(cls, template: Uniform, names: Sequence[Any] | None, dims: int) -> NoiseMap:
        """Give each category a shifted copy of `template`, with gaps as wide as the intervals."""
        if names is None:
            return cls.from_noise(Uniform(template.low, template.high, dims=dims))
        (low,), (high,) = template.get_bounds()
        shifts = (high - low) * (2 * np.arange(len(names)) - len(names) + 1)
        intervals = [Uniform(round(low + s, 12), round(high + s, 12), dims=dims) for s in shifts]
        return cls.from_noise(dict(zip(names, intervals, strict=True)))

    def to_noise(self) -> Noise:
        if self.names is None:
            return self.distributions[0]
        return dict(zip(self.names, self.distributions, strict=True))

    @property
    def dims(self) -> int:
        return self.distributions[0].dims

    @property
    def category_count(self) -> int:
        return len(self.distributions)

    @property
    def central_point(self) -> Points:
        """The median of the first category, as a batch of one."""
        return self.distributions[0].from_standard(np.zeros((1, self.dims)))

    def get_category_index(self, category: Any) -> int:
        if self.names is None:
            raise ValueError(f"`category` is {category!r}, but this generator has none. Omit it.")
        return self.names.index(_checks.validate_choice("category", category, self.names))

    def compute_quantiles(self, counts: Sequence[int]) -> tuple[Points, ...]:
        """Return `counts[c]` quantiles of each category c."""
        return tuple(
            distribution.quantiles(count).reshape(count, -1)
            for distribution, count in zip(self.distributions, counts, strict=True)
        )

    def draw_points(self, counts: Sequence[int], rng: np.random.RandomState) -> tuple[Points, ...]:
        """Return `counts[c]` random values of each category c."""
        return tuple(
            distribution.draw_values(count, rng).reshape(count, -1)
            for distribution, count in zip(self.distributions, counts, strict=True)
        )

    def as_points(self, xs: ArrayLike) -> Points:
        """Validate the user's noise values."""
        _checks.reject_tracers("xs", xs, APPLY_REMEDY)
        return self.reshape_to_points("xs", _checks.validate_real_array("xs", xs))

    def reshape_to_points[A: BackendArray](self, name: str, values: A) -> A:
        """Return the noise values of the argument `name` with shape (batch, dims)."""
        points: Any = values
        if values.ndim < 2 and self.dims in (1, values.size):
            points = values.reshape(values.size // self.dims, self.dims)
        if points.ndim != 2 or points.shape[1] != self.dims or not len(points):
            expected = "(m,)" if self.dims == 1 else f"(m, {self.dims})"
            raise ValueError(
                f"`{name}` has shape {values.shape}, but must have {expected} with m > 0."
            )
        return points

    def locate_points(
        self, points: Float[BackendArray, "batch dim"]
    ) -> tuple[Int[Any, " batch"], Bool[Any, " batch"]]:
        """Return each point's nearest category, and whether it lies outside that category."""
        xp, rows = get_namespace(points), []
        for distribution in self.distributions:
            low, high = distribution.get_bounds()
            margin = _BOUND_TOLERANCE * np.maximum(np.abs(low), np.abs(high))
            rows.append(xp.maximum(low - margin - points, points - high - margin).max(1))
        distances = xp.stack(rows)
        return distances.argmin(0), distances.min(0) > 0

    def group_by_category(self, points: Points) -> dict[int, Int[np.ndarray, " index"]]:
        """Return the indices of the points that are nearest to each category."""
        categories = self.locate_points(points)[0]
        return {c: np.flatnonzero(categories == c) for c in np.unique(categories).tolist()}


def _validate_category_name(name: Any) -> Any:
    name = name.item() if isinstance(name, np.generic) else name
    if not isinstance(name, str | numbers.Real):
        raise TypeError(f"A category name must be a string or a number to be saved, got {name!r}.")
    return name


def count_terms(degree: int, dims: int) -> int:
    """Return the number of polynomials of total degree at most `degree` in `dims` variables."""
    return math.comb(degree + dims, dims)


def evaluate_polynomials(
    inputs: Float[BackendArray, "batch dim"], degree: int
) -> Float[Any, "batch term"]:
    """Return the products of Chebyshev polynomials up to a total degree, lowest degree first."""
    xp, dims = get_namespace(inputs), inputs.shape[1]
    polynomials = [xp.ones_like(inputs), inputs]
    while len(polynomials) <= degree:
        polynomials.append(2 * inputs * polynomials[-1] - polynomials[-2])
    values = xp.stack(polynomials, axis=-1)
    return values[:, np.arange(dims), _list_polynomial_orders(degree, dims)].prod(-1)


@functools.cache
def _list_polynomial_orders(degree: int, dims: int) -> Int[np.ndarray, "term dim"]:
    return np.array(
        [
            np.bincount(np.array(axes, int), minlength=dims)
            for total in range(degree + 1)
            for axes in itertools.combinations_with_replacement(range(dims), total)
        ]
    )
