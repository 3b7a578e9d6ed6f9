"""Measuring a plan's cells on this host."""

import os
import shutil
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Self

from sweepstone.environments import preparing as environments
from sweepstone.errors import Notify, SweepstoneError
from sweepstone.monitor.devices import Device, cpu_device, physical_cores, visible_gpus
from sweepstone.redaction import redact
from sweepstone.runners.channel import ParentLost
from sweepstone.runners.device_locks import hold_one
from sweepstone.runners.files import copy_user_files, shared_references
from sweepstone.runners.measurement import Measurement, Places
from sweepstone.runners.rows import host_name, identity
from sweepstone.runners.slot import ImportFailed, ParentKey, Slot
from sweepstone.scratch import scratch_folder, writing_cache
from sweepstone.store.records import CellResult, Row
from sweepstone.sweep.model import Plan, PlannedCell, Runner


class Bench:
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
        self.plan, self.run_id, self.worker, self.notify = plan, run_id, worker, notify
        self.runner: Runner = runner or plan.runner or "venv"
        self.stop = stop or threading.Event()
        visible = [] if plan.device == "cpu" else visible_gpus()
        # GPUs of one kind only, so that a series does not wander between kinds.
        self.gpus = (
            list(gpus) if gpus is not None else [gpu for gpu in visible if gpu.name == visible[0].name]
        )
        self._cpu, cores = cpu_device(), physical_cores()
        self._threads = {"cpu": cores, "cuda": max(1, cores // max(1, len(visible)))}
        if plan.settings.threads:
            self._threads = dict.fromkeys(self._threads, plan.settings.threads)
        self._cleanup = ExitStack()
        self._scratch = self._cleanup.enter_context(scratch_folder())
        self._references = shared_references()
        self._idle: list[Slot] = []
        self._taking_slot, self._has_slots = threading.Lock(), False
        self._prepared: dict[tuple[str, str], environments.Prepared | SweepstoneError] = {}
        self._preparing = threading.Lock()
        self._told: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def rest(self) -> None:
        """End the warm parents. They start again when a cell needs them."""
        while self._idle:
            self._idle.pop().close()

    def close(self) -> None:
        self.rest()
        self._cleanup.close()

    def device_kind(self, cell: PlannedCell) -> str:
        return cell.device_on(self.plan.device, has_gpu=bool(self.gpus))

    def skip_reason(self, cell: PlannedCell) -> str | None:
        return cell.skip_reason_on(self.plan.device, has_gpu=bool(self.gpus))

    def environments_for(self, cells: Sequence[PlannedCell]) -> list[tuple[str, str]]:
        """The frameworks that these cells need here, each with its kind of device."""
        needed = ((cell.framework, self.device_kind(cell)) for cell in cells if not self.skip_reason(cell))
        return list(dict.fromkeys(needed))

    def prepare(self, framework: str, kind: str) -> environments.Prepared:
        """Build an environment. A failure is remembered, and raised again for each of its cells."""
        key = framework, kind
        with self._preparing:
            if key not in self._prepared:
                environment = self.plan.environments[framework]
                try:
                    prepared = environments.prepare(environment, self.runner, kind, self.notify, self.stop)
                    self._prepared[key] = prepared
                except SweepstoneError as error:
                    self._prepared[key] = error
        if isinstance(found := self._prepared[key], SweepstoneError):
            raise found.with_traceback(None)
        return found

    def warm_up(self, cell: PlannedCell) -> None:
        """Start the first cell's parent ahead of time, unless measuring has begun."""
        kind = self.device_kind(cell)
        device = self._cpu if kind == "cpu" else self.gpus[0]
        key = ParentKey(
            self.prepare(cell.framework, kind), cell.base, cell.variant, device, self._threads[kind]
        )
        with self._taking_slot:
            if not self._has_slots:
                self._idle.append(slot := self._new_slot())
                slot.open(key)

    def measure(self, cell: PlannedCell, last_try: bool = True) -> CellResult:
        """Whatever the cell does becomes its result. Unless it is the last try, a lost parent is raised."""
        row: Row = identity(self.plan, cell) | {"host": host_name(), "worker": self.worker}
        if reason := self.skip_reason(cell):
            return CellResult(row | {"status": "skipped", "reason": reason})
        kind = self.device_kind(cell)
        runner = environments.runner_for(self.plan.environments[cell.framework], self.runner)
        row |= {
            "runner": runner,
            "device": kind,
            "threads": self._threads[kind],
        }
        try:
            prepared = self.prepare(cell.framework, kind)
        except SweepstoneError as error:
            return _failure(row, "error", error)
        try:
            with (
                self._slot() as slot,
                hold_one(self._candidates(kind, slot), self._tell, self.stop) as device,
            ):
                row |= {"device_name": device.name, "image_id": prepared.image_id}
                key = ParentKey(prepared, cell.base, cell.variant, device, row["threads"])
                with self._places(cell, runner) as places:
                    return Measurement(self.plan, cell, slot, key, places).take(row)
        except ImportFailed as error:
            return _failure(row, "error", error)
        except ParentLost as error:
            if not last_try:
                raise
            return _failure(row, "crashed" if error.output or "ended" in str(error) else "error", error)

    def _tell(self, message: str) -> None:
        if message not in self._told:
            self._told.add(message)
            self.notify(message)

    def _candidates(self, kind: str, slot: Slot) -> list[Device]:
        if kind == "cpu":
            return [self._cpu]
        return sorted(self.gpus, key=lambda gpu: slot.key is None or slot.key.device != gpu)  # Stay warm.

    def _new_slot(self) -> Slot:
        self._has_slots = True
        return Slot(self.plan, self.run_id, self._scratch, self._references, self.stop)

    @contextmanager
    def _slot(self) -> Iterator[Slot]:
        with self._taking_slot:
            slot = self._idle.pop() if self._idle else self._new_slot()
        try:
            yield slot
        finally:
            self._idle.append(slot)

    @cached_property
    def _copied_folder(self) -> Path:
        return copy_user_files(self.plan, self._scratch / "files")

    @contextmanager
    def _places(self, cell: PlannedCell, runner: Runner) -> Iterator[Places]:
        with self._preparing:
            folder = self._copied_folder if runner == "docker" else self.plan.folder
        problem_file = Path(os.path.normpath(folder / cell.problem_file)) if cell.problem_file else None
        # A user's reference may read anything, so it is trusted for one run only.
        references = self._scratch / "references" if problem_file else self._references
        work_dir = self._scratch / cell.cell_id
        with ExitStack() as stack:
            if cell.command is None:  # A command is never told of it.
                with writing_cache():
                    work_dir.mkdir(exist_ok=True)
                stack.callback(shutil.rmtree, work_dir, ignore_errors=True)
            yield Places(folder, problem_file, references, self._references, work_dir)


def _failure(row: Row, status: str, error: Exception) -> CellResult:
    """The result of a cell that this host could not get going."""
    reason, output = redact(str(error)), redact(getattr(error, "output", ""))
    return CellResult(
        row | {"status": status, "reason": reason}, log=f"{output}\n{reason}\n", hosts_fault=True
    )
