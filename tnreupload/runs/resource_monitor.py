"""The wall time and peak memory of a run."""

import contextlib
import threading
import time
from collections.abc import Iterator, Mapping
from typing import Any

import psutil

_SAMPLING_INTERVAL_SECONDS = 0.05


class ResourceMonitor:
    """Seconds by stage, and the peak resident memory in bytes during those stages.

    Memory is sampled, since the operating system's peak covers the lifetime of a process, which
    may do many runs.

    Args:
        earlier_usage: The result of `to_dict` in an earlier attempt, to which this one adds.
    """

    def __init__(self, earlier_usage: Mapping[str, Any]) -> None:
        self.seconds: dict[str, float] = dict(earlier_usage.get("seconds", {}))
        self.peak_memory: int = earlier_usage.get("peak_memory", 0)
        self._start_times: dict[str, float] = {}

    def to_dict(self) -> dict[str, Any]:
        """Return `seconds`, with the stage in progress, and `peak_memory`."""
        seconds = dict(self.seconds)
        for name, start_time in self._start_times.items():
            seconds[name] = seconds.get(name, 0.0) + time.perf_counter() - start_time
        return {"seconds": seconds, "peak_memory": self.peak_memory}

    def discard_stage(self, name: str) -> None:
        """Forget the time that earlier attempts spent in the stage `name`."""
        self.seconds.pop(name, None)

    @contextlib.contextmanager
    def measure_stage(self, name: str) -> Iterator[None]:
        finished, self._start_times = threading.Event(), {name: time.perf_counter()}
        sampler = threading.Thread(target=self._sample_memory, args=(finished,), daemon=True)
        sampler.start()
        try:
            yield
        finally:
            finished.set()
            sampler.join()
            self.seconds, self._start_times = self.to_dict()["seconds"], {}

    def split_stage(self, name: str, part_name: str, part_seconds: float) -> None:
        """Move `part_seconds` from the stage `name` to a stage of its own."""
        self.seconds[part_name] = part_seconds
        self.seconds[name] = max(0.0, self.seconds[name] - part_seconds)

    def _sample_memory(self, finished: threading.Event) -> None:
        process = psutil.Process()
        while True:
            self.peak_memory = max(self.peak_memory, process.memory_info().rss)
            if finished.wait(_SAMPLING_INTERVAL_SECONDS):
                return
