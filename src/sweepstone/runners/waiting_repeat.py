"""A repeat that stays alive between its turns.

It is reached through two named pipes in the scratch folder. They work into a container too, and a turn that
went through the Docker engine would take several times as long to change hands.
"""

import os
import secrets
from collections.abc import Callable
from contextlib import ExitStack, suppress
from time import monotonic

from sweepstone.harness.process.descriptors import readable
from sweepstone.harness.protocol.encoding import encode
from sweepstone.harness.protocol.job import Job
from sweepstone.harness.protocol.parent_messages import StartInTurns
from sweepstone.harness.protocol.turn_messages import REPORTS, Idle, Report, TurnRequest
from sweepstone.runners.channel import ParentEnded
from sweepstone.runners.messages import InvalidMessage, validated
from sweepstone.runners.parents import ANSWER_GRACE_S, UNSTOPPABLE, Parent
from sweepstone.system.scratch import writing_cache
from sweepstone.system.stopping import Stopped

_STOP_POLL_S = 0.25


class WaitingRepeat:
    def __init__(self, parent: Parent, job: Job, on_idle: Callable[[], object] = lambda: None) -> None:
        self._on_idle = on_idle
        self.parent, self._patience_s = parent, job.measure.timeout_s + ANSWER_GRACE_S
        stem = parent.surroundings.scratch / secrets.token_hex(6)
        paths = [f"{stem}.requests", f"{stem}.reports"]
        with ExitStack() as names, ExitStack() as pipes:
            with writing_cache():
                for path in paths:
                    os.mkfifo(path, 0o600)
                    names.callback(os.unlink, path)
            # Opened like this, neither waits for its other end.
            self._requests = os.open(paths[0], os.O_RDWR)
            pipes.callback(os.close, self._requests)
            self._reports = os.open(paths[1], os.O_RDONLY | os.O_NONBLOCK)
            pipes.callback(os.close, self._reports)
            parent.start_in_turns(StartInTurns(job, *paths))
            self._pipes = pipes.pop_all()
        self._unread = bytearray()

    def ask(self, request: TurnRequest) -> Report:
        """Let the repeat go on, and wait until it has stopped again."""
        os.write(self._requests, encode(request))
        return self.report()

    def report(self) -> Report:
        """What it says next. The last report is its outcome."""
        while isinstance(heard := self._next_message(), Idle):
            self._on_idle()
        return heard

    def _next_message(self) -> Report | Idle:
        kinds: tuple[type[Report | Idle], ...] = (*REPORTS, Idle)
        deadline_s = monotonic() + self._patience_s
        while not self._unread.endswith(b"\n"):
            if self.parent.surroundings.stop.is_set():
                raise Stopped
            if readable([self._reports], _STOP_POLL_S):
                if not (data := os.read(self._reports, 1 << 20)):
                    raise ParentEnded("the environment's parent process ended")
                self._unread += data
            elif monotonic() > deadline_s:
                self.parent.close()
                return UNSTOPPABLE
        line, _, self._unread = self._unread.partition(b"\n")
        try:
            return validated(line, kinds)
        except InvalidMessage as error:
            return error.outcome

    def close(self) -> None:
        """A repeat that has not ended is killed by its supervisor."""
        with suppress(OSError):
            self._pipes.close()
