"""Conducting a run on a pool: hand out shards, collect their results, and replace those that are lost."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from time import monotonic, sleep
from typing import Any
from uuid import UUID, uuid4

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import FlowRun, State, StateDetails
from prefect.runtime import flow_run
from prefect.states import Cancelled, Cancelling, Completed, Crashed

from sweepstone.active_run import ActiveRun
from sweepstone.errors import SweepstoneError
from sweepstone.flows.fleet import parcels
from sweepstone.flows.fleet.client import PAGE, UNREACHABLE, impatient_client
from sweepstone.flows.fleet.history import fleet_history
from sweepstone.flows.fleet.roster import live_members, slots_by_hardware
from sweepstone.flows.fleet.shard import FLOW_NAME, results_mailbox, sweep_mailbox
from sweepstone.runners.rows import unmeasured
from sweepstone.schedule.shards import Backlog, Hardware
from sweepstone.store import CellResult, Store
from sweepstone.sweep.model import PlannedCell

POLL_S = 1.0
ROSTER_POLL_S = 5.0
# A running shard writes every 10 s. Silence is counted in polls that the server answered, so that an outage
# or a suspended launcher is not taken for a dead worker.
SILENT_POLLS_RUNNING = 45
SILENT_POLLS_STARTING = 180
ATTEMPTS = 3
# How long a run waits for the server, or for a worker that can take its remaining cells.
PATIENCE_S = 1800.0
# SQLite refuses a request now and then, which is not worth a message.
HICCUP_S = 5.0
CANCEL_GRACE_S = 15.0

_ACTIVE = ["SCHEDULED", "PENDING", "RUNNING"]


@dataclass
class _Shard:
    cells: list[PlannedCell]
    queue: str
    silent_polls: int = 0
    #: The cells for which it reported a failure of its host, not of the cell.
    reported: set[str] = field(default_factory=set)


def run_on_pool(active: ActiveRun) -> list[State[Any]]:
    """Inside a flow, get every pending cell measured. Returns the states that the next task follows."""
    with impatient_client() as client:
        dispatcher = _Dispatcher(active, client)
        try:
            dispatcher.run()
        finally:
            with suppress(*UNREACHABLE):
                _insist(dispatcher.wind_up)
    return [
        Completed(data=FLOW_NAME, state_details=StateDetails(task_run_id=task_run_id))
        for task_run_id in dispatcher.task_run_ids
    ]


def _insist(call: Callable[[], None]) -> None:
    deadline = monotonic() + HICCUP_S
    while monotonic() < deadline:
        with suppress(*UNREACHABLE):
            return call()
        sleep(POLL_S / 2)
    return call()


class _Dispatcher:
    def __init__(self, active: ActiveRun, client: SyncPrefectClient) -> None:
        assert active.run.pool
        self.active, self.client, self.pool = active, client, active.run.pool
        self.notice = active.listener.notice
        self.cells = {cell.cell_id: cell for cell in active.cells}
        self.tag = f"run:{active.run.run_id}"
        self.inbox = results_mailbox(client, active.run.run_id)
        self.shards: dict[UUID, _Shard] = {}
        self.task_run_ids: list[UUID] = []
        self.attempts: Counter[str] = Counter()
        self.slots: Counter[Hardware] = Counter()
        self.roster_at_s = 0.0
        #: What the run is waiting for, since when, and whether the user knows.
        self.awaited: str | None = None
        self.awaited_since_s, self.told = 0.0, False

    def run(self) -> None:
        active = self.active
        _insist(self._read_roster)
        if not self.slots and not active.writer.done:
            raise SweepstoneError(
                f"the pool {self.pool!r} has no live worker. "
                f"Start one with `sweepstone worker --pool {self.pool}`."
            )
        for cell in active.pending():
            if cell.skip_reason:
                active.record(cell, CellResult(unmeasured(active.plan, cell, "skipped", cell.skip_reason)))
        backlog = None
        while len(active.writer.done) < len(self.cells) and not active.stop.is_set():
            try:
                if monotonic() - self.roster_at_s > ROSTER_POLL_S:
                    self._read_roster()
                if backlog is None and self.slots:
                    backlog = self._begin()
                if backlog is not None:
                    self._poll(backlog)
                    self._hand_out(backlog)
                self._note_trouble(
                    None if self._can_progress() else f"a live worker of the pool {self.pool!r}"
                )
            except UNREACHABLE:
                self._note_trouble("the Prefect server")
                for shard in self.shards.values():
                    shard.silent_polls = 0
            active.stop.wait(POLL_S)

    def _read_roster(self) -> None:
        self.slots, self.roster_at_s = slots_by_hardware(live_members(self.client, self.pool)), monotonic()

    def _can_progress(self) -> bool:
        queues = {hardware.queue for hardware in self.slots}
        return any(shard.queue in queues for shard in self.shards.values()) or not self.active.pending()

    def _note_trouble(self, awaited: str | None) -> None:
        if awaited != self.awaited:
            self.awaited, self.awaited_since_s, self.told = awaited, monotonic(), False
        waited_s = monotonic() - self.awaited_since_s if awaited else 0.0
        if waited_s > HICCUP_S and not self.told:
            self.notice(f"Waiting for {awaited}. Every finished cell is kept.")
            self.told = True
        if waited_s > PATIENCE_S:
            raise SweepstoneError(
                f"gave up waiting for {awaited}. "
                f"Continue with `sweepstone run --resume {self.active.run.run_id}`."
            )

    def _begin(self) -> Backlog:
        active, client = self.active, self.client
        parcels.send_sweep(sweep_mailbox(client, active.run.run_id), active.plan)
        self.deployment_id = client.read_deployment_by_name(f"{FLOW_NAME}/{self.pool}").id
        history = fleet_history(Store(active.store), active.run.run_id)
        backlog = Backlog(
            active.plan, [cell for cell in active.cells if not cell.skip_reason], self.slots, history
        )
        # Shards of a launcher that died may still be at work, and their results may be waiting.
        for run in self._flow_runs({"tags": {"all_": [self.tag]}, "state": {"type": {"any_": _ACTIVE}}}):
            cells = [self.cells[cell_id] for cell_id in run.parameters["cell_ids"]]
            self.shards[run.id] = _Shard(cells, run.work_queue_name or "")
        self._collect()
        backlog.remove(
            active.writer.done | {c.cell_id for shard in self.shards.values() for c in shard.cells}
        )
        for name, count in backlog.moved.items():
            self.notice(f"No live worker has a {name}, so {count:,} cells run on another kind of device.")
        return backlog

    def _flow_runs(self, condition: dict[str, Any]) -> list[FlowRun]:
        found: list[FlowRun] = []
        while True:
            query = {"flow_runs": condition, "limit": PAGE, "offset": len(found)}
            page = self.client.request("POST", "/flow_runs/filter", json=query).json()
            found += map(FlowRun.model_validate, page)
            if len(page) < PAGE:
                return found

    def _states(self) -> dict[UUID, State[Any] | None]:
        """None for a shard that was deleted."""
        runs = self._flow_runs({"id": {"any_": list(map(str, self.shards))}}) if self.shards else []
        return dict.fromkeys(self.shards) | {run.id: run.state for run in runs}

    def _poll(self, backlog: Backlog) -> None:
        # States first: a shard ends only after its last letter has arrived, so none is missed.
        states = self._states()
        self._collect()
        for shard_id, state in states.items():
            shard = self.shards[shard_id]
            shard.silent_polls = 0 if state and state.is_scheduled() else shard.silent_polls + 1
            if state and (state.is_cancelling() or state.is_cancelled()):
                self.notice("A shard was cancelled in Prefect, and the run with it")
                self.active.stop.set()
            elif state is None or state.is_final():
                self._retire(
                    shard_id, backlog, state.message or state.name or "" if state else "it was deleted"
                )
            elif shard.silent_polls > (SILENT_POLLS_RUNNING if state.is_running() else SILENT_POLLS_STARTING):
                reason = "its worker stopped answering"
                self.client.set_flow_run_state(shard_id, Crashed(message=reason), force=True)
                self._retire(shard_id, backlog, reason)

    def _collect(self) -> None:
        for letter in self.inbox.read():
            shard = self.shards.get(UUID(letter.body["shard"]))
            if shard:
                shard.silent_polls = 0
            for message in letter.body["notices"]:
                self.notice(message)
            for result in map(parcels.decode_result, letter.body["results"]):
                cell_id = result.row["cell_id"]
                if result.hosts_fault and self.attempts[cell_id] + 1 < ATTEMPTS:
                    if shard:
                        shard.reported.add(cell_id)
                else:
                    self.active.record(self.cells[cell_id], result)
            if latest := letter.body["round"]:
                group = [self.cells[cell_id] for cell_id in latest["cell_ids"]]
                self.active.listener.round_started(group, latest["number"], latest["share_done"])
            self.inbox.discard(letter.artifact_ids)

    def _retire(self, shard_id: UUID, backlog: Backlog, reason: str) -> None:
        """Put an ended shard's unfinished cells back, unless they have used up their attempts."""
        active, shard = self.active, self.shards.pop(shard_id)
        left = [cell for cell in shard.cells if cell.cell_id not in active.writer.done]
        unheard = [cell for cell in left if cell.cell_id not in shard.reported]
        # The group that was running may be what ended the shard. If none finished, any may be.
        if len(unheard) < len(shard.cells):
            unheard = [cell for cell in unheard if cell in backlog.group_of(unheard[0])]
        self.attempts.update([*shard.reported, *(cell.cell_id for cell in unheard)])
        for cell in left:
            if self.attempts[cell.cell_id] >= ATTEMPTS:
                why = f"its shard ended without a result {ATTEMPTS} times. The last time: {reason}"
                active.record(cell, CellResult(unmeasured(active.plan, cell, "crashed", why), log=f"{why}\n"))
        if again := [cell for cell in left if cell.cell_id not in active.writer.done]:
            self.notice(
                f"A shard ended early ({reason}). Its {len(again):,} unfinished cells will run again."
            )
            backlog.put_back(again)

    def _hand_out(self, backlog: Backlog) -> None:
        """Keep one shard waiting per queue. Cutting late lets their size follow the live workers."""
        for hardware, slots in self.slots.items():
            while sum(shard.queue == hardware.queue for shard in self.shards.values()) <= slots:
                if not (taken := backlog.take(hardware, self.slots)):
                    break
                if cells := [cell for group in self.active.left_of(taken) for cell in group]:
                    try:
                        self._start(cells, hardware.queue)
                    except UNREACHABLE:
                        backlog.put_back(cells)
                        raise

    def _start(self, cells: list[PlannedCell], queue: str) -> None:
        run = self.active.run
        frameworks = list(dict.fromkeys(cell.framework for cell in cells))
        name = f"shard {len(self.task_run_ids) + 1}: {', '.join(frameworks[:4])}, {len(cells)} cells"
        # A task run of ours makes the shard a subflow, which the UI draws inside this run's graph.
        placeholder = {
            "flow_run_id": flow_run.id,
            "task_key": FLOW_NAME,
            "dynamic_key": str(uuid4()),
            "name": name,
        }
        task_run_id = UUID(self.client.request("POST", "/task_runs/", json=placeholder).json()["id"])
        created = self.client.create_flow_run_from_deployment(
            self.deployment_id,
            parameters={"run_id": run.run_id, "cell_ids": [cell.cell_id for cell in cells]},
            name=name,
            tags=[self.tag, *frameworks[:4]],
            parent_task_run_id=task_run_id,
            work_queue_name=queue,
        )
        self.shards[created.id] = _Shard(cells, queue)
        self.task_run_ids.append(task_run_id)

    def wind_up(self) -> None:
        """Stop the shards that still have work, keep what they finish meanwhile, and clear the server."""
        unfinished = bool(self.active.pending())
        for shard_id, state in self._states().items():
            if state and not state.is_final() and (unfinished or state.is_scheduled()):
                ending = Cancelling if state.is_running() else Cancelled
                self.client.set_flow_run_state(shard_id, ending(message="Its run has ended"), force=True)
        deadline = monotonic() + CANCEL_GRACE_S
        while (active := [i for i, state in self._states().items() if state and not state.is_final()]) and (
            monotonic() < deadline
        ):
            sleep(POLL_S / 2)
        for shard_id in active if unfinished else ():
            self.client.set_flow_run_state(shard_id, Cancelled(message="Its run has ended"), force=True)
        self._collect()
        self.inbox.empty()
        sweep_mailbox(self.client, self.active.run.run_id).empty()
