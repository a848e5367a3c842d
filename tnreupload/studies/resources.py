"""The estimated cost of a study's points, and how many of them this machine can run at once."""

import contextlib
import json
import math
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import tnreupload as tnr

from .. import _memory
from .point import Point, Settings

_CGROUP_ROOT = Path("/sys/fs/cgroup")
# The files that hold a container's CPU quota and its period, in cgroup versions 2 and 1.
_CPU_QUOTA_FILES = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))


def get_estimate_key(point: Point) -> str:
    """Return a string that is equal for points with equal estimates."""
    data = point.config["data"]
    return json.dumps([data.get("qubits") or data["path"], point.config["circuit"]])


def estimate_resources(config: Settings) -> tnr.Estimate:
    run_config: Any = tnr.RunConfig.from_dict(config)
    data = run_config.data
    data_or_qubits = tnr.load(data.path, kind="ensemble") if data.kind == "file" else data.qubits
    return tnr.estimate(data_or_qubits, run_config.circuit.build())


def estimate_points(points: list[Point]) -> dict[Point, tnr.Estimate]:
    """Return each point's estimate, computing each distinct one once."""
    configs = {get_estimate_key(point): point.config for point in points}
    estimates = {key: estimate_resources(config) for key, config in configs.items()}
    return {point: estimates[get_estimate_key(point)] for point in points}


def require_memory(point_description: str, estimate: tnr.Estimate) -> None:
    """Raise a `LimitError` that names the point, unless it fits in the available memory."""
    try:
        estimate.require()
    except tnr.LimitError as error:
        raise tnr.LimitError(f"At {point_description}: {error}") from None


def count_available_cpus() -> int:
    """Return the number of CPUs that the affinity mask and a container's quota allow."""
    cpu_count = os.process_cpu_count() or 1
    for names in _CPU_QUOTA_FILES:
        # An absent file, "max" and -1 all mean that there is no quota.
        with contextlib.suppress(OSError, ValueError):
            text = " ".join((_CGROUP_ROOT / name).read_text() for name in names)
            quota, period = map(int, text.split())
            if quota > 0:
                cpu_count = min(cpu_count, math.ceil(quota / period))
    return cpu_count


def select_worker_count(
    memory_estimates: Iterable[float], requested_count: int | None, default_count: int
) -> int:
    """Return how many points to run at once, such that the largest fit in memory together.

    Args:
        memory_estimates: The peak bytes of each point.
        requested_count: The user's count. If it does not fit, `LimitError` is raised.
        default_count: The count to use without a request. It is lowered until it fits.
    """
    sizes = sorted(memory_estimates, reverse=True)
    available = _memory.get_available_memory()
    count = fitting_count = max(1, min(requested_count or default_count, len(sizes)))
    while fitting_count > 1 and sum(sizes[:fitting_count]) > available:
        fitting_count -= 1
    if requested_count and fitting_count < count:
        raise tnr.LimitError(
            f"The {count} largest points need {sum(sizes[:count]) / 2**30:.3g} GiB together; "
            f"{available / 2**30:.3g} GiB is available. Use `worker_count={fitting_count}`."
        )
    return fitting_count
