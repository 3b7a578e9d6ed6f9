"""What the kernel says about memory and processor use. Where it does not say, the answer is None."""

import os
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic

from sweepstone.harness.processes import LIBC, descendants

# /proc/stat counts in ticks of 10 ms, so a shorter window would be mostly rounding.
MIN_LOAD_WINDOW_S = 0.2


def _counter(path: str, name: str) -> int | None:
    with suppress(OSError), open(path) as file:
        for line in file:
            if line.startswith(name):
                return int(line.split()[1])
    return None


def reset_peak_memory() -> bool:
    """Forget the memory that making inputs and checking took. False if the kernel will not."""
    with suppress(AttributeError):
        LIBC.malloc_trim(0)
    with suppress(OSError), open("/proc/self/clear_refs", "w") as file:
        file.write("5")
        file.flush()
        return True
    return False


def peak_memory_bytes() -> int | None:
    kibibytes = _counter("/proc/self/status", "VmHWM:")
    return None if kibibytes is None else kibibytes * 1024


def private_memory_bytes(pid: int) -> int:
    """Resident memory that the kernel cannot drop, which leaves out mapped libraries."""
    return sum(_counter(f"/proc/{pid}/status", name) or 0 for name in ("RssAnon:", "RssShmem:")) * 1024


def kernel_oom_kills() -> int:
    return _counter("/proc/vmstat", "oom_kill ") or 0


def probe_s() -> float:
    """The time of a fixed loop. A shared host changes its speed unannounced, and this shows it."""
    times = []
    for _ in range(5):
        start_s = monotonic()
        sum(i * i for i in range(1000))
        times.append(monotonic() - start_s)
    return sorted(times)[2]


def _cpu_s(pid: int) -> float:
    """The processor time of a live process and of the children that it has waited for."""
    with suppress(OSError), open(f"/proc/{pid}/stat", "rb") as file:
        return sum(map(int, file.read().rpartition(b")")[2].split()[11:15])) / os.sysconf("SC_CLK_TCK")
    return 0.0


@dataclass(frozen=True)
class CpuTimes:
    at_s: float
    own_s: float
    host_s: float | None

    @classmethod
    def now(cls) -> "CpuTimes":
        host_s = None
        with suppress(OSError), open("/proc/stat") as file:
            # Niced work counts: it gives way only within its own session or control group.
            user, nice, system, _idle, _iowait, irq, softirq, steal = map(int, file.readline().split()[1:9])
            host_s = (user + nice + system + irq + softirq + steal) / os.sysconf("SC_CLK_TCK")
        return cls(monotonic(), sum(os.times()[:4]) + sum(map(_cpu_s, descendants())), host_s)

    def other_cores_since(self, start: "CpuTimes") -> float | None:
        """How many cores other processes kept busy."""
        elapsed = self.at_s - start.at_s
        if self.host_s is None or start.host_s is None or elapsed < MIN_LOAD_WINDOW_S:
            return None
        return max(0.0, (self.host_s - start.host_s - (self.own_s - start.own_s)) / elapsed)
