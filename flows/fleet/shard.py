"""The shard flow: a worker measures some of a run's groups, and mails each result back."""

import contextvars
import json
import os
import threading
from collections import Counter, deque
from contextlib import suppress
from time import monotonic
from typing import Any
from uuid import UUID

from prefect import flow
from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.objects import State
from prefect.runtime import flow_run
from prefect.states import Cancelled, Completed, Crashed, Failed

from sweepstone.active_run import Listener
from sweepstone.devices.kind import Device
from sweepstone.flows.cells import run_groups
from sweepstone.flows.fleet import parcels
from sweepstone.flows.fleet.client import UNREACHABLE, impatient_client
from sweepstone.flows.fleet.mail import Mailbox
from sweepstone.report.markdown import tally
from sweepstone.runners.host import Host
from sweepstone.schedule.groups import Group
from sweepstone.scratch import scratch_folder
from sweepstone.stopping import stop_on_signals
from sweepstone.store import CellResult
from sweepstone.store.records import FAILED_STATUSES
from sweepstone.sweep.model import PlannedCell
from sweepstone.tasks.shard import Shard

FLOW_NAME = "shard"
#: The variable in which a worker tells a shard its name, its runner and its GPUs.
WORKER_VARIABLE = "SWEEPSTONE_WORKER"

TICK_S = 2.0
HEARTBEAT_S = 10.0
# A letter that nobody takes for this many answered ticks means that the launcher is gone.
ORPHANED_TICKS = 60
# How long finished cells wait for a server that is away. After that the launcher has them measured again.
DELIVERY_PATIENCE_S = 3600.0
RESULTS_PER_LETTER = 50


def sweep_mailbox(client: SyncPrefectClient, run_id: str) -> Mailbox:
    return Mailbox(client, f"sweep-{run_id}")


def results_mailbox(client: SyncPrefectClient, run_id: str) -> Mailbox:
    return Mailbox(client, f"results-{run_id}")


class _Courier(Listener):
    """Takes results to the launcher from a thread, so that cells go on while the server is away."""

    def __init__(self, run_id: str, stop: threading.Event) -> None:
        self.run_id, self.stop, self.shard_id = run_id, stop, UUID(flow_run.id)
        self.statuses: Counter[str] = Counter()
        self.cancelled = False
        self._results: deque[dict[str, Any]] = deque()
        self._notices: deque[str] = deque()
        self._round: dict[str, Any] | None = None
        self._closing = threading.Event()
        self._thread = threading.Thread(
            target=contextvars.copy_context().run, args=[self._deliver], daemon=True
        )
        self._thread.start()

    def notice(self, message: str) -> None:
        self._notices.append(message)

    def round_started(self, group: Group, number: int, share_done: float) -> None:
        self._round = {
            "cell_ids": [cell.cell_id for cell in group],
            "number": number,
            "share_done": share_done,
        }

    def record(self, cell: PlannedCell, result: CellResult) -> None:
        self.statuses[result.row["status"]] += 1
        self._results.append(parcels.encode_result(result))

    def close(self) -> None:
        self._closing.set()
        self._thread.join()

    def _next_letter(self) -> dict[str, Any]:
        return {
            "shard": str(self.shard_id),
            "round": self._round,
            "notices": [self._notices.popleft() for _ in range(len(self._notices))],
            "results": [self._results.popleft() for _ in range(min(len(self._results), RESULTS_PER_LETTER))],
        }

    def _deliver(self) -> None:
        letter, number, sent_s, answered_s = None, 0, -HEARTBEAT_S, monotonic()
        untaken, untaken_ticks = None, 0
        with impatient_client() as client:
            mailbox = results_mailbox(client, self.run_id)
            while True:
                closing = self._closing.is_set()
                with suppress(*UNREACHABLE):
                    while letter or self._results or self._notices or monotonic() - sent_s > HEARTBEAT_S:
                        letter = letter or self._next_letter()
                        artifact_id = mailbox.send(f"{self.shard_id}-{number:08}", letter)
                        letter, number, sent_s, untaken = (
                            None,
                            number + 1,
                            monotonic(),
                            untaken or artifact_id,
                        )
                    if closing:
                        return
                    self._obey(client.read_flow_run(self.shard_id).state)
                    if untaken and mailbox.holds(untaken):
                        untaken_ticks += 1
                    else:
                        untaken, untaken_ticks = None, 0
                    if untaken_ticks > ORPHANED_TICKS:
                        self.stop.set()
                    answered_s = monotonic()
                if closing and (self.stop.wait(TICK_S) or monotonic() - answered_s > DELIVERY_PATIENCE_S):
                    return
                self._closing.wait(TICK_S)

    def _obey(self, state: State[Any] | None) -> None:
        """Stop if the shard was cancelled, or was given up for lost and handed to another worker."""
        if state and not state.is_running():
            self.cancelled = state.is_cancelling() or state.is_cancelled()
            self.stop.set()


@flow(name=FLOW_NAME, persist_result=False, retries=0)
def run_shard(run_id: str, cell_ids: list[str]) -> State[Any]:
    """Measure some cells of a run that a launcher conducts. It is not meant to be started by hand."""
    worker, stop = json.loads(os.environ[WORKER_VARIABLE]), threading.Event()
    courier = _Courier(run_id, stop)
    with stop_on_signals(stop), scratch_folder() as folder:
        try:
            with get_client(sync_client=True) as client:
                plan = parcels.receive_sweep(sweep_mailbox(client, run_id), folder)
            with Host(
                plan,
                plan.runner or worker["runner"],
                run_id=run_id,
                worker=worker["name"],
                gpus=[Device(**gpu) for gpu in worker["gpus"]],
                notify=lambda message: courier.notice(f"{worker['name']}: {message}"),
                stop=stop,
            ) as host:
                by_id = {cell.cell_id: cell for cell in plan.cells}
                groups = host.groups([by_id[cell_id] for cell_id in cell_ids])
                run_groups(Shard(host, courier.record, courier), groups, at_once=1)
        finally:
            courier.close()
    if courier.cancelled:
        return Cancelled(message=f"Cancelled after {tally(courier.statuses)}")
    if courier.statuses.total() < len(cell_ids):
        return Crashed(message=f"{worker['name']} or the launcher stopped")
    failed = any(courier.statuses[status] for status in FAILED_STATUSES)
    return (Failed if failed else Completed)(message=tally(courier.statuses))
