"""Timing one call for a guard, so that a busy host neither hides a fault nor makes one up."""

from collections.abc import Callable
from time import thread_time

from sweepstone.harness.process import usage
from sweepstone.harness.timing.sampling import Stopwatch


def with_and_without_waits(watch: Stopwatch, call: Callable[[], float]) -> tuple[float, float]:
    """The time that `call` gives for one call of the step, and that less what it waited for a core."""
    start = list[float]()
    # What the set-up waits is not in the call's time, so the count starts after it.
    watch.ahead.append(lambda: start.extend([usage.waited_for_cpu_s(), thread_time()]))
    try:
        time_s = call()
    finally:
        watch.ahead.pop()
    worked_s, waited_s = thread_time() - start[1], usage.waited_for_cpu_s() - start[0]
    # Threads that wait side by side add up to more than the call has lost.
    return time_s, min(time_s, max(worked_s, time_s - waited_s))
