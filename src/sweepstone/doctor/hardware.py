"""The CPU, the GPUs and their energy sensors."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil

from sweepstone.doctor.finding import Finding
from sweepstone.monitor import nvml, rapl
from sweepstone.monitor.devices import Device, cpu_device, installed_gpus, physical_cores, visible_gpus
from sweepstone.monitor.flags import ADVICE, tolerated_load
from sweepstone.monitor.gpu import Gpu
from sweepstone.monitor.gpu_users import describe_process
from sweepstone.monitor.watch import Monitor

# What the CUDA 13 wheels in the locks need.
MIN_DRIVER = 580
MIN_CAPABILITY = (7, 5)

_LOAD_WINDOW_S = 0.3
_LOST = "Look for Xid errors in `dmesg`, and reboot the host."


def processor() -> list[Finding]:
    device, cores = cpu_device(), physical_cores()
    detail = f"{device.name}, {cores} usable {'core' if cores == 1 else 'cores'}"
    load = psutil.cpu_percent(_LOAD_WINDOW_S) / 100 * (os.cpu_count() or 1)
    if load > tolerated_load("cpu", cores):
        fix = "Stop them before a sweep, or its cells will be flagged cpu_busy."
        found = Finding("CPU", "problem", f"{detail}; other processes keep {load:.1f} busy", fix)
    else:
        found = Finding("CPU", "ok", detail)

    monitor = Monitor(device)
    if isinstance(monitor.problem, rapl.NoPermission):
        fix = (
            f"sudo chmod a+r {rapl.rapl_folder()}/intel-rapl:*/energy_uj (until the next boot; the counters "
            "let any local user infer what other processes compute)"
        )
    else:
        fix = (
            "On Intel or AMD hardware: sudo modprobe intel_rapl_msr. In a container, mount the counters and "
            "set SWEEPSTONE_RAPL_DIR. Most virtual machines have none. Times do not need them."
        )
    return [found, _energy("CPU energy", monitor, fix)]


def _energy(topic: str, monitor: Monitor, fix: str) -> Finding:
    if monitor.sensor is None:
        return Finding(topic, "absent", str(monitor.problem), fix)
    seen = monitor.observe_rest()
    if seen.power_w is None:
        fix = "Energy will be null while this lasts. Try again on an idle host, then reload the driver."
        return Finding(topic, "problem", str(seen.no_energy_reason), fix)
    return Finding(topic, "ok", f"{seen.power_w:.0f} W now ({seen.energy_source})")


def gpus() -> list[Finding]:
    try:
        nvml.load()
    except nvml.NoDriver as error:
        if error.installed:
            fix = "Reboot if the driver was updated. If `nvidia-smi` still fails, install the driver again."
            return [Finding("GPU", "problem", str(error), fix)]
        fix = f"Cells run on the CPU. For an NVIDIA GPU, install driver {MIN_DRIVER} or newer."
        return [Finding("GPU", "absent", str(error), fix)]
    installed, visible = installed_gpus(), visible_gpus()
    if not installed:
        fix = "Check `nvidia-smi -L`. A container needs `--gpus all`."
        return [Finding("GPU", "absent", "the NVIDIA driver shows no GPU", fix)]
    # A part of a GPU that is split with MIG is visible without being in the list.
    listed = [*installed, *(gpu for gpu in visible if gpu not in installed)]
    with ThreadPoolExecutor(len(listed)) as pool:
        reports = [pool.submit(_gpu, f"GPU {i}", gpu, gpu in visible) for i, gpu in enumerate(listed)]
    return [finding for report in reports for finding in report.result()]


def _gpu(topic: str, device: Device | None, visible: bool) -> list[Finding]:
    if device is None:
        return [Finding(topic, "problem", "it does not answer the driver", _LOST)]
    detail = f"{device.name}, {device.uuid}, driver {device.driver}"
    if not visible:
        fix = "To use it, add its UUID to CUDA_VISIBLE_DEVICES, or unset that."
        return [Finding(topic, "absent", f"{detail}; hidden by CUDA_VISIBLE_DEVICES", fix)]
    monitor = Monitor(device)
    if (gpu := monitor.gpu) is None:
        return [Finding(topic, "problem", f"{detail}; {monitor.problem}", _LOST)]

    fix = "Energy needs a whole GPU whose power `nvidia-smi -q -d POWER` shows to this user."
    found = [_usable(topic, detail, device, gpu), _energy(f"{topic} energy", monitor, fix)]
    if pids := gpu.compute_pids():
        names = ", ".join(map(describe_process, pids))
        fix = "Unless that is a running sweep, stop it, or choose a free GPU with CUDA_VISIBLE_DEVICES."
        found.append(Finding(f"{topic} processes", "problem", f"in use by {names}", fix))
    else:
        found.append(Finding(f"{topic} processes", "ok", "none"))
    if throttles := gpu.throttles():
        detail = f"throttled by {', '.join(sorted(throttles))}"
        found.append(Finding(f"{topic} clock", "problem", detail, ADVICE["throttled"]))
    return found


def _usable(topic: str, detail: str, device: Device, gpu: Gpu) -> Finding:
    own_build = "give the sweep an environment with a CUDA 12 build of its framework"
    with suppress(gpu.pynvml.NVMLError):
        if gpu.pynvml.nvmlDeviceGetCudaComputeCapability(gpu.handle) < MIN_CAPABILITY:
            detail += "; too old for CUDA 13, which the built-in environments use"
            return Finding(topic, "problem", detail, f"Use --device cpu, or {own_build}.")
    major = str(device.driver).partition(".")[0]
    if major.isdigit() and int(major) < MIN_DRIVER:
        detail += "; the driver is too old for CUDA 13, which the built-in environments use"
        return Finding(topic, "problem", detail, f"Install driver {MIN_DRIVER} or newer, or {own_build}.")
    return Finding(topic, "ok", detail)
