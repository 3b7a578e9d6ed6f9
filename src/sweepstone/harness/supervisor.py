"""Running a repeat in a process of its own, and surviving whatever it does."""

import json
import math
import os
import select
import signal
import sys
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

import numpy as np

from sweepstone.harness import usage
from sweepstone.harness.command import can_watch_programs, command_problem, signal_name
from sweepstone.harness.job import Job
from sweepstone.harness.limits import HostGone, Limits, RepeatFailed
from sweepstone.harness.outcome import run_repeat
from sweepstone.harness.processes import (
    LIBC,
    descendant_groups,
    die_with_parent,
    kill_child,
    kill_descendants,
    signal_groups,
)
from sweepstone.harness.turns import AskHost

# A child's death shows at once, as the end of its pipe, unless a grandchild holds that open.
EXIT_POLL_S = 0.5


def supervise(job: Job, channel: tuple[int, int] | None = None, in_turns: bool = False) -> dict[str, Any]:
    """Run a job to its end. `channel` is the host's pair of descriptors, whose closing stops the job."""
    oom_kills = usage.kernel_oom_kills()
    limits = Limits(job.measure, channel[0] if channel else None)
    ask = _Waiting(channel, limits).ask if channel and in_turns else None
    try:
        if job.command is not None and can_watch_programs():
            # A program is a process of its own already, and a fork would cost more than a short one takes.
            outcome = run_repeat(
                job, command_problem(job.cell.problem, job.command, limits, job.patterns), ask
            )
        else:
            outcome = _in_a_fork(job, limits, channel or (), ask)
    except RepeatFailed as failure:
        outcome = {"status": failure.status, "reason": str(failure)}
    finally:
        kill_descendants()
        log = limits.close()
    killed = outcome["status"] == "crashed" and "SIGKILL" in outcome["reason"]
    if killed and usage.kernel_oom_kills() > oom_kills:
        outcome = {"status": "oom", "reason": "the kernel killed the cell for want of host memory"}
    return {**outcome, "log": log}


def _exchange(channel: tuple[int, int], report: dict[str, Any]) -> dict[str, Any]:
    """Send a report and wait for the answer. Both are short enough to pass through a pipe in one piece."""
    os.write(channel[1], json.dumps(report).encode() + b"\n")
    if not (line := os.read(channel[0], select.PIPE_BUF)):
        raise HostGone
    request: dict[str, Any] = json.loads(line)
    return request


class _Waiting:
    """Keeps a repeat stopped between its turns. Asleep would not do: thread pools spin."""

    def __init__(self, channel: tuple[int, int], limits: Limits) -> None:
        self.channel, self.limits = channel, limits
        self.groups: set[int] = set()

    def ask(self, report: dict[str, Any]) -> dict[str, Any]:
        # The search takes longer than the rest of a change of turn, so a lone group is searched for once.
        if len(self.groups) != 1:
            self.groups = descendant_groups()
        signal_groups(self.groups, signal.SIGSTOP)
        with self.limits.paused():
            request = _exchange(self.channel, report)
        signal_groups(self.groups, signal.SIGCONT)
        return request


def _in_a_fork(job: Job, limits: Limits, channel: tuple[int, ...], ask: AskHost | None) -> dict[str, Any]:
    (report_read, report_write), (request_read, request_write) = os.pipe(), os.pipe()
    sys.stdout.flush()
    parent = os.getpid()
    if (pid := os.fork()) == 0:
        close = (limits.log_read, report_read, request_write, *channel)
        _child(job, parent, limits.log_write, (request_read, report_write), close, ask is not None)
    os.close(report_write)
    try:
        while (report := _next_report(pid, report_read, limits)) and ask and "status" not in report:
            os.write(request_write, json.dumps(ask(report)).encode())
    finally:
        code = kill_child(pid)
        for fd in (report_read, request_read, request_write):
            os.close(fd)
    if not report:
        how = f"was killed by {signal_name(-code)}" if code < 0 else f"exited early with status {code}"
        raise RepeatFailed(f"the cell's process {how}", "crashed")
    return report


def _next_report(pid: int, source: int, limits: Limits) -> dict[str, Any] | None:
    """None if the process ends first."""
    line, sources = bytearray(), [source]
    while not line.endswith(b"\n"):
        if limits.wait(sources, EXIT_POLL_S if sources else 0.01):
            data = os.read(source, 1 << 16)
            line += data
            sources = sources if data else []
        elif _has_ended(pid) and not select.select(sources, [], [], 0)[0]:
            return None
    report: dict[str, Any] = json.loads(line)
    return report


def _has_ended(pid: int) -> bool:
    return os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None


def _child(
    job: Job, parent: int, log_fd: int, channel: tuple[int, int], close: tuple[int, ...], in_turns: bool
) -> NoReturn:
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
        outcome = run_repeat(job, ask=partial(_exchange, channel) if in_turns else None)
        if "metrics" in outcome:
            outcome["metrics"] = _plain(outcome["metrics"])
        _unlink_semaphores()
        for stream in (sys.stdout, sys.stderr):
            with suppress(Exception):
                stream.flush()
        LIBC.fflush(None)
        if os.getpid() == me:  # A step that forks may come back twice.
            with open(channel[1], "w") as file:
                file.write(json.dumps(outcome, default=_plain) + "\n")
    finally:
        os._exit(0)


def _unlink_semaphores() -> None:
    """A spawning pool's are files in /dev/shm, left to an exit handler that a repeat never runs."""
    with suppress(Exception):
        for finalizer in list(sys.modules["multiprocessing.util"]._finalizer_registry.values()):
            if getattr(finalizer._callback, "__qualname__", "") == "SemLock._cleanup":
                finalizer()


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
