"""Simulated GPUs behind the real pynvml, and a simulated RAPL folder.

    gpus = simulate_gpus(tmp_path, 4, power_w=200)
    subprocess.run([...], env={**os.environ, **gpus.variables})
    gpus[2].fail("lost")

The loader reads LD_LIBRARY_PATH when a process starts, so only new processes see these GPUs. Each is a
folder of small files that nvml_stand_in.c reads on every call, so a cell can change its own GPU too.
"""

import atexit
import os
import shutil
import subprocess
import tempfile
import threading
import time
import uuid
from contextlib import contextmanager
from functools import cache
from pathlib import Path

#: `no_driver` counts on the first GPU only.
FAULTS = ("no_driver", "no_counter", "no_power", "no_permission", "stuck", "lossy", "lost")


@cache
def _library_folder(name, *options):
    if not shutil.which("cc"):
        import pytest

        pytest.skip("the stand-in NVML library needs a C compiler")
    folder = tempfile.mkdtemp(prefix="sweepstone-nvml-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    source = Path(__file__).with_name("nvml_stand_in.c")
    subprocess.run(["cc", "-shared", "-fPIC", *options, source, "-o", f"{folder}/{name}", "-lm"], check=True)
    return folder


def _replace(path, value):
    partial = path.with_suffix(".partial")
    partial.write_text(str(value))
    partial.replace(path)


class SimulatedGpu:
    def __init__(self, folder, name, power_w, tick_s):
        self.folder, self.name = folder, name
        self.uuid = f"GPU-{uuid.uuid5(uuid.NAMESPACE_URL, str(folder))}"
        folder.mkdir(parents=True)
        files = {"name": name, "uuid": self.uuid, "driver": "590.48.01", "tick_s": tick_s}
        for file, value in {**files, "power": f"0 {power_w}\n"}.items():
            _replace(folder / file, value)

    def draw(self, power_w):
        """Change the power from now on."""
        with open(self.folder / "power", "a") as file:
            file.write(f"{time.monotonic()} {power_w}\n")

    def fail(self, *faults):
        for fault in faults:
            assert fault in FAULTS
            (self.folder / fault).touch()

    def set(self, **files):
        """`clock_events=0x4`, `processes="123 456"`, `driver="535.1"` or `capability=7`."""
        for name, value in files.items():
            _replace(self.folder / name, value)


class SimulatedGpus(list):
    #: Add these to a process's environment. They unset nothing, so mind CUDA_VISIBLE_DEVICES on a GPU host.
    variables: dict


def simulate_gpus(
    folder, count=1, power_w=200.0, tick_s=0.1, name="Simulated GPU", faults=(), cuda_order=None
):
    """`power_w` and `name` may be lists. With `cuda_order`, a stand-in libcuda lists them that way."""
    folder = Path(folder) / "simulated-gpus"
    powers_w, names = (value if isinstance(value, list) else [value] * count for value in (power_w, name))
    gpus = SimulatedGpus(SimulatedGpu(folder / str(i), names[i], powers_w[i], tick_s) for i in range(count))
    for gpu in gpus:
        gpu.fail(*faults)
    libraries = [_library_folder("libnvidia-ml.so.1")]
    if cuda_order:
        libraries.append(_library_folder("libcuda.so.1", "-DCUDA"))
        for cuda_index, index in enumerate(cuda_order):
            gpus[index].set(cuda_index=cuda_index)
    libraries += filter(None, [os.environ.get("LD_LIBRARY_PATH")])
    gpus.variables = {"SIMULATED_GPUS": str(folder), "LD_LIBRARY_PATH": ":".join(libraries)}
    return gpus


@contextmanager
def simulate_rapl(folder, zones, range_uj=262_143_328_850):
    """Keep counters running, and yield their variables. A zone is `"intel-rapl:0": ("package-0", watts)`."""
    folder = Path(folder) / "powercap"
    for zone, (name, _) in zones.items():
        (folder / zone).mkdir(parents=True)
        _replace(folder / zone / "name", f"{name}\n")
        _replace(folder / zone / "max_energy_range_uj", f"{range_uj}\n")
    stop = threading.Event()

    def tick():
        for zone, (_, power_w) in zones.items():
            _replace(folder / zone / "energy_uj", f"{int(time.monotonic() * power_w * 1e6) % range_uj}\n")

    def run():
        while not stop.wait(0.005):
            tick()

    tick()
    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield {"SWEEPSTONE_RAPL_DIR": str(folder)}
    finally:
        stop.set()
        thread.join()
