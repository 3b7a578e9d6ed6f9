"""What the harness needs to know about a framework."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from sweepstone.harness.cell import DEVICES, PRECISIONS, STORAGE_TYPE, Cell
from sweepstone.harness.trees import leaves

_MANTISSA_BITS = {"float64": 52, "float32": 23, "float16": 10, "bfloat16": 7}


class Unverified(Exception):
    """The cell did not run on the device or in the precision that its row would claim."""


@dataclass(frozen=True)
class ArrayInfo:
    dtype: str
    size: int
    #: None for a NumPy array, which may be a copy from any device.
    device: str | None


class Adapter:
    """A framework's arrays, device and precision, inside one repeat. This one serves NumPy."""

    #: The framework whose matrix product shows what the device can do.
    library = "numpy"

    def __init__(self, cell: Cell) -> None:
        """Set the precision, the threads and the seed."""
        self.cell = cell
        self.dtype: Any = np.dtype(STORAGE_TYPE[cell.precision].replace("bfloat16", "float32"))

    @staticmethod
    def forkable() -> bool:
        """False if the imports so far started a device or a thread pool."""
        return True

    def verify_device(self, gpu_uuid: str | None) -> str | None:
        """Raise unless the cell's device is usable. Return the name of a GPU."""
        return None

    def convert(self, leaf: Any) -> Any:
        """An input, on the cell's device and, if it is floating-point, in its precision."""
        if isinstance(leaf, np.ndarray | np.floating):
            return leaf.astype(self.dtype if leaf.dtype.kind == "f" else leaf.dtype)
        return leaf

    def to_numpy(self, leaf: Any) -> Any:
        return leaf

    def describe(self, leaf: Any) -> ArrayInfo | None:
        return ArrayInfo(leaf.dtype.name, leaf.size, None) if isinstance(leaf, np.ndarray) else None

    def wait(self, result: Any) -> None:
        """Return once the work behind a result is done."""
        self.synchronize()

    def waiter(self, result: Any) -> Callable[[Any], object] | None:
        """The cheapest `wait` for results of this form, or None if there is nothing to wait for."""
        return None

    def synchronize(self) -> None:
        """Return once the device is idle."""

    def verify_result(self, result: Any) -> None:
        cell = self.cell
        arrays = [info for leaf in leaves(result) if (info := self.describe(leaf))]
        devices = {array.device for array in arrays if array.device}
        if devices and cell.device not in devices:
            raise Unverified(
                f"the result is on {', '.join(sorted(devices))}, but the cell is for {cell.device}"
            )

        allowed = {"bfloat16", "float32"} if cell.precision == "mixed" else {STORAGE_TYPE[cell.precision]}
        floats = [array for array in arrays if array.dtype in _MANTISSA_BITS]
        narrow = {
            a.dtype for a in floats if _MANTISSA_BITS[a.dtype] < min(map(_MANTISSA_BITS.__getitem__, allowed))
        }
        # A wider scalar, such as a loss summed in fp32, is usual. A result with only wider arrays is not.
        widened = any(a.size > 1 for a in floats) and not any(a.dtype in allowed for a in floats)
        if narrow or widened:
            found = ", ".join(sorted(narrow or {array.dtype for array in floats}))
            raise Unverified(f"the result is {found}, but the cell is {cell.precision}")

    def verify_arithmetic(self) -> None:
        """Raise if the framework's settings, as the step left them, compute in another precision."""

    def reset_peak_device_memory(self) -> None:
        pass

    def peak_device_bytes(self) -> int | None:
        return None

    def count_flop(self, step: Callable[..., Any], inputs: tuple[Any, ...]) -> float | None:
        """One step's FLOP by the framework's own counter."""
        return None

    def trace(self, step: Callable[..., Any], inputs: tuple[Any, ...], folder: Path) -> Path | None:
        """Save the framework's own trace of one step in `folder`."""
        return None


def verify_tf32(precision: str, times_identity: Callable[[np.ndarray[Any, Any]], Any]) -> None:
    """Multiply by the identity on the device. TF32 rounds 1 + 2⁻¹² to 1, and fp32 keeps it."""
    if precision in ("fp32", "tf32"):
        probe = np.full((1024, 1024), 1 + 2.0**-12, np.float32)
        found = "fp32" if np.array_equal(times_identity(probe), probe) else "tf32"
        if found != precision:
            raise Unverified(f"matrix products run in {found}, but the cell is {precision}")


@dataclass(frozen=True)
class Variant:
    adapter: type[Adapter]
    #: Modules that the warm parent imports.
    preload: tuple[str, ...] = ()
    devices: tuple[str, ...] = DEVICES
    precisions: tuple[str, ...] = PRECISIONS
    #: Why other precisions are skipped.
    reason: str | None = None
    #: Turns a step written for the whole framework into this variant.
    wrap: Callable[[Callable[..., Any]], Callable[..., Any]] | None = None
    #: Only a step written for this very variant will do.
    own_implementation: bool = False


@dataclass(frozen=True)
class Framework:
    name: str
    #: The distribution whose version is `framework_version`.
    package: str | None
    #: The first is the default.
    variants: Mapping[str, Variant]
    #: Other spellings, in lower case.
    aliases: tuple[str, ...] = ()
    #: Its folder in images/, if that has another name.
    image: str | None = None

    @property
    def default_variant(self) -> str:
        return next(iter(self.variants))

    def installed_version(self) -> str | None:
        return _version(self.package) if self.package else None


@cache
def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None
