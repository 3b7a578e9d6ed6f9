"""Running a repeat in a process of its own, and surviving whatever it does."""

import json
import math
import os
import select
import signal
import sys
from contextlib import suppress
from typing import Any, NoReturn

import numpy as np

from sweepstone.harness import usage
from sweepstone.harness.command import can_watch_programs, command_problem, signal_name
from sweepstone.harness.job import Job
from sweepstone.harness.limits import Limits, RepeatFailed
from sweepstone.harness.processes import LIBC, die_with_parent, kill_child, kill_descendants
from sweepstone.harness.repeat import run_repeat

# A child's death shows at once, as the end of its pipe, unless a grandchild holds that open.
EXIT_POLL_S = 0.5


def supervise(job: Job, channel: tuple[int, int] | None = None) -> dict[str, Any]:
    """Run a job to its end. `channel` is the host's pair of descriptors, whose closing stops the job."""
    oom_kills = usage.kernel_oom_kills()
    limits = Limits(job.measure, channel[0] if channel else None)
    try:
        if job.command is not None and can_watch_programs():
            # A program is a process of its own already, and a fork would cost more than a short one takes.
            outcome = run_repeat(job, command_problem(job.cell.problem, job.command, limits))
        else:
            outcome = _in_a_fork(job, limits, channel or ())
    except RepeatFailed as failure:
        outcome = {"status": failure.status, "reason": str(failure)}
    finally:
        kill_descendants()
        log = limits.close()
    killed = outcome["status"] == "crashed" and "SIGKILL" in outcome["reason"]
    if killed and usage.kernel_oom_kills() > oom_kills:
        outcome = {"status": "oom", "reason": "the kernel killed the cell for want of host memory"}
    return {**outcome, "log": log}


def _in_a_fork(job: Job, limits: Limits, channel: tuple[int, ...]) -> dict[str, Any]:
    result_read, result_write = os.pipe()
    sys.stdout.flush()
    parent = os.getpid()
    if (pid := os.fork()) == 0:
        _child(job, parent, limits.log_write, result_write, close=(limits.log_read, result_read, *channel))
    os.close(result_write)
    result, sources = bytearray(), [result_read]
    try:
        while not result.endswith(b"\n"):
            if limits.wait(sources, EXIT_POLL_S if sources else 0.01):
                data = os.read(result_read, 1 << 16)
                result += data
                sources = sources if data else []
            elif _has_ended(pid) and not select.select(sources, [], [], 0)[0]:
                break
    finally:
        code = kill_child(pid)
        os.close(result_read)
    if not result.endswith(b"\n"):
        how = f"was killed by {signal_name(-code)}" if code < 0 else f"exited early with status {code}"
        raise RepeatFailed(f"the cell's process {how}", "crashed")
    outcome: dict[str, Any] = json.loads(result)
    return outcome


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
