"""The order in which CUDA numbers GPUs. Run as a program, this file prints their UUIDs in that order.

Starting CUDA costs up to seconds and spoils every later fork, so it is done in a process of its own.
"""

import ctypes
import os
import subprocess
import sys
import uuid
from functools import cache


@cache
def cuda_order() -> list[str]:
    """Empty if CUDA does not answer."""
    variables = {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}
    try:
        done = subprocess.run(
            [sys.executable, "-I", "-S", __file__], env=variables, capture_output=True, text=True, timeout=60
        )
    except (OSError, subprocess.TimeoutExpired):
        return []
    return [] if done.returncode else done.stdout.split()


def _main() -> None:
    cuda, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
    if cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(count)):
        sys.exit(1)
    for index in range(count.value):
        device, raw = ctypes.c_int(), ctypes.create_string_buffer(16)
        if cuda.cuDeviceGet(ctypes.byref(device), index) or cuda.cuDeviceGetUuid(raw, device):
            sys.exit(1)
        print(f"GPU-{uuid.UUID(bytes=raw.raw)}")


if __name__ == "__main__":
    _main()
