"""Distributions, for noise and for couplings."""

import abc
import dataclasses
from typing import Any

import autoray
import numpy as np
from jaxtyping import Float

from . import _checks

type Values = Float[Any, "..."]
"""A NumPy array; `from_standard` and `to_standard` also map JAX arrays."""
type Bounds = tuple[Float[np.ndarray, " dims"], Float[np.ndarray, " dims"]]


class Distribution(abc.ABC):
    """Independent real variables. Values have shape (n,), or (n, dims) in several dimensions."""

    dims: int

    @abc.abstractmethod
    def from_standard(self, u: Values) -> Values:
        """Map values that are uniform on [-1, 1] to values of this distribution."""

    @abc.abstractmethod
    def to_standard(self, x: Values) -> Values:
        """Invert `from_standard`."""

    @abc.abstractmethod
    def get_bounds(self) -> Bounds:
        """Return the lowest and highest possible value in each dimension."""

    def quantiles(self, n: int) -> Values:
        """Return the midpoints of `n` equally likely bins; Halton points in several dimensions."""
        n = _checks.validate_integer("n", n, 1, _checks.MAX_STATES)
        if self.dims == 1:
            return self._from_unit_cube((np.arange(n)[:, None] + 0.5) / n)
        from scipy.stats import qmc

        return self._from_unit_cube(qmc.Halton(self.dims, scramble=False).random(n + 1)[1:])

    def sample(self, size: int, *, seed: int | None = None) -> Values:
        """Draw `size` values. One seed gives the same values under every NumPy version."""
        size = _checks.validate_integer("size", size, 1, _checks.MAX_STATES)
        return self.draw_values(size, _checks.create_rng(seed))

    def draw_values(self, size: int, rng: np.random.RandomState) -> Values:
        """Draw `size` values from `rng`."""
        return self._from_unit_cube(rng.random_sample((size, self.dims)))

    def to_dict(self) -> dict[str, Any]:
        """Return the form that TOML and saved files use."""
        first, second, dims = vars(self).values()
        return {type(self).__name__.lower(): np.array([first, second]).tolist(), "dims": dims}

    def _from_unit_cube(self, unit: Values) -> Values:
        values = self.from_standard(2 * unit - 1)
        return values[:, 0] if self.dims == 1 else values

    def _validate_fields(self, *names: str) -> None:
        arrays = {name: _checks.validate_real_array(name, getattr(self, name)) for name in names}
        dims = _checks.validate_integer("dims", self.dims, 1, 10 * _checks.MAX_QUBITS)
        if dims == 1:
            dims = max(1, *(array.size for array in arrays.values()))
        for name, array in arrays.items():
            if array.shape not in ((), (dims,)):
                raise ValueError(f"`{name}` has shape {array.shape}. Give one number or {dims}.")
            per_dimension = tuple(np.broadcast_to(array, dims).tolist())
            is_scalar = all(other.size == 1 for other in arrays.values())
            object.__setattr__(self, name, per_dimension[0] if is_scalar else per_dimension)
        object.__setattr__(self, "dims", dims)


@dataclasses.dataclass(frozen=True)
class Uniform(Distribution):
    """Uniform on [low, high].

    Args:
        low: The lower bound: one number, or one for each dimension.
        high: The upper bound.
        dims: The number of independent dimensions.

    Examples:
        >>> Uniform(0, 1).quantiles(2)
        array([0.25, 0.75])
    """

    low: Any
    high: Any
    dims: int = dataclasses.field(default=1, kw_only=True)

    def __post_init__(self) -> None:
        self._validate_fields("low", "high")
        if np.any(np.greater(self.low, self.high)):
            raise ValueError(f"`low` is {self.low}, above `high` at {self.high}. Swap them.")

    def from_standard(self, u: Values) -> Values:
        low, high = self.get_bounds()
        values = low + (high - low) * (u + 1) / 2
        # Unlike `clip`, this keeps the whole derivative at a bound.
        xp = _get_namespace(values)
        return xp.where(values < low, low, xp.where(values > high, high, values))

    def to_standard(self, x: Values) -> Values:
        low, high = self.get_bounds()
        return (2 * x - low - high) / np.where(high > low, high - low, np.inf)

    def get_bounds(self) -> Bounds:
        return np.broadcast_to(self.low, self.dims), np.broadcast_to(self.high, self.dims)


@dataclasses.dataclass(frozen=True)
class Normal(Distribution):
    """Gaussian.

    Args:
        mean: The mean: one number, or one for each dimension.
        std: The standard deviation.
        dims: The number of independent dimensions.

    Examples:
        >>> Normal(3, 2).quantiles(1)
        array([3.])
    """

    mean: Any
    std: Any
    dims: int = dataclasses.field(default=1, kw_only=True)

    def __post_init__(self) -> None:
        self._validate_fields("mean", "std")
        if np.any(np.less(self.std, 0)):
            raise ValueError(_checks.format_requirement("std", ">= 0", self.std))

    def from_standard(self, u: Values) -> Values:
        normal = np.sqrt(2) * np.asarray(self.std) * _get_namespace(u).scipy.special.erfinv(u)
        return np.asarray(self.mean) + normal

    def to_standard(self, x: Values) -> Values:
        std = np.where(np.greater(self.std, 0), self.std, np.inf)
        return _get_namespace(x).scipy.special.erf((x - np.asarray(self.mean)) / (np.sqrt(2) * std))

    def get_bounds(self) -> Bounds:
        return np.full(self.dims, -np.inf), np.full(self.dims, np.inf)


def _get_namespace(values: Values) -> Any:
    """Return autoray's namespace for `values`. That of a Python number is NumPy's."""
    return autoray.get_namespace(autoray.infer_backend_multi(values, np.empty(0)))


def from_dict(config: dict[str, Any]) -> Distribution:
    """Invert `Distribution.to_dict`."""
    if "uniform" in config:
        return Uniform(*config["uniform"], dims=config.get("dims", 1))
    return Normal(*config["normal"], dims=config.get("dims", 1))
