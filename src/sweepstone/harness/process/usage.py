"""What the kernel says about memory and processor use. Where it does not say, the answer is None."""

import os
import resource
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from time import monotonic, process_time

from sweepstone.harness.process.processes import LIBC, descendants

_OWN_WAITS = "/proc/thread-self/schedstat"


def _counter(path: str, name: str) -> int | None:
    with suppress(OSError), open(path) as file:
        for line in file:
            if line.startswith(name):
                return int(line.split()[1])
    return None


def reset_peak_memory(trim: bool = True) -> bool:
    """Forget the memory that making inputs and checking took. False if the kernel will not.

    `trim` gives free pages back first, which undoes a warm-up.
    """
    if trim and hasattr(LIBC, "malloc_trim"):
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


def shared_out_memory_bytes(pid: int) -> int:
    """As `private_memory_bytes`, with each page divided among its users. It walks the page tables."""
    with suppress(OSError), open(f"/proc/{pid}/smaps_rollup") as file:
        if shares := [int(line.split()[1]) for line in file if line.startswith(("Pss_Anon:", "Pss_Shmem:"))]:
            return sum(shares) * 1024
    return private_memory_bytes(pid)


def waited_for_cpu_s() -> float:
    """How long this process's threads have been ready to run while something else had their core."""
    total_ns = 0
    with suppress(OSError):
        for thread in os.listdir("/proc/self/task"):
            with suppress(OSError, IndexError), open(f"/proc/self/task/{thread}/schedstat", "rb", 0) as file:
                total_ns += int(file.read(128).split()[1])
    return total_ns / 1e9


@contextmanager
def unhindered_clock() -> Iterator[Callable[[], float]]:
    """A clock that stands still while this thread waits for a core."""
    if not os.path.exists(_OWN_WAITS):
        yield monotonic
        return

    def read_s() -> float:
        while True:  # The thread may lose its core between the two readings.
            counters, now_s = os.pread(file.fileno(), 128, 0).split(), monotonic()
            if os.pread(file.fileno(), 128, 0).split()[1] == counters[1]:
                return now_s - int(counters[1]) / 1e9

    with open(_OWN_WAITS, "rb", 0) as file:
        yield read_s


def unhindered_s() -> float:
    with unhindered_clock() as read_s:
        return read_s()


def stolen_s() -> float:
    """How long a hypervisor has kept this host's cores waiting. It counts in ticks of 10 ms."""
    with suppress(OSError, IndexError), open("/proc/stat") as file:
        return int(file.readline().split()[8]) / os.sysconf("SC_CLK_TCK")
    return 0.0


def kernel_oom_kills() -> int:
    return _counter("/proc/vmstat", "oom_kill ") or 0


def probe_s(tries: int = 5, length: int = 1000) -> float:
    """The time of a fixed loop. A shared host changes its speed unannounced, and this shows it."""
    times = []
    for _ in range(tries):
        start_s = monotonic()
        sum(i * i for i in range(length))
        times.append(monotonic() - start_s)
    return sorted(times)[tries // 2]


def _cpu_s(pid: int) -> float:
    """The processor time of a live process and of the children that it has waited for."""
    with suppress(OSError), open(f"/proc/{pid}/stat", "rb") as file:
        return sum(map(int, file.read().rpartition(b")")[2].split()[11:15])) / os.sysconf("SC_CLK_TCK")
    return 0.0


def ended_cpu_s() -> float:
    """The processor time of this process and of the children that it has waited for."""
    ended = resource.getrusage(resource.RUSAGE_CHILDREN)
    return process_time() + ended.ru_utime + ended.ru_stime


def own_cpu_s() -> float:
    """The processor time of this process and all that it started."""
    return ended_cpu_s() + sum(map(_cpu_s, descendants()))


@dataclass(frozen=True)
class HostLoad:
    """The processor time of the whole host so far. It counts in ticks of 10 ms."""

    at_s: float
    busy_s: float | None

    @classmethod
    def now(cls) -> "HostLoad":
        busy_s = None
        with suppress(OSError), open("/proc/stat") as file:
            # Niced work counts: it gives way only within its own session or control group.
            user, nice, system, _idle, _iowait, irq, softirq, steal = map(int, file.readline().split()[1:9])
            busy_s = (user + nice + system + irq + softirq + steal) / os.sysconf("SC_CLK_TCK")
        return cls(monotonic(), busy_s)

    def since(self, start: "HostLoad", own_s: float) -> tuple[float | None, float]:
        """How many cores other processes kept busy, and over what time. Rounding can make it negative."""
        elapsed_s = self.at_s - start.at_s
        if self.busy_s is None or start.busy_s is None:
            return None, elapsed_s
        return (self.busy_s - start.busy_s - own_s) / elapsed_s, elapsed_s
