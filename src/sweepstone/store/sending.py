"""Sending a run to its bucket while it goes on. A result is on this host's disk before it is sent."""

import threading
from time import monotonic, sleep

from sweepstone.store.mirror import BucketError, Mirror

# Sending takes processor time, perhaps beside a step that is being timed.
_EVERY_S = 10.0
# How long a run that has ended waits for its bucket. After that the next command sends the rest.
PATIENCE_S = 120.0


class Sender:
    def __init__(self, mirror: Mirror, stem: str) -> None:
        self._mirror, self._stem = mirror, stem
        self._closing, self.is_due = threading.Event(), threading.Event()
        self.is_due.set()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def _send(self) -> bool:
        self.is_due.clear()
        try:
            self._mirror.send(self._stem)
        except BucketError as error:
            self._mirror.warn(error)
            self.is_due.set()
        return not self.is_due.is_set()

    def _run(self) -> None:
        while not self._closing.wait(_EVERY_S):
            if self.is_due.is_set():
                self._send()

    def close(self, patient: bool) -> None:
        self._closing.set()
        self._thread.join()
        deadline_s = monotonic() + PATIENCE_S * patient
        while not self._send() and monotonic() < deadline_s:
            sleep(2)
