"""The NVIDIA GPUs that this process may measure on."""

import os
import re
from contextlib import suppress

from sweepstone.devices.kind import Device
from sweepstone.devices.nvidia import nvml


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


def visible_cards() -> list[Device]:
    """The GPUs that CUDA_VISIBLE_DEVICES selects, in its order."""
    selection = os.environ.get("CUDA_VISIBLE_DEVICES")
    if selection is not None and not selection.strip():
        return []
    gpus = installed_gpus()
    if selection is None or not gpus:
        return [part for gpu in gpus if gpu for part in _instances(gpu) or [gpu]]
    chosen: list[Device] = []
    for entry in selection.split(","):
        # As in CUDA, the list ends at the first invalid entry, and naming a GPU twice hides them all.
        if (gpu := _find(entry.strip(), gpus)) is None:
            break
        if gpu in chosen:
            return []
        chosen.append(gpu)
    return [part for gpu in chosen for part in _instances(gpu) or [gpu]]


def _instances(gpu: Device) -> list[Device]:
    """The parts of a card that is split with MIG. Each is a device of its own, and the card is none."""
    pynvml, found = nvml.load(), []
    with suppress(pynvml.NVMLError):
        card = pynvml.nvmlDeviceGetHandleByUUID(gpu.uuid)
        if pynvml.nvmlDeviceGetMigMode(card)[0] == pynvml.NVML_DEVICE_MIG_ENABLE:
            for index in range(pynvml.nvmlDeviceGetMaxMigDeviceCount(card)):
                with suppress(pynvml.NVMLError_NotFound):
                    found.append(_describe(pynvml.nvmlDeviceGetMigDeviceHandleByIndex(card, index)))
    return found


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
    from sweepstone.devices.nvidia.cuda_order import cuda_order

    by_uuid = {gpu.uuid: gpu for gpu in gpus if gpu}
    return [by_uuid.get(uuid) for uuid in cuda_order()] or gpus
