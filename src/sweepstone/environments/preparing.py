"""Getting environments ready for a runner. Every venv and image that a cell runs in is built through here."""

import os
import sys
import threading
from dataclasses import dataclass

from sweepstone.environments.locks import Lock
from sweepstone.environments.tools import BuildError
from sweepstone.environments.venv import ensure_venv
from sweepstone.errors import Notify, SweepstoneError
from sweepstone.hashes import short_hash
from sweepstone.sweep.model import Environment, Runner


@dataclass(frozen=True)
class Prepared:
    """An environment that is ready: an interpreter on the host, or an image."""

    runner: Runner
    python: str
    image_id: str | None = None
    lock_hash: str | None = None


class Environments:
    """Each environment is prepared once, whichever thread asks first."""

    def __init__(self, runner: Runner, notify: Notify, stop: threading.Event | None = None) -> None:
        self.runner, self.notify, self.stop = runner, notify, stop
        self._found: dict[tuple[Environment, str], Prepared | SweepstoneError] = {}
        self._mutex = threading.Lock()

    def runner_for(self, environment: Environment) -> Runner:
        """An environment that names its own image or interpreter can run only there."""
        if environment.image:
            return "docker"
        if environment.python:
            return "local"
        # The host's own interpreter is not ours to install into.
        return "venv" if environment.requirements and self.runner == "local" else self.runner

    def prepare(self, environment: Environment, device: str) -> Prepared:
        """A failure is remembered, and raised again for each cell that it concerns."""
        key = environment, device
        with self._mutex:
            if key not in self._found:
                try:
                    self._found[key] = self._build(environment, device)
                except SweepstoneError as error:
                    self._found[key] = error
        if isinstance(found := self._found[key], SweepstoneError):
            raise found.with_traceback(None)
        return found

    def _build(self, environment: Environment, device: str) -> Prepared:
        runner, requirements = self.runner_for(environment), environment.requirements
        if runner == "local":
            python = environment.python or sys.executable
            if not os.access(python, os.X_OK):
                raise BuildError(f"the interpreter of {environment.name}, {python}, cannot be run")
            return Prepared(runner, python)
        if runner == "venv" and environment.base == "command" and not requirements:
            return Prepared(runner, sys.executable)  # Starting a program takes no framework.

        lock = Lock.of(environment.base, device)
        lock_hash = short_hash(lock.hash, *requirements) if requirements else lock.hash
        if runner == "venv":
            return Prepared(
                runner, str(ensure_venv(lock, requirements, self.notify, self.stop)), None, lock_hash
            )

        from sweepstone.environments import images  # The Docker SDK takes a while to import.

        if environment.image:
            return Prepared(runner, "python3", images.ensure_pulled(environment.image, self.notify))
        recipe = images.Recipe(lock, device, requirements)
        return Prepared(runner, "python", images.ensure_image(recipe, self.notify, self.stop), lock_hash)
