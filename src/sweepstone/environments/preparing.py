"""Preparing a framework's environment for a runner."""

import os
import sys
import threading
from dataclasses import dataclass

from sweepstone.environments.locks import Lock, short_hash
from sweepstone.environments.tools import BuildError
from sweepstone.environments.venv import ensure_venv
from sweepstone.errors import Notify
from sweepstone.sweep.model import Environment, Runner


@dataclass(frozen=True)
class Prepared:
    """An environment that is ready: an interpreter on the host, or an image."""

    runner: Runner
    python: str
    image_id: str | None = None
    lock_hash: str | None = None


def runner_for(environment: Environment, runner: Runner) -> Runner:
    """An environment that names its own image or interpreter can run only there."""
    if environment.image:
        return "docker"
    if environment.python:
        return "local"
    # The host's own interpreter is not ours to install into.
    return "venv" if environment.requirements and runner == "local" else runner


def prepare(
    environment: Environment, runner: Runner, device: str, notify: Notify, stop: threading.Event | None = None
) -> Prepared:
    runner = runner_for(environment, runner)
    if runner == "local":
        python = environment.python or sys.executable
        if not os.access(python, os.X_OK):
            raise BuildError(f"the interpreter of {environment.name}, {python}, cannot be run")
        return Prepared(runner, python)
    if runner == "venv" and environment.base == "command" and not environment.requirements:
        return Prepared(runner, sys.executable)  # Starting a program takes no framework.

    lock = Lock.of(environment.base, device)
    lock_hash = short_hash(lock.hash, *environment.requirements) if environment.requirements else lock.hash
    if runner == "venv":
        return Prepared(
            runner, str(ensure_venv(lock, environment.requirements, notify, stop)), None, lock_hash
        )

    from sweepstone.environments import images  # The Docker SDK takes a while to import.

    if environment.image:
        return Prepared(runner, "python3", images.ensure_pulled(environment.image, notify))
    recipe = images.Recipe(lock, device, environment.requirements)
    return Prepared(runner, "python", images.ensure_image(recipe, notify, stop), lock_hash)
