"""Thread pools. The tensors are small, so cores run independent tasks instead of parallel BLAS."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import threadpoolctl

_MAX_THREAD_COUNT = 8
"""The tasks hold the GIL between NumPy calls, which limits the useful number of threads."""

_lock = threading.Lock()
_active_limits: list[tuple[Any, int]] = []
"""For each open `limit_blas_threads`, the shared limiter and the original thread count."""
_thread_state = threading.local()


@functools.cache
def _get_blas_controller() -> threadpoolctl.ThreadpoolController:
    import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the controller finds it)

    return threadpoolctl.ThreadpoolController().select(user_api="blas")


@contextlib.contextmanager
def limit_blas_threads() -> Iterator[int]:
    """Limit BLAS to one thread, and yield its original thread count.

    The limit is global to the process, so only the last context to exit restores it.
    """
    with _lock:
        if _active_limits:
            _active_limits.append(_active_limits[0])
        else:
            controller = _get_blas_controller()
            thread_count = min((library["num_threads"] for library in controller.info()), default=1)
            _active_limits.append((controller.limit(limits=1), thread_count))
        _, thread_count = _active_limits[0]
    try:
        yield thread_count
    finally:
        with _lock:
            limiter, _ = _active_limits.pop()
            if not _active_limits:
                limiter.restore_original_limits()


def map_in_threads[S, T](function: Callable[[S], T], items: Iterable[S]) -> list[T]:
    """Map over as many threads as BLAS is configured for. Nested calls run serially."""

    def run_task(item: S) -> T:
        _thread_state.is_worker = True
        return function(item)

    items = list(items)
    with limit_blas_threads() as thread_count:
        if min(thread_count, len(items)) < 2 or getattr(_thread_state, "is_worker", False):
            return [function(item) for item in items]
        with ThreadPoolExecutor(min(thread_count, _MAX_THREAD_COUNT)) as pool:
            return list(pool.map(run_task, items))


def split_range(count: int, size: float) -> list[slice]:
    """Split `range(count)` into nearly equal slices of at most `size` items, and at least one."""
    slice_count = max(1, -(-count // max(1, int(size))))
    return [
        slice(count * k // slice_count, count * (k + 1) // slice_count) for k in range(slice_count)
    ]
