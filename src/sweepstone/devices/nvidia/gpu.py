"""One GPU through NVML: its energy, what slows it down, and who is using it."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from sweepstone.devices.kind import Reader
from sweepstone.devices.nvidia import nvml
from sweepstone.devices.sensor import NoEnergy, Sensor

# The other clock event reasons, such as idle (0x1) and chosen application clocks (0x2), slow nothing down.
_THROTTLES = {
    0x4: "power cap",
    0x8: "hardware slowdown",
    0x20: "temperature",
    0x40: "temperature",
    0x80: "power brake",
}
_INCLUDES = "the whole GPU board, idle power included, host excluded"


class _Unsupported(NoEnergy):
    pass


class Gpu(Reader):
    has_state = True

    def __init__(self, uuid: str) -> None:
        """Raises NoEnergy if NVML cannot reach it."""
        try:
            self.pynvml = nvml.load()
        except nvml.NoDriver as error:
            raise NoEnergy(str(error)) from None
        self.handle = self._ask(self.pynvml.nvmlDeviceGetHandleByUUID, uuid)

    def _ask(self, function: Callable[[Any], Any], argument: object) -> Any:
        pynvml = self.pynvml
        try:
            return function(argument)
        except (pynvml.NVMLError_NotSupported, pynvml.NVMLError_FunctionNotFound):
            raise _Unsupported("this GPU reports neither energy nor power") from None
        except pynvml.NVMLError_NoPermission:
            raise NoEnergy("no permission to read the GPU's energy") from None
        except pynvml.NVMLError_GpuIsLost:
            raise NoEnergy("the GPU was lost: it no longer answers the driver") from None
        except pynvml.NVMLError as error:
            raise NoEnergy(f"NVML cannot read the GPU: {error}") from None

    def _joules(self) -> list[float]:
        return [self._ask(self.pynvml.nvmlDeviceGetTotalEnergyConsumption, self.handle) / 1e3]

    def _watts(self) -> list[float]:
        return [self._ask(self.pynvml.nvmlDeviceGetPowerUsage, self.handle) / 1e3]

    def sensor(self) -> Sensor:
        with suppress(_Unsupported):
            self._joules()
            # Ten ticks span at least 0.8 s, whose two ends are each known to half a poll: 2.5% at worst.
            source = f"nvml counter: {_INCLUDES}"
            return Sensor(source, self._joules, is_counter=True, lag_s=0.1, poll_s=0.02, min_window_s=1.0)
        self._watts()
        source = f"nvml integrated power: {_INCLUDES}"
        return Sensor(source, self._watts, is_counter=False, lag_s=1.0, poll_s=0.02, min_window_s=2.0)

    def throttles(self) -> frozenset[str]:
        pynvml = self.pynvml
        # Older drivers have only the second name.
        for function in (
            pynvml.nvmlDeviceGetCurrentClocksEventReasons,
            pynvml.nvmlDeviceGetCurrentClocksThrottleReasons,
        ):
            with suppress(pynvml.NVMLError):
                bits = function(self.handle)
                return frozenset(name for bit, name in _THROTTLES.items() if bits & bit)
        return frozenset()

    def compute_pids(self) -> list[int]:
        try:
            return [process.pid for process in self.pynvml.nvmlDeviceGetComputeRunningProcesses(self.handle)]
        except self.pynvml.NVMLError:
            return []
