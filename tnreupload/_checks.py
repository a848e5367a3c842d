"""Option validation, and the limits that the manual states."""

import difflib
import math
import numbers
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
from jaxtyping import Float

from .errors import LimitError

MAX_QUBITS = 20_000
MAX_STATES = 10_000_000
MAX_LAYERS = 1000
MAX_DEGREE = 64
MAX_NOISE_DIMS = 16

_TRACER_REMEDY = (
    "Only the arguments of `generator.apply(params, noise)`, and of a `TransportLoss` called as "
    "`loss(params, plan)`, can be traced."
)


def format_requirement(name: str, requirement: str, value: object) -> str:
    """Return the message for an invalid option.

    Examples:
        >>> format_requirement("qubits", "an integer >= 1", 2.5)
        '`qubits` must be an integer >= 1, got 2.5.'
    """
    shown = value.item() if isinstance(value, np.generic) else value
    return f"`{name}` must be {requirement}, got {shown!r:.80}."


def has_tracers(value: object) -> bool:
    """Return whether `value` is or contains a JAX tracer, without importing JAX."""
    if (core := sys.modules.get("jax.core")) is None:
        return False
    return any(isinstance(leaf, core.Tracer) for leaf in sys.modules["jax"].tree.leaves(value))


def reject_tracers(name: str, value: object, remedy: str = _TRACER_REMEDY) -> None:
    """Raise if a function that needs concrete values is called under a JAX transformation."""
    if has_tracers(value):
        raise TypeError(f"`{name}` is a JAX tracer, but it must be a concrete value here. {remedy}")


def validate_integer(name: str, value: object, low: int = 0, high: int | None = None) -> int:
    """Return `value` as an `int`. `high` is a stated limit, so exceeding it is a `LimitError`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        reject_tracers(name, value)
        raise TypeError(format_requirement(name, f"an integer >= {low}", value))
    if int(value) < low:
        raise ValueError(format_requirement(name, f"an integer >= {low}", value))
    if high is not None and int(value) > high:
        raise LimitError(format_requirement(name, f"within the limit of {high:,}", value))
    return int(value)


def validate_number(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        reject_tracers(name, value)
        raise TypeError(format_requirement(name, "a real number", value))
    if not math.isfinite(value):
        raise ValueError(format_requirement(name, "a finite number", value))
    return float(value)


def validate_positive(name: str, value: object) -> float:
    if (number := validate_number(name, value)) <= 0:
        raise ValueError(format_requirement(name, "a number > 0", value))
    return number


def validate_boolean(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(format_requirement(name, "True or False", value))
    return bool(value)


def validate_real_array(name: str, value: object) -> Float[np.ndarray, "..."]:
    """Return a float64 copy of `value`, which must hold finite real numbers."""
    try:
        array = np.asarray(value)
    except ValueError:
        raise ValueError(f"`{name}` must have rows of equal length, got a ragged array.") from None
    except TypeError:
        reject_tracers(name, value)
        raise
    if array.dtype.kind not in "iuf":
        raise TypeError(f"`{name}` must hold real numbers, got {value!r:.80}.")
    if not (is_finite := np.isfinite(array)).all():
        raise ValueError(f"`{name}` must hold finite numbers, got {array[~is_finite][0]}.")
    return array.astype(float)


def validate_choice(name: str, value: Any, options: Iterable[object]) -> Any:
    options = list(options)
    if value not in options:
        message = format_requirement(name, f"one of {', '.join(map(repr, options))}", value)
        raise ValueError(message + format_suggestion(value, options))
    return value


def validate_pauli_string(name: str, value: object) -> str:
    if not isinstance(value, str) or not value or set(value) - set("IXYZ"):
        raise ValueError(format_requirement(name, "a string of I, X, Y and Z, such as 'ZZ'", value))
    return value


def find_closest_match(word: object, options: Iterable[object]) -> str | None:
    """Return the option most similar to `word`, ignoring case, or `None` if none is similar."""
    by_casefold = {str(option).casefold(): str(option) for option in options}
    matches = difflib.get_close_matches(str(word).casefold(), by_casefold, n=1)
    return by_casefold[matches[0]] if matches else None


def format_suggestion(word: object, options: Iterable[object]) -> str:
    match = find_closest_match(word, options)
    return f" Did you mean {match!r}?" if match else ""


def create_rng(seed: object, *stream: int) -> np.random.RandomState:
    """Return a random number generator whose output NumPy keeps fixed across its versions."""
    entropy = None if seed is None else [validate_integer("seed", seed), *stream]
    return np.random.RandomState(np.random.PCG64(entropy))
