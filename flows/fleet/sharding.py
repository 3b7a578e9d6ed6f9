"""Which cells go to which hardware, and how they are cut into shards."""

from collections import Counter, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from sweepstone.flows.fleet.roster import Hardware
from sweepstone.store import Store
from sweepstone.sweep.model import Plan, PlannedCell

HISTORY_RUNS = 10
# A shard costs about 5 s to start. A long one holds up other sweeps, which get their turn between shards.
SHORTEST_SHARD_S = 20.0
LONGEST_SHARD_S = 900.0
# Their ids must fit in a flow run's parameters.
MAX_SHARD_CELLS = 2000

#: A kind of device: `cuda` or `cpu`, and its name.
Kind = tuple[str, str]


@dataclass(frozen=True)
class History:
    """What earlier runs on the fleet say about each cell."""

    kinds: dict[str, Counter[Kind]] = field(default_factory=dict)
    duration_s: dict[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, store: Store, run_id: str) -> "History":
        """The last runs of the same sweep count, however many others came between."""
        runs = [run for run in store.runs() if run.pool]
        sweep = next(run.sweep for run in runs if run.run_id == run_id)
        recent = runs[-HISTORY_RUNS:] + [run for run in runs if run.sweep == sweep][-HISTORY_RUNS:]
        columns = ["cell_id", "device", "device_name", "duration_s"]
        history = cls()
        for row in store.table("cells", sorted({run.run_id for run in recent}), columns).to_pylist():
            if row["device_name"] and row["duration_s"]:
                history.kinds.setdefault(row["cell_id"], Counter())[row["device"], row["device_name"]] += 1
                history.duration_s[row["cell_id"]] = row["duration_s"]
        return history


def kind_on(hardware: Hardware, plan: Plan, cell: PlannedCell) -> Kind:
    """The device that a worker with this hardware would measure a cell on."""
    if hardware.gpu and cell.device_on(plan.device, has_gpu=True) == "cuda":
        return "cuda", hardware.gpu
    return "cpu", hardware.cpu


class Backlog:
    """The cells that wait for a shard, each bound to one kind of device."""

    def __init__(
        self, plan: Plan, cells: Sequence[PlannedCell], slots: Mapping[Hardware, int], history: History
    ) -> None:
        self.plan, self.history = plan, history
        self.waiting: dict[Kind, deque[PlannedCell]] = {}
        #: How many cells left a kind of device that has no live worker.
        self.moved: Counter[str] = Counter()
        self._kinds: dict[str, Kind] = {}

        # New cells all go to one kind, so that a run's frameworks can be ranked against each other.
        known = (history.kinds[cell.cell_id] for cell in cells if cell.cell_id in history.kinds)
        used = Counter(kinds.most_common(1)[0][0][1] for kinds in known)
        usual = max(
            slots,
            key=lambda h: (
                h.gpu is not None and plan.device != "cpu",
                used[h.gpu or h.cpu],
                slots[h],
                h.queue,
            ),
        )
        for cell in cells:
            offered = {kind_on(hardware, plan, cell) for hardware in slots}
            past = [kind for kind, _ in history.kinds.get(cell.cell_id, Counter()).most_common()]
            past = [kind for kind in past if plan.device in ("auto", kind[0])]
            kind = next((kind for kind in past if kind in offered), kind_on(usual, plan, cell))
            if past and kind != past[0]:
                self.moved[past[0][1]] += 1
            self._kinds[cell.cell_id] = kind
            self.waiting.setdefault(kind, deque()).append(cell)
        self._total_s = {kind: sum(map(self._cost_s, queue)) for kind, queue in self.waiting.items()}

    def _cost_s(self, cell: PlannedCell) -> float:
        settings = self.plan.settings
        if settings.repeats == "auto":
            guess_s = 1.5 * settings.budget_s
        else:
            guess_s = settings.repeats * (
                0.05 + (2 * settings.least_time_s if settings.samples == "auto" else 0)
            )
        return self.history.duration_s.get(cell.cell_id, guess_s)

    def serves(self, hardware: Hardware, kind: Kind) -> bool:
        queue = self.waiting[kind]
        return bool(queue) and kind_on(hardware, self.plan, queue[0]) == kind

    def take(self, hardware: Hardware, slots: Mapping[Hardware, int]) -> list[PlannedCell]:
        """The next shard for this hardware. They shrink with the backlog, so all slots end together."""
        for kind, queue in sorted(self.waiting.items(), key=lambda item: item[0][0] == "cpu"):
            if not self.serves(hardware, kind):
                continue
            count = sum(number for other, number in slots.items() if self.serves(other, kind))
            shortest_s = min(SHORTEST_SHARD_S, self._total_s[kind] / count)
            share_s = sum(map(self._cost_s, queue)) / (2 * count) if count > 1 else LONGEST_SHARD_S
            target_s = min(LONGEST_SHARD_S, max(shortest_s, share_s))
            shard = [queue.popleft()]
            cost_s = self._cost_s(shard[0])
            while queue and len(shard) < MAX_SHARD_CELLS and kind_on(hardware, self.plan, queue[0]) == kind:
                # Where the framework changes, a new parent has to start anyway.
                limit_s = target_s if queue[0].framework == shard[-1].framework else shortest_s
                if cost_s + self._cost_s(queue[0]) / 2 > limit_s:
                    break
                shard.append(queue.popleft())
                cost_s += self._cost_s(shard[-1])
            return shard
        return []

    def remove(self, cell_ids: set[str]) -> None:
        for kind, queue in self.waiting.items():
            self.waiting[kind] = deque(cell for cell in queue if cell.cell_id not in cell_ids)

    def put_back(self, cells: Sequence[PlannedCell]) -> None:
        for cell in reversed(cells):
            self.waiting[self._kinds[cell.cell_id]].appendleft(cell)
