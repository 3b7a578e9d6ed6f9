"""Running a repeat in a forked process, and surviving whatever it does."""

import json
import math
import os
import re
import select
import signal
import sys
from contextlib import suppress
from time import monotonic
from typing import Any, NoReturn

import numpy as np

from sweepstone.harness import usage
from sweepstone.harness.command import signal_name
from sweepstone.harness.job import Job
from sweepstone.harness.processes import LIBC, descendants, die_with_parent, kill_child
from sweepstone.harness.repeat import run_repeat

LOG_END_BYTES = 32 * 1024
MEMORY_POLL_S = 0.05
IDLE_POLL_S = 0.5

# Bytes that are not text, with the short stretches between them that happen to be.
_BINARY = re.compile("[\ufffd\0-\x08](?:[^\ufffd\0-\x08]{0,24}[\ufffd\0-\x08])*")


class HostGone(Exception):
    """The host closed its end: it was interrupted or has died."""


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


def supervise(job: Job, channel: tuple[int, int] | None = None) -> dict[str, Any]:
    """Run a job to its end. `channel` is the host's pair of descriptors, whose closing stops the job."""
    oom_kills = usage.kernel_oom_kills()
    log_read, log_write = os.pipe()
    result_read, result_write = os.pipe()
    sys.stdout.flush()
    parent = os.getpid()
    if (pid := os.fork()) == 0:
        _child(job, parent, log_write, result_write, close=(log_read, result_read, *(channel or ())))
    os.close(log_write)
    os.close(result_write)
    log = BoundedLog()
    try:
        outcome = _watch(job, pid, log, log_read, result_read, channel[0] if channel else None)
    finally:
        code = kill_child(pid)
        os.set_blocking(log_read, False)
        with suppress(BlockingIOError):
            while data := os.read(log_read, 1 << 16):
                log.add(data)
        os.close(log_read)
        os.close(result_read)

    if outcome is None:
        how = f"was killed by {signal_name(-code)}" if code < 0 else f"exited early with status {code}"
        outcome = {"status": "crashed", "reason": f"the cell's process {how}"}
    if (
        outcome["status"] == "crashed"
        and "SIGKILL" in outcome["reason"]
        and usage.kernel_oom_kills() > oom_kills
    ):
        outcome = {"status": "oom", "reason": "the kernel killed the cell for want of host memory"}
    return {**outcome, "log": log.text()}


def _watch(job: Job, pid: int, log: BoundedLog, log_fd: int, result_fd: int, host: int | None) -> Any:
    """The outcome, or None if the child ended without one."""
    limit = job.measure.memory_limit_bytes
    poll_s = MEMORY_POLL_S if limit else IDLE_POLL_S
    deadline, next_poll = monotonic() + job.measure.timeout_s, monotonic() + poll_s
    sources = [fd for fd in (log_fd, result_fd, host) if fd is not None]
    result = bytearray()
    while True:
        for fd in select.select(sources, [], [], max(0.0, min(next_poll, deadline) - monotonic()))[0]:
            if not (data := os.read(fd, 1 << 16)):
                if fd == host:
                    raise HostGone
                sources.remove(fd)
                next_poll, poll_s = monotonic(), 0.01  # The child is probably ending.
            elif fd == log_fd:
                log.add(data)
            elif fd == result_fd:
                result += data
        if result.endswith(b"\n"):
            return json.loads(result)
        if (now := monotonic()) >= deadline:
            return {
                "status": "timeout",
                "reason": f"a repeat took more than timeout_s, {job.measure.timeout_s:g} s",
            }
        if now >= next_poll:
            next_poll = now + poll_s
            if _has_ended(pid) and not (result_fd in sources and select.select([result_fd], [], [], 0)[0]):
                return None
            if limit and (used := sum(map(usage.private_memory_bytes, descendants()))) > limit:
                reason = f"the cell used {used / 2**20:,.0f} MiB; memory_limit is {limit / 2**20:,.0f} MiB"
                return {"status": "oom", "reason": reason}


def _has_ended(pid: int) -> bool:
    return os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None


def _child(job: Job, parent: int, log_fd: int, result_fd: int, close: tuple[int, ...]) -> NoReturn:
    try:
        os.setpgid(0, 0)
        die_with_parent(parent)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        for fd in close:
            os.close(fd)
        os.dup2(log_fd, 1)
        os.dup2(log_fd, 2)
        with suppress(OSError), open("/proc/self/oom_score_adj", "w") as file:
            file.write("1000")  # When memory runs out, the kernel should pick the cell and not the sweep.
        me = os.getpid()
        outcome = run_repeat(job)
        if "metrics" in outcome:
            outcome["metrics"] = _plain(outcome["metrics"])
        for stream in (sys.stdout, sys.stderr):
            with suppress(Exception):
                stream.flush()
        LIBC.fflush(None)
        if os.getpid() == me:  # A step that forks may come back twice.
            with open(result_fd, "w") as file:
                file.write(json.dumps(outcome, default=_plain) + "\n")
    finally:
        os._exit(0)


def _plain(value: Any) -> Any:
    """A value as strict JSON can hold it."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)
