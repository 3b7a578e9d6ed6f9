"""A Prefect worker that gives each flow run a child process, and takes them all down with it."""

import asyncio
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from time import monotonic
from typing import Any, ClassVar

from anyio.abc import TaskStatus
from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.objects import FlowRun
from prefect.settings import get_current_settings
from prefect.workers.base import BaseJobConfiguration, BaseVariables, BaseWorker, BaseWorkerResult

from sweepstone.flows.fleet.client import UNREACHABLE
from sweepstone.flows.server.address import TELEMETRY_OFF

# Each poll costs the server about 0.1 s of CPU, perhaps beside a cell that is being timed.
POLL_S = 5.0
HEARTBEAT_S = 10


class FlowWorker(BaseWorker[BaseJobConfiguration, BaseVariables, BaseWorkerResult]):
    type = "sweepstone"
    job_configuration = BaseJobConfiguration
    job_configuration_variables = BaseVariables
    _description = "Runs Sweepstone's flows. Start one with `sweepstone worker`."

    #: How long a flow may take to wind up once its worker is gone.
    grace_s: ClassVar[float] = 0.0

    def __init__(self, pool: str, name: str, slots: int, queue: str, notify: Callable[[str], None]) -> None:
        super().__init__(
            pool, [queue], name, prefetch_seconds=0, limit=slots, heartbeat_interval_seconds=HEARTBEAT_S
        )
        self.notify = notify
        self._children: set[asyncio.subprocess.Process] = set()
        self._stopping = False
        self._beat_s = self._next_poll_s = monotonic()
        self.joined = asyncio.Event()

    @classmethod
    def __dispatch_key__(cls) -> str:
        return f"{cls.type}-{cls.__name__}"  # Prefect registers one class per key.

    def join(self, client: SyncPrefectClient) -> None:
        """Called once the pool exists, and again if the server refused it."""

    def leave(self, client: SyncPrefectClient) -> None:
        """Called before the running flows are stopped."""

    async def with_client(self, work: Callable[[SyncPrefectClient], None]) -> None:
        def call() -> None:
            with get_client(sync_client=True) as client:
                work(client)

        await asyncio.to_thread(call)

    async def can_work(self) -> bool:
        return True

    async def run(
        self,
        flow_run: FlowRun,
        configuration: BaseJobConfiguration,
        task_status: TaskStatus[int] | None = None,
    ) -> BaseWorkerResult:
        return await self.execute(flow_run, {}, task_status)

    async def execute(
        self, flow_run: FlowRun, variables: dict[str, str], task_status: TaskStatus[int] | None
    ) -> BaseWorkerResult:
        api = get_current_settings().api
        server = {"PREFECT_API_URL": str(api.url), "PREFECT__FLOW_RUN_ID": str(flow_run.id)}
        if api.auth_string:
            server["PREFECT_API_AUTH_STRING"] = api.auth_string.get_secret_value()
        command = [sys.executable, "-P", "-m", "sweepstone.flows.fleet.execute", str(self.grace_s)]
        # No pipe for its output: an orphan that held one open would block the worker.
        child = await asyncio.create_subprocess_exec(
            *command,
            env={**os.environ, **TELEMETRY_OFF, **server, **variables},
            stdin=subprocess.PIPE,
            process_group=0,
        )
        self._children.add(child)
        self.notify(f"{self.name}: started {flow_run.name}")
        if task_status:
            task_status.started(child.pid)
        try:
            code = await child.wait()
        finally:
            self._children.discard(child)
            self._poll_soon()
        self.notify(f"{self.name}: ended {flow_run.name}")
        # What a stopping worker cuts short is taken up again by its launcher, or by the next `up`.
        return BaseWorkerResult(
            identifier=str(child.pid), status_code=0 if self._stopping and not self.grace_s else code
        )

    async def serve(self, stop: threading.Event) -> None:
        """Prefect's own loop gives up on a server after some minutes. This one keeps waiting."""
        async with self:
            reachable = True
            while not stop.is_set():
                self._next_poll_s = monotonic() + POLL_S
                step = asyncio.ensure_future(self._step())
                while not stop.is_set() and (not step.done() or monotonic() < self._next_poll_s):
                    await asyncio.sleep(0.25)
                if step.done() and step.result() != reachable:
                    reachable = step.result()
                    self.notify(f"{self.name}: the server {'is back' if reachable else 'does not answer'}")
                step.cancel()
            self._stopping = True
            with suppress(*UNREACHABLE, TimeoutError):
                await asyncio.wait_for(self.with_client(self.leave), 5)
            for child in self._children:
                assert child.stdin
                child.stdin.close()

    def _poll_soon(self) -> None:
        self._next_poll_s = monotonic() + 1

    async def _step(self) -> bool:
        try:
            if monotonic() - self._beat_s > HEARTBEAT_S - POLL_S / 2:
                self._beat_s = monotonic()
                await self.sync_with_backend()
            if not self.joined.is_set():
                await self.with_client(self.join)
                self.joined.set()
            if (
                self.limiter.available_tokens
                and await self.can_work()
                and await self.get_and_submit_flow_runs()
            ):
                self._poll_soon()  # Another worker may win that run, and more may be waiting.
        except UNREACHABLE:
            return False
        return True


async def serve_all(workers: list[FlowWorker], stop: threading.Event, ready: Callable[[], Any]) -> None:
    """Start workers one after another, since SQLite does not like them creating a pool at once."""
    async with asyncio.TaskGroup() as group:
        for worker in workers:
            group.create_task(worker.serve(stop))
            while not worker.joined.is_set():
                if stop.is_set():
                    return
                await asyncio.sleep(0.1)
        ready()
