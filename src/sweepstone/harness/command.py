"""Any program as a problem. It is started from an argument list, never through a shell."""

import os
import shutil
import signal
from collections.abc import Sequence
from functools import cache
from typing import Any

from sweepstone.harness.cell import PRECISIONS, Cell
from sweepstone.harness.limits import Limits, RepeatFailed
from sweepstone.harness.problem import Problem
from sweepstone.harness.step import Step
from sweepstone.harness.usage import peak_memory_bytes


@cache
def can_watch_programs() -> bool:
    """Whether the kernel lets us wait for a program and for other things at once."""
    try:
        os.close(os.pidfd_open(os.getpid()))
    except (AttributeError, OSError):
        return False
    return True


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"


class _Program:
    def __init__(self, arguments: Sequence[str], limits: Limits | None) -> None:
        self.arguments, self.limits = list(arguments), limits
        # Searching PATH is not the program's work, so it is done before the clock starts.
        self.path = shutil.which(arguments[0]) or arguments[0]
        self.environment = dict(os.environb)
        self.redirect: list[tuple[Any, ...]] = []
        if limits:
            self.redirect = [(os.POSIX_SPAWN_DUP2, limits.log_write, stream) for stream in (1, 2)]
        self.peak_bytes = 0

    def __call__(self) -> None:
        program = self.arguments[0]
        try:
            pid = os.posix_spawnp(
                self.path,
                self.arguments,
                self.environment,
                file_actions=self.redirect,
                setpgroup=0 if self.limits else os.getpgrp(),
                setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),  # Python ignores these; a program expects them.
            )
        except OSError as error:
            raise RepeatFailed(f"cannot start {program!r}: {error.strerror}") from None
        if self.limits:
            ended = os.pidfd_open(pid)
            try:
                while not self.limits.wait([ended]):
                    pass
            finally:
                os.close(ended)
        _, status, usage = os.wait4(pid, 0)
        if (code := os.waitstatus_to_exitcode(status)) < 0:
            raise RepeatFailed(f"{program} was killed by {signal_name(-code)}", "crashed")
        if code:
            raise RepeatFailed(f"{program} exited with status {code}")
        self.peak_bytes = max(self.peak_bytes, usage.ru_maxrss * 1024)
        # The first call's output is in the log. Collecting it again would be timed with the program.
        self.redirect[:1] = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]

    def own_peak_bytes(self) -> int | None:
        """Linux starts a child's peak at its parent's size, so a smaller program's peak is unknown."""
        floor = peak_memory_bytes()
        return self.peak_bytes if floor is not None and self.peak_bytes > 1.25 * floor else None


def command_problem(name: str, arguments: Sequence[str], limits: Limits | None = None) -> Problem:
    """With a `limits`, the step keeps it while the program runs. Without, a parent process does."""
    problem = Problem(name)

    @problem.on("command", precisions=PRECISIONS)
    def build(cell: Cell) -> Step:
        program = _Program(arguments, limits)
        return Step(program, peak_host_bytes=program.own_peak_bytes)

    return problem
