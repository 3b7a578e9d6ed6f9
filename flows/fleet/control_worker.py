"""The worker inside `sweepstone up` that conducts scheduled runs and those launched from the UI."""

from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from anyio.abc import TaskStatus
from cronsim import CronSim
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import FlowRun, State
from prefect.client.schemas.schedules import CronSchedule
from prefect.states import Cancelled, Crashed, Scheduled
from prefect.workers.base import BaseJobConfiguration, BaseWorkerResult

from sweepstone.flows.adhoc import run_adhoc
from sweepstone.flows.fleet.deployments import register
from sweepstone.flows.fleet.roster import CONTROL_POOL
from sweepstone.flows.fleet.worker import FlowWorker
from sweepstone.runners.rows import host_name
from sweepstone.store.writer import is_being_written

MAX_RUNS = 8


class ControlWorker(FlowWorker):
    """It alone starts nights, so it knows which are running. No slot on the server can leak."""

    def __init__(self, store: Path, notify: Callable[[str], None]) -> None:
        super().__init__(CONTROL_POOL, "control", MAX_RUNS, "default", notify)
        self.store = store
        self._nights: set[UUID] = set()

    def join(self, client: SyncPrefectClient) -> None:
        register(client, run_adhoc, "adhoc", CONTROL_POOL)
        query = {"flow_runs": {"state": {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}}}}
        for run in map(
            FlowRun.model_validate, client.request("POST", "/flow_runs/filter", json=query).json()
        ):
            if state := self._after_restart(run):
                client.set_flow_run_state(run.id, state, force=True)

    def _after_restart(self, run: FlowRun) -> State[Any] | None:
        """The true state of a run that the server believes to be active."""
        if run.work_pool_name == CONTROL_POOL:
            if run.state and run.state.is_cancelling():
                return Cancelled()
            return Scheduled(name="Resuming", message="`sweepstone up` was restarted")
        given = run.parameters
        launched_here = given.get("host") == host_name() and {"store", "run_id"} <= given.keys()
        if launched_here and not is_being_written(Path(given["store"]), given["run_id"]):
            return Crashed(message=f"Its process is gone. See `sweepstone run --resume {given['run_id']}`")
        return None

    async def run(
        self,
        flow_run: FlowRun,
        configuration: BaseJobConfiguration,
        task_status: TaskStatus[int] | None = None,
    ) -> BaseWorkerResult:
        night = flow_run.deployment_id if "sweep" in flow_run.parameters else None
        if night and (reason := await self._why_missed(flow_run, night)):
            ending: State[Any] = (
                Crashed(message=reason) if flow_run.start_time else Cancelled(name="Missed", message=reason)
            )
            await self.client.set_flow_run_state(flow_run.id, ending, force=True)
            self.notify(f"Missed a run of {flow_run.parameters['sweep']}: {reason}")
            if task_status:
                task_status.started(-1)
            return BaseWorkerResult(identifier="missed", status_code=0)
        self._nights |= {night} if night else set()
        try:
            return await self.execute(flow_run, {"SWEEPSTONE_STORE": str(self.store)}, task_status)
        finally:
            self._nights -= {night}

    async def _why_missed(self, flow_run: FlowRun, deployment_id: UUID) -> str | None:
        if flow_run.auto_scheduled and (due := flow_run.expected_start_time):
            for entry in (await self.client.read_deployment(deployment_id)).schedules:
                if isinstance(cron := entry.schedule, CronSchedule):
                    following = next(CronSim(cron.cron, due.astimezone(ZoneInfo(cron.timezone or "UTC"))))
                    if following <= datetime.now(UTC):
                        return "`sweepstone up` was not running, and the next run is due already"
        return "the run before it is still going" if deployment_id in self._nights else None
