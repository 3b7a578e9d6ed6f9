"""Measuring a plan's groups on this host."""

import os
import shutil
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from functools import cached_property, partial
from pathlib import Path
from time import monotonic
from typing import NamedTuple, Self

from sweepstone.devices import visible_gpus
from sweepstone.devices.cores import cpu_device, physical_cores
from sweepstone.devices.kind import Device
from sweepstone.devices.watch import monitor_for
from sweepstone.environments.preparing import Environments, Prepared
from sweepstone.errors import Notify, SweepstoneError
from sweepstone.harness.cell import Cell, Measure
from sweepstone.harness.job import Job
from sweepstone.runners.ceiling import ceiling_of
from sweepstone.runners.device_locks import hold_one
from sweepstone.runners.files import copy_user_files, shared_references
from sweepstone.runners.parents import ParentKey, Parents, Surroundings
from sweepstone.runners.references import provide_reference
from sweepstone.runners.results import failure, results_of
from sweepstone.runners.rival import Rival
from sweepstone.runners.rounds import OnRound, Rounds
from sweepstone.runners.rows import host_name, identity
from sweepstone.schedule.groups import Group, groups_of
from sweepstone.scratch import scratch_folder, writing_cache
from sweepstone.store.records import CellResult, Row
from sweepstone.sweep.model import Plan, PlannedCell, Runner


class Needs(NamedTuple):
    """What must be prepared for a cell."""

    framework: str
    device_kind: str
    revision: str | None


class Host:
    """This host's devices and environments, for one plan. Threads may measure at once, a GPU each."""

    def __init__(
        self,
        plan: Plan,
        runner: Runner | None = None,
        *,
        run_id: str = "",
        worker: str | None = None,
        gpus: Sequence[Device] | None = None,
        notify: Notify = lambda message: None,
        stop: threading.Event | None = None,
    ) -> None:
        self.plan, self.worker, self.notify = plan, worker, notify
        self.stop = stop or threading.Event()
        self.environments = Environments(runner or plan.runner or "venv", notify, self.stop, plan)
        visible = [] if plan.device == "cpu" else visible_gpus()
        # GPUs of one kind only, so that a series does not wander between kinds.
        self.gpus = (
            list(gpus) if gpus is not None else [gpu for gpu in visible if gpu.name == visible[0].name]
        )
        self._cpu, self._cores, self._visible_gpus = cpu_device(), physical_cores(), len(visible)
        self._cleanup = ExitStack()
        self._scratch = self._cleanup.enter_context(scratch_folder())
        most_alive = _most_alive(plan) if plan.settings.memory_limit else 1
        self._surroundings = Surroundings(
            plan, run_id, self._scratch, shared_references(), self.stop, most_alive
        )
        self._idle: list[Parents] = []
        self._taking_parents, self._has_begun = threading.Lock(), False
        self._copying = threading.Lock()
        self._told: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.end_parents()
        self._cleanup.close()

    def end_parents(self) -> None:
        """They start again when a cell needs them."""
        while self._idle:
            self._idle.pop().close()

    def device_kind(self, cell: PlannedCell) -> str:
        return cell.device_on(self.plan.device, has_gpu=bool(self.gpus))

    def skip_reason(self, cell: PlannedCell) -> str | None:
        return cell.skip_reason_on(self.plan.device, has_gpu=bool(self.gpus))

    def groups(self, cells: Sequence[PlannedCell]) -> list[Group]:
        """What this host measures together. A cell that it skips stands alone."""
        alone = self.plan.settings.pairing == "none"
        return groups_of(cells, lambda c: c.cell_id if alone or self.skip_reason(c) else self.device_kind(c))

    def needs_of(self, cell: PlannedCell) -> Needs:
        return Needs(cell.environment, self.device_kind(cell), cell.revision)

    def environments_for(self, cells: Sequence[PlannedCell]) -> list[Needs]:
        return list(dict.fromkeys(self.needs_of(cell) for cell in cells if not self.skip_reason(cell)))

    def prepare(self, framework: str, kind: str, revision: str | None = None) -> Prepared:
        return self.environments.prepare(self.plan.environments[framework], kind, revision)

    def start_parents(self, group: Group) -> None:
        """Start a group's parents ahead of time, unless measuring has begun."""
        device = self._cpu if self.device_kind(group[0]) == "cpu" else self.gpus[0]
        keys = [self._key(cell, device) for cell in group]
        with self._taking_parents:
            if not self._has_begun:
                self._idle.append(parents := Parents(self._surroundings))
                for key in keys:
                    parents.get(key, wanted=keys)

    def measure(self, group: Group, on_round: OnRound = lambda number, share: None) -> list[CellResult]:
        """A result for each cell of one of `groups`, whatever the cell does."""
        rows, results = {}, {}
        for cell in group:
            row = identity(self.plan, cell) | {"host": host_name(), "worker": self.worker}
            if reason := self.skip_reason(cell):
                results[cell.cell_id] = CellResult(row | {"status": "skipped", "reason": reason})
                continue
            kind, runner = self.device_kind(cell), self._runner(cell)
            row |= {"runner": runner, "device": kind, "threads": self._threads(kind)}
            try:
                rows[cell.cell_id] = row | {"image_id": self.prepare(*self.needs_of(cell)).image_id}
            except SweepstoneError as error:
                results[cell.cell_id] = failure(row, error)
        if ready := [cell for cell in group if cell.cell_id in rows]:
            results |= zip(rows, self._measure(ready, list(rows.values()), on_round), strict=True)
        return [results[cell.cell_id] for cell in group]

    def _measure(self, cells: Group, rows: Sequence[Row], on_round: OnRound) -> list[CellResult]:
        with ExitStack() as stack:
            parents = stack.enter_context(self._parents())
            candidates = [self._cpu]
            if self.device_kind(cells[0]) != "cpu":
                candidates = sorted(self.gpus, key=lambda gpu: gpu != parents.device)  # Stay warm.
            device = stack.enter_context(hold_one(candidates, self._tell, self.stop))
            # One start for all: it shows later which cells were measured together.
            shared, origin_s = {"device_name": device.name, "started_at": datetime.now(UTC)}, monotonic()
            rivals = [
                Rival(cell, row | shared, self._key(cell, device), self._job(cell, device, stack))
                for cell, row in zip(cells, rows, strict=True)
            ]
            planned = self._cells_by_kind.get(device.kind, [])
            key_of, keys = partial(self._key, device=device), [rival.key for rival in rivals]
            for rival in rivals:
                provide_reference(rival, planned, key_of, self._folder, parents, keys)
            group = Rounds(self.plan.settings, rivals, parents, monitor_for(device))
            group.run(on_round)
            return results_of(group, origin_s, partial(ceiling_of, parents, planned, key_of))

    @cached_property
    def _cells_by_kind(self) -> dict[str, list[PlannedCell]]:
        """The plan's cells that would run here on each kind of device, whoever measures them."""
        found: dict[str, dict[tuple[str, ...], PlannedCell]] = {}
        for cell in self.plan.cells:
            if not self.skip_reason(cell):  # One cell stands for all that differ from it only in size.
                alike = (cell.environment, cell.variant, cell.problem)
                found.setdefault(self.device_kind(cell), {}).setdefault(alike, cell)
        return {kind: list(cells.values()) for kind, cells in found.items()}

    def _tell(self, message: str) -> None:
        if message not in self._told:
            self._told.add(message)
            self.notify(message)

    def _runner(self, cell: PlannedCell) -> Runner:
        return self.environments.runner_for(self.plan.environments[cell.environment])

    def _threads(self, kind: str) -> int:
        sharing = 1 if kind == "cpu" else max(1, self._visible_gpus)
        return self.plan.settings.threads or max(1, self._cores // sharing)

    def _key(self, cell: PlannedCell, device: Device) -> ParentKey:
        owner = cell.cell_id if self.plan.settings.isolation == "spawn" else None
        prepared = self.prepare(cell.environment, device.kind, cell.revision)
        modules = self.environments.modules(self.plan.environments[cell.environment], device.kind)
        return ParentKey(
            prepared, cell.base, cell.variant, device, self._threads(device.kind), owner, modules
        )

    @contextmanager
    def _parents(self) -> Iterator[Parents]:
        with self._taking_parents:
            self._has_begun = True
            parents = self._idle.pop() if self._idle else Parents(self._surroundings)
        try:
            yield parents
        finally:
            if self.plan.settings.isolation == "spawn":
                parents.close()
            self._idle.append(parents)

    @cached_property
    def _copied_folder(self) -> Path:
        return copy_user_files(self.plan, self._scratch / "files")

    def _folder(self, cell: PlannedCell) -> Path:
        with self._copying:
            return self._copied_folder if self._runner(cell) == "docker" else self.plan.folder

    def _job(self, cell: PlannedCell, device: Device, stack: ExitStack) -> Job:
        """What all of a cell's repeats share, with paths as the cell sees them."""
        settings, folder = self.plan.settings, self._folder(cell)
        # A user's reference may read anything, so it is trusted for one run only.
        references = self._scratch / "references" if cell.problem_file else self._surroundings.references
        work_dir = self._scratch / cell.cell_id
        if cell.command is None:  # A command is never told of it.
            with writing_cache():
                work_dir.mkdir(exist_ok=True)
            stack.callback(shutil.rmtree, work_dir, ignore_errors=True)
        return Job(
            Cell(
                framework=cell.framework,
                base=cell.base,
                variant=cell.variant,
                problem=cell.problem,
                params=cell.params,
                batch_size=cell.batch_size,
                precision=cell.precision,
                device=device.kind,
                threads=self._threads(device.kind),
                seed=settings.seed,
                profile=settings.profile,
                work_dir=str(work_dir),
            ),
            Measure(
                settings.warmup,
                settings.samples,
                timeout_s=settings.timeout_s,
                memory_limit_bytes=settings.memory_limit,
            ),
            problem_file=os.path.normpath(folder / cell.problem_file) if cell.problem_file else None,
            command=None if cell.command is None else list(cell.command),
            folder=str(folder),
            reference_dir=str(references) if cell.has_reference else None,
            min_window_s=monitor_for(device).min_window_s,
            gpu_uuid=device.uuid,
            benchmark=cell.benchmark,
            patterns=cell.patterns or {},
        )


def _most_alive(plan: Plan) -> int:
    """The most cells of one group that may share a parent."""
    return max(max(Counter((c.base, c.variant) for c in group).values()) for group in groups_of(plan.cells))
