"""Runs loss terms under `jax.jit`, in double precision, and times their compilation."""

import contextlib
import contextvars
import functools
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import jax
import numpy as np

from .._threads import limit_blas_threads, map_in_threads

STEP_OVERHEAD_WORK = 3e6
"""The fixed cost of a step. One core does about 1e10 units of work in a second."""
COMPLEX_WORK_FACTOR = 3

_compile_times: contextvars.ContextVar[list[float]] = contextvars.ContextVar("compile_times")


class LossTerm(Protocol):
    """One summand of a loss, as a pytree."""

    @property
    def needs_thread(self) -> bool:
        """Whether the term has enough work to run in a thread of its own."""

    def __call__(self, coordinates: Any) -> tuple[jax.Array, jax.Array, Any]:
        """Return the value, its gradient and any auxiliary result."""


@contextlib.contextmanager
def enable_training_numerics() -> Iterator[list[float]]:
    """Use double precision in this thread alone, and yield a growing list of compile times."""
    with _compile_times.set([]), jax.enable_x64(True), limit_blas_threads():
        yield _compile_times.get()


def compile_with_timing(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Return `jax.jit(function)`, which adds the time of each compilation to the current list."""

    @functools.partial(jax.jit, **options)
    def jitted(*arguments: Any) -> Any:
        _compile_times.get().append(0.0)  # runs only while JAX traces
        return function(*arguments)

    def call_timed(*arguments: Any) -> Any:
        times, start = _compile_times.get(), time.perf_counter()
        count, result = len(times), jitted(*arguments)
        if len(times) > count and not jax.config.jax_disable_jit:
            times[count] = time.perf_counter() - start
        return result

    return call_timed


def evaluate_terms(
    call_term: Callable[[LossTerm, np.ndarray], Any], terms: Sequence[LossTerm], point: np.ndarray
) -> list[tuple[Any, Any, Any]]:
    """Return each term's results. Large terms run in parallel, and share one compilation."""
    if len(terms) == 1 or not all(term.needs_thread for term in terms):
        return [call_term(term, point) for term in terms]

    def run_term(term: LossTerm) -> tuple[Any, float]:
        with _compile_times.set([]), jax.enable_x64(True):
            return jax.block_until_ready(call_term(term, point)), sum(_compile_times.get())

    results, times = zip(*map_in_threads(run_term, terms), strict=True)
    if max(times):
        _compile_times.get().append(max(times))
    return list(results)


def sum_terms(results: Sequence[tuple[Any, Any, Any]]) -> tuple[float, np.ndarray]:
    """Return the sum of the values and the sum of the gradients."""
    values, gradients, _ = zip(*results, strict=True)
    return sum(map(float, values)), functools.reduce(np.add, map(np.asarray, gradients))
