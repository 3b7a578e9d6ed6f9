"""A CPU's energy, from the kernel's RAPL counters."""

import os
import re
from pathlib import Path

from sweepstone.devices.sensor import NoEnergy, Sensor


class NoPermission(NoEnergy):
    pass


def rapl_folder() -> Path:
    return Path(os.environ.get("SWEEPSTONE_RAPL_DIR") or "/sys/class/powercap")


def _number(path: str) -> int:
    try:
        with open(path, "rb", buffering=0) as file:
            return int(file.read(32))
    except PermissionError:
        raise NoPermission("no permission to read the CPU's RAPL energy counters") from None
    except (OSError, ValueError):
        raise NoEnergy(f"the RAPL counter {path} cannot be read") from None


class _Zone:
    """One counter, with its wrap-around undone. It takes minutes to wrap, so polling sees every wrap."""

    def __init__(self, folder: Path) -> None:
        self.path = str(folder / "energy_uj")
        self.last_uj, self.wrapped_uj = _number(self.path), 0
        self.range_uj = _number(str(folder / "max_energy_range_uj"))

    def joules(self) -> float:
        now_uj = _number(self.path)
        if now_uj < self.last_uj:
            self.wrapped_uj += self.range_uj
        self.last_uj = now_uj
        return (self.wrapped_uj + now_uj) / 1e6


def rapl_sensor() -> Sensor:
    packages, memories = [], []
    # AMD's counters have Intel's name too. `intel-rapl-mmio` repeats a package, `core` and `uncore` lie
    # within one, and `psys` contains them all.
    for folder in sorted(rapl_folder().glob("intel-rapl:*")):
        try:
            name = (folder / "name").read_text().strip()
        except OSError:
            raise NoEnergy(f"the RAPL zone {folder} cannot be read") from None
        if re.fullmatch(r"package-\d+(-die-\d+)?", name):
            packages.append(_Zone(folder))
        elif name == "dram" and (zone := _Zone(folder)).last_uj:  # Boards that cannot meter it say 0.
            memories.append(zone)
    if not packages:
        raise NoEnergy("this host shows no RAPL energy counters for its CPU")
    zones = packages + memories
    what = "the whole CPU package" if len(packages) == 1 else f"{len(packages)} whole CPU packages"
    return Sensor(
        f"rapl: {what}{' and DRAM' if memories else ''}, idle power and other processes included",
        lambda: [zone.joules() for zone in zones],
        is_counter=True,
        lag_s=0.002,
        poll_s=0.05,
        min_window_s=0.5,
    )
