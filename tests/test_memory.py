"""The available memory under cgroup, SLURM and `ulimit` limits."""

import os
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest

from tnreupload import _memory

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux resource limits")
MIB = 2**20


@pytest.fixture(autouse=True)
def machine(tmp_path, monkeypatch):
    """Simulate 64 GiB of free memory, a resident size of 100 MiB and an empty /proc."""
    usage = SimpleNamespace(rss=100 * MIB, vms=0, data=0)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=2**36))
    monkeypatch.setattr(psutil.Process, "memory_info", lambda _: usage)
    monkeypatch.setattr(_memory, "PROC_DIRECTORY", tmp_path)
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)


def write_cgroup(directory, version, limit):
    """Write a cgroup that uses 300 MiB, of which 200 MiB are page cache."""
    directory.mkdir(parents=True, exist_ok=True)
    names = ("limit_in_bytes", "usage_in_bytes") if version == 1 else ("max", "current")
    prefix, unlimited = ("total_", 2**63 - 4096) if version == 1 else ("", "max")
    (directory / f"memory.{names[0]}").write_text(f"{limit * MIB if limit else unlimited}\n")
    (directory / f"memory.{names[1]}").write_text(f"{300 * MIB}\n")
    (directory / "memory.stat").write_text(
        f"{prefix}inactive_file {150 * MIB}\n{prefix}active_file {50 * MIB}\n"
    )


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("mount_root", ["/", "/container"])
@pytest.mark.parametrize("limits", [(0, 0, 500), (0, 500, 900), (500, 0, 0), (0, 0, 0)])
def test_smallest_limit_of_nested_cgroups_applies(tmp_path, version, mount_root, limits):
    mount_point = tmp_path / "mount"
    for path, limit in zip(("", "job", "job/step"), limits, strict=True):
        write_cgroup(mount_point / path, version, limit)
    controller, file_system = ("4:memory", "cgroup") if version == 1 else ("0:", "cgroup2")
    (tmp_path / "cgroup").write_text(f"1:cpu:/\n{controller}:{mount_root.rstrip('/')}/job/step\n")
    (tmp_path / "mountinfo").write_text(
        "1 0 0:1 / / rw - ext4 /dev/root rw\n"
        f"2 1 0:2 {mount_root} {mount_point} rw shared:9 - {file_system} cgroup rw,memory\n"
    )
    assert _memory.get_available_memory() == (400 * MIB if any(limits) else 2**36)


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"MEM_PER_NODE": "1000"}, 900 * MIB),
        ({"MEM_PER_CPU": "500", "CPUS_ON_NODE": "4", "CPUS_PER_TASK": "2"}, 1900 * MIB),
        ({"MEM_PER_GPU": "500", "GPUS_ON_NODE": "2"}, 900 * MIB),
        ({"MEM_PER_NODE": "50"}, 0),
        ({"MEM_PER_NODE": "0"}, 2**36),
    ],
)
def test_slurm_allocation_applies(monkeypatch, variables, expected):
    for name, value in variables.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert _memory.get_available_memory() == expected


@pytest.mark.parametrize("kind", ["RLIMIT_AS", "RLIMIT_DATA"])
def test_ulimit_applies(kind):
    script = f"""
import resource
from tnreupload import _memory
resource.setrlimit(resource.{kind}, (2**28, 2**28))
available = _memory.get_available_memory()
bytearray(available - 2**22)
print(available)
"""
    output = subprocess.check_output([sys.executable, "-c", script])
    assert 2**27 < int(output) < 2**28
