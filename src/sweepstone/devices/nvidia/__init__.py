"""NVIDIA GPUs. They are named by UUID, since NVML and CUDA number them differently."""

from sweepstone.devices.kind import Access, Device, Kind
from sweepstone.devices.nvidia.findings import findings
from sweepstone.devices.nvidia.gpu import Gpu
from sweepstone.devices.nvidia.visible import visible_cards


def _access(device: Device) -> Access:
    request = {"DeviceIDs": [device.uuid], "Capabilities": [["gpu"]]}
    return Access({"CUDA_VISIBLE_DEVICES": str(device.uuid)}, {"device_requests": [request]})


KIND = Kind(
    "cuda",
    visible=visible_cards,
    reader=lambda device: Gpu(str(device.uuid)),
    findings=findings,
    access=_access,
)
