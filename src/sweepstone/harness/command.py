"""Any program as a problem. It is started from an argument list, never through a shell."""

import os
import signal
from collections.abc import Sequence

from sweepstone.harness.cell import PRECISIONS, Cell
from sweepstone.harness.problem import Problem
from sweepstone.harness.step import Step
from sweepstone.harness.usage import peak_memory_bytes


class CommandFailed(Exception):
    def __init__(self, reason: str, status: str = "error") -> None:
        super().__init__(reason)
        self.status = status


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"


class _Program:
    def __init__(self, arguments: Sequence[str]) -> None:
        self.arguments = list(arguments)
        self.environment = dict(os.environb)
        self.redirect: list[tuple[int, int, str, int, int]] = []
        self.peak_bytes = 0

    def __call__(self) -> None:
        program = self.arguments[0]
        try:
            pid = os.posix_spawnp(
                program,
                self.arguments,
                self.environment,
                file_actions=self.redirect,
                setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),  # Python ignores these; a program expects them.
            )
        except OSError as error:
            raise CommandFailed(f"cannot start {program!r}: {error.strerror}") from None
        _, status, usage = os.wait4(pid, 0)
        if (code := os.waitstatus_to_exitcode(status)) < 0:
            raise CommandFailed(f"{program} was killed by {signal_name(-code)}", "crashed")
        if code:
            raise CommandFailed(f"{program} exited with status {code}")
        self.peak_bytes = max(self.peak_bytes, usage.ru_maxrss * 1024)
        # The first call's output is in the log. Collecting it again would be timed with the program.
        self.redirect = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]

    def own_peak_bytes(self) -> int | None:
        """Linux starts a child's peak at its parent's size, so a smaller program's peak is unknown."""
        floor = peak_memory_bytes()
        return self.peak_bytes if floor is not None and self.peak_bytes > 1.25 * floor else None


def command_problem(name: str, arguments: Sequence[str]) -> Problem:
    problem = Problem(name)

    @problem.on("command", precisions=PRECISIONS)
    def build(cell: Cell) -> Step:
        program = _Program(arguments)
        return Step(program, peak_host_bytes=program.own_peak_bytes)

    return problem
