"""Timers, and process isolation for each benchmarked implementation."""

import dataclasses
import importlib
import multiprocessing
import resource
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

# A call repeats until both minimums are reached, but a slow one stops at the maximum.
_MIN_REPEAT_COUNT = 3
_MIN_TOTAL_SECONDS = 1.0
_MAX_TOTAL_SECONDS = 5.0

type Values = dict[str, Any]
"""The NumPy results of a benchmarked call, by name."""


@dataclasses.dataclass
class Timing:
    """The measurements of one implementation.

    Attributes:
        seconds: The median wall time of a warm call.
        cpu_seconds: The median CPU time of a warm call, summed over threads.
        compile_seconds: The setup time, plus the excess of the first call over `seconds`.
        peak_memory: The peak resident bytes of the process, imports included.
        values: The results, for comparison with other implementations.
        note: A qualification that is printed beside the figures.
    """

    seconds: float
    cpu_seconds: float
    compile_seconds: float
    peak_memory: int = 0
    values: Values = dataclasses.field(default_factory=dict)
    note: str = ""

    def scale_seconds(self, factor: float, note: str) -> Timing:
        """Return a copy with the wall time and the CPU time multiplied by `factor`."""
        seconds, cpu_seconds = self.seconds * factor, self.cpu_seconds * factor
        return dataclasses.replace(self, seconds=seconds, cpu_seconds=cpu_seconds, note=note)


class TimedCall[T](NamedTuple):
    seconds: float
    cpu_seconds: float
    result: T


def time_call[T](function: Callable[[], T]) -> TimedCall[T]:
    """Call `function` once. The CPU time includes that of finished child processes."""
    wall_start, cpu_start = time.perf_counter(), _read_cpu_seconds()
    result = function()
    return TimedCall(time.perf_counter() - wall_start, _read_cpu_seconds() - cpu_start, result)


def _read_cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def time_warm_calls(setup: Callable[[], Callable[[], Values]]) -> Timing:
    """Time the function that `setup` returns. It must return NumPy values, which cannot be lazy."""
    setup_seconds, _, function = time_call(setup)
    first_seconds, _, values = time_call(function)
    wall_times: list[float] = []
    cpu_times: list[float] = []
    while sum(wall_times) < (
        _MAX_TOTAL_SECONDS if len(wall_times) < _MIN_REPEAT_COUNT else _MIN_TOTAL_SECONDS
    ):
        call = time_call(function)
        wall_times.append(call.seconds)
        cpu_times.append(call.cpu_seconds)
    seconds = statistics.median(wall_times)
    compile_seconds = setup_seconds + max(first_seconds - seconds, 0)
    return Timing(seconds, statistics.median(cpu_times), compile_seconds, values=values)


def run_in_subprocess(qualified_name: str, *arguments: object) -> Any:
    """Call `module.function` of this package in a new interpreter, on the caller's cores."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_call_by_name, qualified_name, *arguments).result()


def _call_by_name(qualified_name: str, *arguments: object) -> object:
    module_name, function_name = qualified_name.split(".")
    module = importlib.import_module(f".{module_name}", __package__)
    result = getattr(module, function_name)(*arguments)
    if isinstance(result, Timing):
        bytes_per_unit = 1 if sys.platform == "darwin" else 1024
        result.peak_memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit
    return result
