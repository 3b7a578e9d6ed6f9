"""How much of a slow call was the host's doing. The kernel counts how long each thread waits for a core."""

import os
import resource
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from time import monotonic, process_time, thread_time
from typing import NamedTuple

# The kernel is asked no more often than this, so that asking stays a small share of the time.
_ASK_EVERY_S, _ASK_SHARE = 300e-6, 1 / 20
_RECENT_READINGS = 9


class _Counters(NamedTuple):
    at_s: float
    #: Of all threads.
    waited_s: float
    process_cpu_s: float
    #: Of the calling thread.
    cpu_s: float
    sleeps: int


class Interruptions:
    def __init__(self) -> None:
        self._files: dict[str, int] = {}
        self._cores = len(os.sched_getaffinity(0))
        # The least of these is what asking costs. The host can stall any one of them for milliseconds.
        self._ask_costs_s = deque([0.0], maxlen=3)
        self.begin()

    def begin(self) -> None:
        """After a pause. The step may have started threads since the last one."""
        with suppress(OSError):
            threads = set(os.listdir("/proc/self/task"))
            for thread in self._files.keys() - threads:
                os.close(self._files.pop(thread))
            for thread in threads - self._files.keys():
                self._files[thread] = os.open(f"/proc/self/task/{thread}/schedstat", os.O_RDONLY)
        self._last = self._ask()
        #: All the time since then for which the step may have been held up.
        self.held_s = 0.0

    def close(self) -> None:
        while self._files:
            os.close(self._files.popitem()[1])

    def of_reading(self, time_s: float, calls: int, earlier_s: Sequence[float]) -> float:
        """The host's part of a reading's time per call, at most what it took over the quicker recent ones.

        A wait need not hold a call up: the call may be watching the clock, or a device.
        """
        self.held_s += (held_s := min(self.since_asked_s(), time_s * calls))
        if held_s <= 0 or not earlier_s:
            return 0.0
        recent_s = sorted(earlier_s[-_RECENT_READINGS:])
        return max(0.0, min(held_s / calls, time_s - recent_s[len(recent_s) // 4]))

    def since_asked_s(self) -> float:
        if monotonic() < self._next_s:
            return 0.0
        before, now = self._last, self._ask()
        self._last, elapsed_s = now, now.at_s - before.at_s
        # A step's threads also wait for each other. Only core time that they did not use went to strangers.
        spare_s = elapsed_s * self._cores - (now.process_cpu_s - before.process_cpu_s)
        waited_s = min(now.waited_s - before.waited_s, spare_s)
        # A thread that neither ran nor slept was held up, if only by a hypervisor.
        return max(waited_s, elapsed_s - (now.cpu_s - before.cpu_s) if now.sleeps == before.sleeps else 0.0)

    def _ask(self) -> _Counters:
        at_s, cpu_s, waited_ns = monotonic(), thread_time(), 0
        for file in self._files.values():
            with suppress(OSError, IndexError):
                waited_ns += int(os.pread(file, 128, 0).split()[1])
        sleeps = resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
        self._ask_costs_s.append(thread_time() - cpu_s)
        self._next_s = at_s + max(_ASK_EVERY_S, min(self._ask_costs_s) / _ASK_SHARE)
        return _Counters(at_s, waited_ns / 1e9, process_time(), cpu_s, sleeps)
