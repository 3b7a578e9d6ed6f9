"""Running a repeat in a process of its own, and surviving whatever it does."""

import os
import select
import signal
import sys
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import NoReturn

from sweepstone.harness.catalog.command import can_watch_programs, command_problem
from sweepstone.harness.process import usage
from sweepstone.harness.process.cores import pin
from sweepstone.harness.process.descriptors import readable
from sweepstone.harness.process.heap import vary_heap
from sweepstone.harness.process.limits import HostGone, Limits, RepeatFailed
from sweepstone.harness.process.processes import (
    LIBC,
    descendant_groups,
    die_with_parent,
    kill_child,
    kill_descendants,
    signal_groups,
)
from sweepstone.harness.process.streams import Streams, merged
from sweepstone.harness.protocol.encoding import decode, encode
from sweepstone.harness.protocol.job import Job
from sweepstone.harness.protocol.outcome import Outcome
from sweepstone.harness.protocol.status import Status
from sweepstone.harness.protocol.turn_messages import (
    REPORTS,
    TURN_REQUESTS,
    AskHost,
    Idle,
    Ready,
    Report,
    TurnReport,
    TurnRequest,
)
from sweepstone.harness.repeat.run import run_repeat

# A child's death shows at once, as the end of its pipe, unless a grandchild holds that open.
EXIT_POLL_S = 0.5


def supervise(job: Job, channel: tuple[int, int] | None = None, in_turns: bool = False) -> Outcome:
    """Run a job to its end. `channel` is the host's pair of descriptors, whose closing stops the job."""
    oom_kills = usage.kernel_oom_kills()
    limits = Limits(job.measure, channel[0] if channel else None)
    ask = _Waiting(channel, limits, job.has_company).ask if channel and in_turns else None
    try:
        if job.command is not None and job.streams == 1 and can_watch_programs():
            # A program is a process of its own already, and a fork would cost more than a short one takes.
            problem = command_problem(job.cell.problem, job.command, limits, job.patterns, job.exit_codes)
            outcome = run_repeat(job, problem, ask)
        else:
            outcome = _in_forks(job, limits, channel or (), ask)
    except RepeatFailed as failure:
        outcome = failure.outcome
    finally:
        kill_descendants()
        log = limits.close()
    if outcome.was_killed_outright and usage.kernel_oom_kills() > oom_kills:
        outcome = Outcome(status=Status.OOM, reason="the kernel killed the cell for want of host memory")
    return replace(outcome, log=log)


def _exchange(channel: tuple[int, int], report: Ready | TurnReport) -> TurnRequest:
    """Send a report and wait for the answer. Both are short enough to pass through a pipe in one piece."""
    os.write(channel[1], encode(report))
    if not (line := os.read(channel[0], select.PIPE_BUF)):
        raise HostGone
    return decode(line, TURN_REQUESTS)


class _Waiting:
    """Keeps a repeat stopped between its turns. Asleep would not do: thread pools spin."""

    def __init__(self, channel: tuple[int, int], limits: Limits, has_company: bool) -> None:
        self.channel, self.limits, self.has_company = channel, limits, has_company
        limits.on_idle = lambda idle_s: os.write(channel[1], encode(Idle(idle_s)))
        self.groups: set[int] = set()

    def ask(self, report: Ready | TurnReport) -> TurnRequest:
        # The search takes longer than the rest of a change of turn, so a lone group is searched for once.
        if self.has_company and len(self.groups) != 1:
            self.groups = descendant_groups()
        signal_groups(self.groups, signal.SIGSTOP)
        with self.limits.paused():
            request = _exchange(self.channel, report)
        signal_groups(self.groups, signal.SIGCONT)
        return request


@dataclass
class _Child:
    pid: int
    requests: int
    reports: int


def _in_forks(job: Job, limits: Limits, channel: tuple[int, ...], ask: AskHost | None) -> Outcome:
    """A process for each stream."""
    streams, children = Streams(job.streams) if job.streams > 1 else None, list[_Child]()
    parent, descriptors = os.getpid(), list[int]()
    sys.stdout.flush()
    try:
        for number in range(job.streams):
            (report_read, report_write), (request_read, request_write) = os.pipe(), os.pipe()
            descriptors += [report_read, request_write]
            if (pid := os.fork()) == 0:
                own, close = replace(job, stream=number), (limits.log_read, *descriptors, *channel)
                _child(own, parent, limits.log_write, (request_read, report_write), close, bool(ask), streams)
            os.close(report_write)
            descriptors.append(request_read)
            children.append(_Child(pid, request_write, report_read))
        while not isinstance(heard := _next_report(children, limits), _Child | Outcome):
            assert ask, "only a repeat that takes turns reports before its end"
            request = encode(ask(heard))
            for child in children:
                os.write(child.requests, request)
    finally:
        codes = {child.pid: kill_child(child.pid) for child in children}
        for fd in descriptors:
            os.close(fd)
        if streams:
            streams.queue.close()
    if isinstance(heard, Outcome):
        return heard
    if (code := codes[heard.pid]) < 0:
        raise RepeatFailed.killed("the cell's process", -code)
    raise RepeatFailed(f"the cell's process exited early with status {code}", Status.CRASHED)


def _next_report(children: list[_Child], limits: Limits) -> Report | _Child:
    """Their next reports as one, or the first failure. Or the child that ended before it gave one."""
    lines = {child.reports: bytearray() for child in children}
    waiting, closed, reports = {child.reports: child for child in children}, set[int](), dict[int, Report]()
    while waiting:
        sources = [fd for fd in waiting if fd not in closed]
        if not limits.wait(sources, EXIT_POLL_S if len(sources) == len(waiting) else 0.01):
            for fd, child in waiting.items():
                if _has_ended(child.pid) and (fd in closed or not readable([fd], 0)):
                    return child
            continue
        for fd in sources if len(sources) == 1 else readable(sources, 0):
            if not (data := os.read(fd, 1 << 16)):
                closed.add(fd)
            lines[fd] += data
            if lines[fd].endswith(b"\n"):
                del waiting[fd]
                reports[fd] = report = decode(lines[fd], REPORTS)
                if isinstance(report, Outcome) and not report.is_ok:
                    return report
    return merged([reports[child.reports] for child in children])


def _has_ended(pid: int) -> bool:
    return os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None


def _child(
    job: Job,
    parent: int,
    log_fd: int,
    channel: tuple[int, int],
    close: tuple[int, ...],
    in_turns: bool,
    streams: Streams | None,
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
        pin(job.stream, job.streams, job.cell.threads * job.cell.devices)
        if job.stream and job.cell.work_dir:  # What each compiles there must not get mixed up.
            os.makedirs(work_dir := f"{job.cell.work_dir}/stream-{job.stream}", exist_ok=True)
            job = replace(job, cell=replace(job.cell, work_dir=work_dir))
        vary_heap()
        outcome = run_repeat(job, ask=partial(_exchange, channel) if in_turns else None, streams=streams)
        _unlink_semaphores()
        for stream in (sys.stdout, sys.stderr):
            with suppress(Exception):
                stream.flush()
        LIBC.fflush(None)
        if os.getpid() == me:  # A step that forks may come back twice.
            with open(channel[1], "wb") as file:
                file.write(encode(outcome))
    finally:
        os._exit(0)


def _unlink_semaphores() -> None:
    """A spawning pool's are files in /dev/shm, left to an exit handler that a repeat never runs."""
    with suppress(Exception):
        for finalizer in list(sys.modules["multiprocessing.util"]._finalizer_registry.values()):
            if getattr(finalizer._callback, "__qualname__", "") == "SemLock._cleanup":
                finalizer()
