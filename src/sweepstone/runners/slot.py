"""A slot: the warm parent that serves one line of cells, replaced when a cell needs another."""

import getpass
import os
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sweepstone.analysis.summary import Outcome
from sweepstone.environments.locks import short_hash
from sweepstone.environments.preparing import Prepared
from sweepstone.environments.tools import BuildError
from sweepstone.harness.job import Job
from sweepstone.harness.variables import variables_for
from sweepstone.monitor.devices import Device
from sweepstone.runners.channel import Channel, ProcessChannel
from sweepstone.runners.files import staged_harness
from sweepstone.runners.rows import to_json
from sweepstone.runners.variables import inherited, inherited_tuning
from sweepstone.sweep.model import Plan

# Importing torch from a cold network disk can take minutes.
IMPORT_TIMEOUT_S = 600
# The parent enforces `timeout_s`. This is for a parent that no longer answers.
ANSWER_GRACE_S = 30


@dataclass(frozen=True)
class ParentKey:
    """All that is fixed once a framework has been imported."""

    prepared: Prepared
    base: str
    variant: str
    device: Device
    threads: int


class Slot:
    def __init__(
        self, plan: Plan, run_id: str, scratch: Path, references: Path, stop: threading.Event
    ) -> None:
        self.plan, self.run_id, self.scratch, self.references, self.stop = (
            plan,
            run_id,
            scratch,
            references,
            stop,
        )
        self.key: ParentKey | None = None
        self._channel: Channel | None = None
        #: The `environment` column of the current parent.
        self.environment = ""

    def open(self, key: ParentKey) -> int:
        """Have a parent for this key, and return its process id."""
        if self._channel is None or key != self.key:
            self.close()
            self.key = key
            # A parent whose imports started a device cannot be forked. Its repeats import for themselves.
            if not self._start(key, preload=self.plan.settings.isolation == "fork"):
                self.close()
                self._start(key, preload=False)
        assert self._channel is not None
        return self._channel.pid

    def run(self, job: Job) -> Outcome:
        assert self._channel is not None
        request = {**vars(job), "cell": vars(job.cell), "measure": vars(job.measure)}
        try:
            outcome = self._channel.ask(request, job.measure.timeout_s + ANSWER_GRACE_S, self.stop)
        except TimeoutError:
            self.close()
            return {"status": "timeout", "reason": "the cell outlasted timeout_s and could not be stopped"}
        except BaseException:
            self.close()
            raise
        if self.plan.settings.isolation == "spawn":
            self.close()
        return outcome

    def close(self) -> None:
        channel, self._channel = self._channel, None
        if channel:
            channel.close()

    def _start(self, key: ParentKey, preload: bool) -> bool:
        self._channel = channel = self._connect(key)
        try:
            request = {"base": key.base, "variant": key.variant, "preload": preload}
            hello = channel.ask(request, IMPORT_TIMEOUT_S, self.stop)
            if "error" in hello:
                hint = f". Install sweepstone[{key.base}]" if key.prepared.runner == "local" else ""
                raise ImportFailed(hello["error"] + hint, channel.output)
        except BaseException as error:
            self.close()
            if isinstance(error, TimeoutError):
                raise ImportFailed(
                    f"importing {key.base} took over {IMPORT_TIMEOUT_S} s", channel.output
                ) from None
            raise
        described: dict[str, Any] = {name: hello[name] for name in ("python", "packages")}
        described |= {"driver": key.device.driver, "lock_hash": key.prepared.lock_hash}
        self.environment = to_json(described | {"tuning": inherited_tuning()})
        return bool(hello["forkable"])

    def _connect(self, key: ParentKey) -> Channel:
        prepared, harness = key.prepared, staged_harness()
        variables = self._variables(key) | {"PYTHONPATH": str(harness)}
        if prepared.runner != "docker":
            path = os.pathsep.join([str(Path(prepared.python).parent), variables.get("PATH", os.defpath)])
            gpu = {"CUDA_VISIBLE_DEVICES": key.device.uuid} if key.device.uuid else {}
            return ProcessChannel(prepared.python, {**variables, **gpu, "PATH": path})

        from sweepstone.runners.container import ContainerChannel, container_settings

        # The caller's uid has no entry in the image, and compilers fail without a name and a home.
        variables |= {"HOME": str(self.scratch / "home"), "USER": _user_name()}
        if key.device.uuid:
            variables.pop("CUDA_VISIBLE_DEVICES", None)  # The container sees only its own GPU.
        (self.scratch / "home").mkdir(exist_ok=True)
        mounts = {harness: False, self.scratch: True, self.references: True}
        settings = container_settings(mounts, key.device.uuid, self.plan.settings.memory_limit)
        return ContainerChannel(prepared, variables, settings, self.run_id)

    def _variables(self, key: ParentKey) -> dict[str, str]:
        # Compilers' caches last for one run, so that no night's first call depends on the night before.
        compiled = self.scratch / "compiled" / short_hash(repr(key.prepared))
        caches = {f"{tool}_CACHE_DIR": str(compiled / tool) for tool in ("TORCHINDUCTOR", "TRITON", "NUMBA")}
        passed = inherited(self.plan.pass_env, in_container=key.prepared.runner == "docker")
        return caches | passed | variables_for(key.device.kind, key.threads)


class ImportFailed(BuildError):
    """The environment exists, but its framework cannot be imported. The reason holds the cause already."""

    def __init__(self, reason: str, output: str) -> None:
        super().__init__(reason)
        self.output = output


def _user_name() -> str:
    with suppress(OSError, KeyError):
        return getpass.getuser()
    return "sweepstone"
