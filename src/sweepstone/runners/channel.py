"""Talking to a warm parent, whether it is a process or a container."""

import os
import subprocess
import threading
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from time import monotonic

from sweepstone.errors import SweepstoneError
from sweepstone.harness.process.descriptors import readable
from sweepstone.harness.process.processes import end_process_groups
from sweepstone.harness.protocol.encoding import Message, encode
from sweepstone.harness.protocol.parent_messages import ParentRequest
from sweepstone.runners.messages import validated
from sweepstone.system import cleanup
from sweepstone.system.stopping import Stopped

# -P keeps the working folder off the module path, where a `torch.py` would hide the framework.
ARGUMENTS = ("-s", "-P", "-m", "sweepstone.harness")

_KEPT_ERROR_BYTES = 16 * 1024
# Time for a parent to kill its cell's processes once its input is closed.
CLOSE_GRACE_S = 3.0


class ParentLost(SweepstoneError):
    """The parent ended or cannot be reached. It is not the cell's answer, so another try may do better."""


class ParentEnded(ParentLost):
    """It had been started."""

    def __init__(self, reason: str, output: str = "") -> None:
        super().__init__(reason)
        self.output = output


class Channel(ABC):
    #: The parent's process id on the host.
    pid: int

    def __init__(self) -> None:
        self.answers = bytearray()
        self.errors = b""
        self.cleanup = ExitStack()

    @abstractmethod
    def send(self, data: bytes) -> None: ...

    @abstractmethod
    def receive(self, timeout_s: float) -> bool:
        """Take what the parent has written. False once it has closed its output."""

    def close(self) -> None:
        """End the parent and all that it started."""
        self.cleanup.close()

    def note_error(self, data: bytes) -> None:
        self.errors = (self.errors + data)[-_KEPT_ERROR_BYTES:]

    @property
    def output(self) -> str:
        return self.errors.decode(errors="replace")

    def ask(
        self,
        request: ParentRequest,
        answers: tuple[type[Message], ...],
        timeout_s: float,
        stop: threading.Event,
    ) -> Message:
        deadline = monotonic() + timeout_s
        with suppress(BrokenPipeError, ConnectionError):  # Its last words say why.
            self.send(encode(request))
        while not self.answers.endswith(b"\n"):
            if stop.is_set():
                raise Stopped
            if monotonic() > deadline:
                raise TimeoutError
            if not self.receive(0.25):
                last = self.output.strip().rpartition("\n")[2][:300]
                raise ParentEnded(f"the environment's parent process ended. {last}".strip(), self.output)
        line, self.answers = self.answers, bytearray()
        return validated(line, answers)


class ProcessChannel(Channel):
    def __init__(self, python: str, variables: Mapping[str, str]) -> None:
        super().__init__()
        pipe = subprocess.PIPE
        try:
            # In a group of its own, so that Ctrl-C reaches only us and we can stop it in order.
            process = subprocess.Popen(
                [python, *ARGUMENTS], env=variables, stdin=pipe, stdout=pipe, stderr=pipe, process_group=0
            )
        except OSError as error:
            raise ParentLost(f"cannot start {python}: {error.strerror}") from error
        assert process.stdin and process.stdout and process.stderr
        self.pid, self._process, self._input = process.pid, process, process.stdin
        self._sources = [process.stdout.fileno(), process.stderr.fileno()]
        self.cleanup.enter_context(cleanup.guarded("group", process.pid))
        self.cleanup.callback(self._end)

    def send(self, data: bytes) -> None:
        self._input.write(data)
        self._input.flush()

    def receive(self, timeout_s: float) -> bool:
        alive = True
        for source in readable(self._sources, timeout_s):
            data = os.read(source, 1 << 20)
            if source == self._sources[0]:
                self.answers += data
                alive = bool(data)
            elif data:
                self.note_error(data)
            else:
                self._sources.remove(source)
        return alive

    def _end(self) -> None:
        # SIGTERM has it kill its cell's processes first, even those that left the group.
        with self._process:
            end_process_groups(self.pid, grace_s=CLOSE_GRACE_S)
            with suppress(BrokenPipeError):  # It may have died with a request unread.
                self._input.close()
