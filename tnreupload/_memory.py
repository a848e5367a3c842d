"""The memory that this process may still allocate, under every limit that applies to it."""

import contextlib
import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from .errors import LimitError

PROC_DIRECTORY = Path("/proc/self")
_MIN_CHECKED_BYTES = 2**26
"""Smaller allocations are not checked: reading the limits would take longer than the job."""
_CGROUP_FILES = {
    # File system type: the limit, the usage, and the prefix of hierarchical keys in memory.stat.
    "cgroup": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
    "cgroup2": ("memory.max", "memory.current", ""),
}


def get_available_memory() -> int:
    """Return the bytes available under the machine's, cgroups', SLURM's and `ulimit`'s limits."""
    import psutil

    usage = psutil.Process().memory_info()
    available = [psutil.virtual_memory().available]
    available += [limit - usage.rss for limit in _read_slurm_limits()]
    if sys.platform == "linux":
        import resource

        for kind, used in (resource.RLIMIT_AS, usage.vms), (resource.RLIMIT_DATA, usage.data):
            if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                available.append(limit - used)
        # A sandbox may hide /proc, and a cgroup without a limit has no such file or holds "max".
        with contextlib.suppress(OSError):
            for directory, file_system in _list_cgroups():
                with contextlib.suppress(OSError, ValueError):
                    available.append(_read_cgroup_headroom(directory, file_system))
    return max(0, int(min(available)))


def check_available_memory(size: float, job: str, remedy: str) -> None:
    """Raise `LimitError` if `job` needs more bytes, `size`, than are available."""
    if size > _MIN_CHECKED_BYTES and size > (available := get_available_memory()):
        needed = f"{size / 2**30:.3g} GiB" if size < 2**100 else f"2^{math.log2(size):.0f} bytes"
        raise LimitError(
            f"{job} needs {needed} of memory; {available / 2**30:.3g} GiB is free. {remedy}"
        )


def _read_slurm_limits() -> list[int]:
    """Return the job's memory on this node, in bytes. SLURM gives MiB, and 0 for no limit."""

    def read_integer(name: str) -> int:
        text = os.environ.get(f"SLURM_{name}", "")
        return int(text) if text.isdecimal() else 0

    cpu_count = read_integer("CPUS_ON_NODE") or read_integer("CPUS_PER_TASK") or 1
    limits = (
        read_integer("MEM_PER_NODE"),
        read_integer("MEM_PER_CPU") * cpu_count,
        read_integer("MEM_PER_GPU") * read_integer("GPUS_ON_NODE"),
    )
    return [limit * 2**20 for limit in limits if limit]


def _list_cgroups() -> Iterator[tuple[Path, str]]:
    """Yield the directory and file system type of this process's memory cgroup and its parents."""
    memberships = {}
    for line in os.fsdecode((PROC_DIRECTORY / "cgroup").read_bytes()).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            memberships["cgroup" if controllers else "cgroup2"] = Path(path)
    for line in os.fsdecode((PROC_DIRECTORY / "mountinfo").read_bytes()).splitlines():
        mount, _, description = line.partition(" - ")
        file_system, *_, options = description.split(" ")
        if file_system in memberships and (file_system == "cgroup2" or "memory" in options):
            root, mount_point = mount.split(" ")[3:5]
            # A container mounts only its own subtree, whose root is then the mount point.
            member = memberships[file_system]
            relative = member.relative_to(root) if member.is_relative_to(root) else Path()
            for ancestor in relative, *relative.parents:
                yield mount_point / ancestor, file_system


def _read_cgroup_headroom(directory: Path, file_system: str) -> int:
    """Return a cgroup's limit less its usage. The page cache is reclaimable, so it is excluded."""
    limit_file, usage_file, prefix = _CGROUP_FILES[file_system]
    headroom = int((directory / limit_file).read_text())
    with contextlib.suppress(OSError):
        headroom -= int((directory / usage_file).read_text())
        statistics = dict(map(str.split, (directory / "memory.stat").read_text().splitlines()))
        headroom += sum(int(statistics.get(f"{prefix}{k}_file", 0)) for k in ("active", "inactive"))
    return headroom
