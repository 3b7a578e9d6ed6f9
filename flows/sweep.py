"""The sweep flow: prepare each environment, run each cell, aggregate."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any
from uuid import UUID

from prefect import flow
from prefect.client.schemas.objects import State
from prefect.runtime import flow_run
from prefect.states import Cancelled, Completed, Failed

from sweepstone.errors import SweepstoneError
from sweepstone.flows.lanes import MAX_EDGES, run_cells
from sweepstone.flows.watcher import wait_for_server, watched
from sweepstone.report.markdown import tally
from sweepstone.runners.bench import Bench
from sweepstone.runners.launch import Launch, open_launch
from sweepstone.runners.rows import host_name
from sweepstone.runners.signals import stop_on_signals
from sweepstone.store import Store
from sweepstone.tasks import aggregate
from sweepstone.tasks.session import Session


def conduct(launch: Launch, bench: Bench | None = None) -> tuple[State[Any], int]:
    """Inside a flow, run a launch's pending cells. Returns the flow's final state and its number of tasks."""
    task_runs, upstream = 0, []
    with ExitStack() as stack:
        stack.enter_context(stop_on_signals(launch.stop))  # In place of Prefect's, which raises anywhere.
        stack.enter_context(watched(launch))
        if launch.run.pool:
            from sweepstone.flows.fleet.dispatch import run_on_pool

            upstream = run_on_pool(launch)[-MAX_EDGES:]
        else:
            session = Session(bench or stack.enter_context(launch.bench()), launch.record, launch.listener)
            upstream = run_cells(session, launch.pending(), lanes=len(session.bench.gpus))
            task_runs = session.task_runs
        if launch.stop.is_set() and launch.pending():
            return Cancelled(message=f"Interrupted after {tally(launch.statuses)}"), task_runs
        launch.writer.finish()
        if wait_for_server(launch):
            aggregate(launch, wait_for=upstream, return_state=True)
    final = Completed if launch.succeeded else Failed
    return final(message=tally(launch.statuses)), task_runs + 1


def run_launch(launch: Launch, bench: Bench | None) -> tuple[UUID | None, int]:
    """Run a launch that is already open as a flow run. Returns its id and its number of tasks."""
    flow_run_id, task_runs = None, 0
    failure: BaseException | None = None

    @flow(
        name="sweep", flow_run_name=_literal(f"{launch.run.sweep} {launch.run.run_id}"), persist_result=False
    )
    def launched_sweep(sweep: str, run_id: str, host: str, store: str) -> State[Any]:
        nonlocal flow_run_id, task_runs, failure
        flow_run_id = UUID(flow_run.id)
        try:
            state, task_runs = conduct(launch, bench)
        except BaseException as error:
            failure = error
            raise
        return state

    try:
        launched_sweep(launch.run.sweep, launch.run.run_id, host_name(), str(launch.store), return_state=True)
    except Exception as error:
        if failure is None and not launch.stop.is_set():
            if launch.pending():
                raise SweepstoneError(f"Prefect could not run the flow: {error}") from error
            launch.listener.notice(f"Prefect could not record the end of the flow: {error}")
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
    with open_launch(sweep, options, store, resume, pool) as launch:
        state, _ = conduct(launch)
    return Store(launch.store).frame("cells", [launch.run.run_id]) if state.is_completed() else state
