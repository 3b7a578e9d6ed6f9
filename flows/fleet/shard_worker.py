"""The worker that measures: one shard at a time for each GPU, or one for the CPU."""

import asyncio
import json
from collections.abc import Callable
from dataclasses import asdict

from anyio.abc import TaskStatus
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import FlowRun
from prefect.workers.base import BaseJobConfiguration, BaseWorkerResult

from sweepstone.devices import visible_gpus
from sweepstone.devices.cores import cpu_device
from sweepstone.devices.kind import Device
from sweepstone.environments.engine import engine_problem
from sweepstone.errors import SweepstoneError
from sweepstone.flows.fleet.deployments import register
from sweepstone.flows.fleet.roster import Member
from sweepstone.flows.fleet.shard import WORKER_VARIABLE, run_shard
from sweepstone.flows.fleet.worker import FlowWorker
from sweepstone.schedule.shards import Hardware
from sweepstone.sweep.model import Runner


class ShardWorker(FlowWorker):
    grace_s = 20.0

    def __init__(
        self, pool: str, name: str, runner: Runner, gpus: list[Device], notify: Callable[[str], None]
    ) -> None:
        hardware = Hardware(cpu_device().name, gpus[0].name if gpus else None)
        self.member = Member(pool, name, hardware, len(gpus) or 1)
        super().__init__(pool, name, self.member.slots, hardware.queue, notify)
        self.runner, self.gpus = runner, gpus
        self._free = list(range(self.member.slots))
        self._engine_problem: str | None = None

    def join(self, client: SyncPrefectClient) -> None:
        member = self.member
        register(client, run_shard, member.pool, member.pool, work_queue_name=member.hardware.queue)
        member.join(client)
        devices = f"{len(self.gpus)} × {member.hardware.gpu}" if self.gpus else member.hardware.cpu
        self.notify(f"{self.name} serves the pool {member.pool} with {devices}, in {self.runner}")

    def leave(self, client: SyncPrefectClient) -> None:
        self.member.leave(client)

    async def can_work(self) -> bool:
        """Without its engine, a worker would turn every cell that it took into an error."""
        problem = await asyncio.to_thread(engine_problem) if self.runner == "docker" else None
        if problem != self._engine_problem:
            self.notify(f"{self.name}: {f'taking no work: {problem}' if problem else 'Docker is back'}")
            await self.with_client(self.leave if problem else self.join)
            self._engine_problem = problem
        return problem is None

    async def run(
        self,
        flow_run: FlowRun,
        configuration: BaseJobConfiguration,
        task_status: TaskStatus[int] | None = None,
    ) -> BaseWorkerResult:
        slot = self._free.pop(0)
        try:
            # Its own GPU first. It takes another only while some other sweep holds that one.
            gpus = [asdict(gpu) for gpu in self.gpus[slot:] + self.gpus[:slot]]
            described = json.dumps({"name": self.name, "runner": self.runner, "gpus": gpus})
            return await self.execute(flow_run, {WORKER_VARIABLE: described}, task_status)
        finally:
            self._free.append(slot)


def shard_workers(
    pool: str, name: str, runner: Runner | None, notify: Callable[[str], None]
) -> list[FlowWorker]:
    """This host's workers: one for each kind of GPU that it has."""
    if runner in (None, "docker") and (problem := engine_problem()):
        if runner:
            raise SweepstoneError(problem)
        notify(f"Cells will run in virtual environments, because {problem.partition('. ')[0]}.")
        runner = "venv"
    kinds: dict[str, list[Device]] = {}
    for gpu in visible_gpus():
        kinds.setdefault(gpu.name, []).append(gpu)
    groups = list(kinds.values()) or [[]]
    return [
        ShardWorker(pool, f"{name}-{number}" if len(groups) > 1 else name, runner or "docker", gpus, notify)
        for number, gpus in enumerate(groups, 1)
    ]
