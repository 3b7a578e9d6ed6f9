"""The processor, and how many of its cores this process may use."""

import os
import platform
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from sweepstone.devices.kind import Device


@cache
def cpu_device() -> Device:
    with suppress(OSError), open("/proc/cpuinfo") as file:
        for line in file:
            if line.startswith("model name"):
                return Device("cpu", " ".join(line.partition(":")[2].split()))
    return Device("cpu", platform.processor() or platform.machine() or "CPU")


def physical_cores(root: Path = Path("/")) -> int:
    """The cores that this process may use, within its affinity and its control groups' quotas."""
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1)
    return max(1, min([_count_cores(allowed, root), *map(int, _quotas(root))]))


@cache
def host_cores() -> int:
    """The physical cores of the whole host."""
    return _count_cores(range(os.cpu_count() or 1), Path("/"))


def _count_cores(cpus: Iterable[int], root: Path) -> int:
    siblings = "sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    return len({_text(root / siblings.format(cpu)) or cpu for cpu in cpus})


def _quotas(root: Path) -> Iterator[float]:
    """The quota, in cores, of each control group that this process is in, and of those above it."""
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        group = Path(path.lstrip("/"))
        for level in (group, *group.parents):
            folder = root / "sys/fs/cgroup" / controllers / level
            version_1 = f"{_text(folder / 'cpu.cfs_quota_us')} {_text(folder / 'cpu.cfs_period_us')}"
            quota, _, period = (_text(folder / "cpu.max") or version_1).partition(" ")
            if quota.isdigit() and period.isdigit():
                yield int(quota) / int(period)


def _text(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
