"""Watching over a running repeat: its output, its time, its memory, and whether the host is still there."""

import math
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from time import monotonic
from typing import Self

from sweepstone.harness.api.cell import Measure
from sweepstone.harness.process import usage
from sweepstone.harness.process.descriptors import readable
from sweepstone.harness.process.processes import descendants, signal_name
from sweepstone.harness.protocol.outcome import Outcome
from sweepstone.harness.protocol.status import Status

LOG_END_BYTES = 32 * 1024
MEMORY_POLL_S = 0.05
# A repeat is idle if it uses less than this share of a core for this long.
IDLE_SHARE, IDLE_S = 0.03, 2.0

# Bytes that are not text, with the short stretches between them that happen to be.
_BINARY = re.compile("[\ufffd\0-\x08](?:[^\ufffd\0-\x08]{0,24}[\ufffd\0-\x08])*")


class HostGone(BaseException):
    """The host closed its end: it was interrupted or has died."""


class RepeatFailed(Exception):
    def __init__(self, reason: str, status: Status = Status.ERROR, killed_by: int | None = None) -> None:
        super().__init__(reason)
        self.status, self.killed_by = status, killed_by

    @classmethod
    def killed(cls, what: str, signal: int) -> Self:
        return cls(f"{what} was killed by {signal_name(signal)}", Status.CRASHED, signal)

    @property
    def outcome(self) -> Outcome:
        return Outcome(status=self.status, reason=str(self), killed_by=self.killed_by)


class BoundedLog:
    """Keeps the start and the end of a stream."""

    def __init__(self) -> None:
        self.head, self.tail, self.size = b"", b"", 0

    def add(self, data: bytes) -> None:
        self.size += len(data)
        room = LOG_END_BYTES - len(self.head)
        self.head += data[:room]
        self.tail = (self.tail + data[room:])[-LOG_END_BYTES:]

    def text(self) -> str:
        dropped = self.size - len(self.head) - len(self.tail)
        gap = f"\n[{dropped:,} bytes of output left out]\n".encode() if dropped else b""
        text = (self.head + gap + self.tail).decode(errors="replace")
        return _BINARY.sub("[binary output]", text) if "\0" in text else text


class Limits:
    def __init__(self, measure: Measure, host: int | None) -> None:
        """`host` is the descriptor whose closing stops the repeat."""
        self.measure, self.host = measure, host
        self.log_read, self.log_write = os.pipe()
        self._log = BoundedLog()
        self._deadline_s = monotonic() + measure.timeout_s
        self._next_poll_s = monotonic() + MEMORY_POLL_S
        #: Hears for how long the repeat has been idle.
        self.on_idle: Callable[[float], object] | None = None
        self._watch_for_idling()

    def _watch_for_idling(self) -> None:
        """Most turns are over before the first look, and so cost nothing."""
        self._next_look_s, self._cpu_s = monotonic() + IDLE_S / 4, -math.inf

    def _look(self, on_idle: Callable[[float], object]) -> None:
        before_s, self._cpu_s = self._cpu_s, usage.own_cpu_s()
        self._next_look_s = monotonic() + IDLE_S
        if self._cpu_s - before_s < IDLE_SHARE * IDLE_S:
            on_idle(IDLE_S)
            self._next_look_s = math.inf

    def wait(self, descriptors: Sequence[int], at_most_s: float = 60.0) -> bool:
        """Wait until one of them can be read, or return False. A limit that is passed raises RepeatFailed."""
        measure, until_s = self.measure, monotonic() + at_most_s
        sources = [*descriptors, self.log_read, *([] if self.host is None else [self.host])]
        while (now_s := monotonic()) < until_s:
            if now_s >= self._deadline_s:
                raise RepeatFailed(
                    f"a repeat took more than timeout_s, {measure.timeout_s:g} s", Status.TIMEOUT
                )
            wake_s = min(until_s, self._deadline_s)
            if self.on_idle:
                if now_s >= self._next_look_s:
                    self._look(self.on_idle)
                wake_s = min(wake_s, self._next_look_s)
            if measure.memory_limit_bytes:
                if now_s >= self._next_poll_s:
                    _check_memory(measure.memory_limit_bytes)
                    # Dividing shared pages is slow, and must stay a small share of the time.
                    self._next_poll_s = now_s + max(MEMORY_POLL_S, 20 * (monotonic() - now_s))
                wake_s = min(wake_s, self._next_poll_s)
            ready = readable(sources, wake_s - now_s)
            if self.host in ready:
                raise HostGone
            if any(descriptor in ready for descriptor in descriptors):
                return True
            if ready:
                self._log.add(os.read(self.log_read, 1 << 16))
        return False

    def log(self, data: bytes) -> None:
        self._log.add(data)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """The time inside the block does not count toward the timeout."""
        start_s = monotonic()
        yield
        self._deadline_s += monotonic() - start_s
        self._watch_for_idling()

    def close(self) -> str:
        """The log, once the repeat's processes are gone."""
        os.close(self.log_write)
        os.set_blocking(self.log_read, False)
        with suppress(BlockingIOError):
            while data := os.read(self.log_read, 1 << 16):
                self._log.add(data)
        os.close(self.log_read)
        return self._log.text()


def _check_memory(limit: int) -> None:
    sizes = list(map(usage.private_memory_bytes, descendants()))
    used = sum(sizes)
    # Forked children share pages, which that sum counts once for each. A fork or an exit during a count
    # spoils it too, so the limit must be passed in two.
    for _ in range(2):
        if used > limit >= max(sizes, default=0):
            used = sum(map(usage.shared_out_memory_bytes, descendants()))
    if used > limit:
        reason = f"the cell used {used / 2**20:,.0f} MiB; memory_limit is {limit / 2**20:,.0f} MiB"
        raise RepeatFailed(reason, Status.OOM)
