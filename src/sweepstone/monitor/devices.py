"""The devices that this process may measure on."""

import os
import platform
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from sweepstone.monitor import nvml


@dataclass(frozen=True)
class Device:
    #: `cpu` or `cuda`.
    kind: str
    name: str
    uuid: str | None = None
    driver: str | None = None


@cache
def cpu_device() -> Device:
    with suppress(OSError), open("/proc/cpuinfo") as file:
        for line in file:
            if line.startswith("model name"):
                return Device("cpu", " ".join(line.partition(":")[2].split()))
    return Device("cpu", platform.processor() or platform.machine() or "CPU")


def installed_gpus() -> list[Device | None]:
    """Every GPU in NVML's order, which is that of the PCI bus. None stands for one that does not answer."""
    try:
        pynvml = nvml.load()
    except nvml.NoDriver:
        return []
    gpus: list[Device | None] = []
    with suppress(pynvml.NVMLError):
        for index in range(pynvml.nvmlDeviceGetCount()):
            try:
                gpus.append(_describe(pynvml.nvmlDeviceGetHandleByIndex(index)))
            except pynvml.NVMLError:
                gpus.append(None)
    return gpus


def visible_gpus() -> list[Device]:
    """The GPUs that CUDA_VISIBLE_DEVICES selects, in its order."""
    selection = os.environ.get("CUDA_VISIBLE_DEVICES")
    if selection is not None and not selection.strip():
        return []
    gpus = installed_gpus()
    if selection is None or not gpus:
        return [gpu for gpu in gpus if gpu]
    chosen: list[Device] = []
    for entry in selection.split(","):
        # As in CUDA, the list ends at the first invalid entry, and naming a GPU twice hides them all.
        if (gpu := _find(entry.strip(), gpus)) is None:
            break
        if gpu in chosen:
            return []
        chosen.append(gpu)
    return chosen


def _describe(handle: object) -> Device:
    pynvml = nvml.load()
    name, uuid = pynvml.nvmlDeviceGetName(handle), pynvml.nvmlDeviceGetUUID(handle)
    return Device("cuda", name, uuid, pynvml.nvmlSystemGetDriverVersion())


def _find(entry: str, gpus: list[Device | None]) -> Device | None:
    if entry.startswith("GPU-"):
        matches = [gpu for gpu in gpus if gpu and gpu.uuid and gpu.uuid.startswith(entry)]
        return matches[0] if len(matches) == 1 else None
    if entry.startswith("MIG-"):
        pynvml = nvml.load()
        with suppress(pynvml.NVMLError, UnicodeError):
            return _describe(pynvml.nvmlDeviceGetHandleByUUID(entry))
    elif digits := re.match(r"\+?[0-9]{1,9}", entry):
        ordered, index = _in_cuda_order(gpus), int(digits[0])
        return ordered[index] if index < len(ordered) else None
    return None


def _in_cuda_order(gpus: list[Device | None]) -> list[Device | None]:
    """CUDA counts the fastest GPU first and equal ones by bus, so only a mixed host has to ask it."""
    alike = None not in gpus and len({gpu.name for gpu in gpus if gpu}) == 1
    if alike or (None not in gpus and os.environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"):
        return gpus
    from sweepstone.monitor.cuda_order import cuda_order

    by_uuid = {gpu.uuid: gpu for gpu in gpus if gpu}
    return [by_uuid.get(uuid) for uuid in cuda_order()] or gpus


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
