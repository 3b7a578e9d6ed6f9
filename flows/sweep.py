"""The sweep flow: prepare each environment, run each cell, aggregate."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any
from uuid import UUID

from prefect import flow
from prefect.client.schemas.objects import State
from prefect.runtime import flow_run
from prefect.states import Cancelled, Completed, Failed

from sweepstone.active_run import ActiveRun, open_run
from sweepstone.errors import SweepstoneError
from sweepstone.flows.cells import MAX_EDGES, run_groups
from sweepstone.flows.watcher import wait_for_server, watched
from sweepstone.report.markdown import tally
from sweepstone.runners.host import Host
from sweepstone.runners.rows import host_name
from sweepstone.stopping import stop_on_signals
from sweepstone.store import Store
from sweepstone.tasks import aggregate
from sweepstone.tasks.shard import Shard


def conduct(active: ActiveRun, host: Host | None = None) -> tuple[State[Any], int]:
    """Inside a flow, measure a run's pending cells. Returns the final state and the number of tasks."""
    task_runs, upstream = 0, []
    with ExitStack() as stack:
        stack.enter_context(stop_on_signals(active.stop))  # In place of Prefect's, which raises anywhere.
        stack.enter_context(watched(active))
        if active.run.pool:
            from sweepstone.flows.fleet.dispatch import run_on_pool

            upstream = run_on_pool(active)[-MAX_EDGES:]
        else:
            shard = Shard(host or stack.enter_context(active.host()), active.record, active.listener)
            groups = active.left_of(shard.host.groups(active.cells))
            upstream = run_groups(shard, groups, len(shard.host.gpus), set(active.writer.done))
            task_runs = shard.task_runs
        if active.stop.is_set() and active.pending():
            return Cancelled(message=f"Interrupted after {tally(active.statuses)}"), task_runs
        active.writer.finish()
        if wait_for_server(active):
            aggregate(active, wait_for=upstream, return_state=True)
    final = Completed if active.succeeded else Failed
    return final(message=tally(active.statuses)), task_runs + 1


def run_as_flow(active: ActiveRun, here: Host | None) -> tuple[UUID | None, int]:
    """Carry out a run that is already open as a flow run. Returns its id and its number of tasks."""
    flow_run_id, task_runs = None, 0
    failure: BaseException | None = None

    @flow(
        name="sweep", flow_run_name=_literal(f"{active.run.sweep} {active.run.run_id}"), persist_result=False
    )
    def launched_sweep(sweep: str, run_id: str, host: str, store: str) -> State[Any]:
        nonlocal flow_run_id, task_runs, failure
        flow_run_id = UUID(flow_run.id)
        try:
            state, task_runs = conduct(active, here)
        except BaseException as error:
            failure = error
            raise
        return state

    try:
        launched_sweep(active.run.sweep, active.run.run_id, host_name(), str(active.store), return_state=True)
    except Exception as error:
        if failure is None and not active.stop.is_set():
            if active.pending():
                raise SweepstoneError(f"Prefect could not run the flow: {error}") from error
            active.listener.notice(f"Prefect could not record the end of the flow: {error}")
    if failure:
        raise failure
    return flow_run_id, task_runs


def _literal(name: str) -> str:
    """Prefect treats a run's name as a format string."""
    return name.replace("{", "{{").replace("}", "}}")


@flow(name="sweep", persist_result=False)
def run_sweep(
    sweep: str | Path | dict[str, Any] | None = None,
    store: str | Path | None = None,
    resume: str | None = None,
    pool: str | None = None,
    **options: Any,
) -> Any:
    """Run a sweep and return its cells as a DataFrame. It takes the arguments of `sweepstone.run`.

    If a cell fails, so does the flow. Call it with `return_state=True` to go on; the rows are in the store.
    """
    with open_run(sweep, options, store, resume, pool) as active:
        state, _ = conduct(active)
    return Store(active.store).frame("cells", [active.run.run_id]) if state.is_completed() else state
