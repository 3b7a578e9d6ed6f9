"""Sampling in turns. The host hands the device from one repeat of a group to the next."""

import os
import statistics
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic
from typing import Any

from sweepstone.harness.processes import LIBC
from sweepstone.harness.timing import Readings, Stopwatch

#: Reports to the host, and waits for its next request.
AskHost = Callable[[dict[str, Any]], dict[str, Any]]


@dataclass(frozen=True)
class Turn:
    """What the host asks of a repeat in one turn."""

    time_s: float
    #: An exact count, in place of `time_s`.
    samples: int | None = None
    #: A turn begins with warm-up calls that refill the caches: at least one, and for this long. None: none.
    refill_s: float | None = 0.0
    #: The core on which the turn before it ended. Cores differ in speed from one moment to the next.
    core: int | None = None


def take_turns(
    watch: Stopwatch, warmup: Readings, ready: dict[str, Any], ask: AskHost
) -> tuple[Readings, dict[str, Any]]:
    """Sample for as long as the host gives turns. Returns the samples and the request that came next."""
    readings = Readings()
    calls = watch.calls_per_reading(statistics.median(warmup.time_s[-9:])) if warmup else 1
    request, number = ask(ready), 0
    while "turn" in request:
        turn, first, start_s = Turn(**request["turn"]), len(readings), monotonic()
        if turn.core is not None:
            _move_to(turn.core)
        if turn.refill_s is not None:
            watch.read(warmup, calls, number)
            while monotonic() - start_s < turn.refill_s:
                watch.read(warmup, calls, number)
        with watch.counting():
            end_s = monotonic() + turn.time_s
            while True:
                watch.read(readings, calls, number)
                if calls == 1 and len(readings) <= 3 and len(warmup) < 3:  # Too little warm-up to have known.
                    calls = watch.calls_per_reading(readings.time_s[-1])
                if turn.samples is None:
                    if monotonic() + readings.time_s[-1] * calls / 2 >= end_s:
                        break
                elif len(readings) - first >= turn.samples:
                    break
        report = {
            "reading_s": statistics.median(readings.time_s[first:]) * calls,
            "samples": len(readings) - first,
            "sampled_s": monotonic() - readings.start_s[first],
            "core": LIBC.sched_getcpu() if hasattr(LIBC, "sched_getcpu") else None,
        }
        request, number = ask(report), number + 1
    return readings, request


def _move_to(core: int) -> None:
    """Move this thread without binding it. The kernel stays free to move it on, or to place its helpers."""
    with suppress(OSError):
        if core != LIBC.sched_getcpu() and core in (allowed := os.sched_getaffinity(0)):
            os.sched_setaffinity(0, {core})
            os.sched_setaffinity(0, allowed)
