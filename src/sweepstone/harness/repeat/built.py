"""A cell's step in this process: its framework set up, its inputs drawn, and the check of its result."""

import dataclasses
import os
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from time import monotonic
from types import CoroutineType, GeneratorType
from typing import NamedTuple, TypeVar

from sweepstone.harness.api.phases import recording
from sweepstone.harness.api.problem import Problem, Skip, Verdict
from sweepstone.harness.api.step import Step
from sweepstone.harness.api.trees import map_leaves
from sweepstone.harness.api.values import UserValue
from sweepstone.harness.catalog.loading import load_problem_file, make_importable
from sweepstone.harness.catalog.support import devices_for, why_not_on, why_not_shared, why_unsupported
from sweepstone.harness.checking.guards.second_draw import NotingCell
from sweepstone.harness.checking.guards.sequence import Guards
from sweepstone.harness.checking.guards.unfinished import refuse_promises
from sweepstone.harness.checking.judge import Judge
from sweepstone.harness.checking.reference import References
from sweepstone.harness.frameworks import framework_named
from sweepstone.harness.process import usage
from sweepstone.harness.process.cores import pin
from sweepstone.harness.process.ranks import Orders, Ranks
from sweepstone.harness.protocol.encoding import plain
from sweepstone.harness.protocol.job import Job
from sweepstone.harness.protocol.outcome import Outcome, PhaseLog
from sweepstone.harness.timing.phase_pass import add_step
from sweepstone.harness.timing.sampling import Stopwatch

AnOutcome = TypeVar("AnOutcome", bound=Outcome)


class Wrong(Exception):
    def __init__(self, verdict: Verdict) -> None:
        super().__init__(verdict)
        self.verdict = verdict


@dataclasses.dataclass
class Facts:
    """Collects what is worth storing even if the repeat fails."""

    framework_version: str | None = None
    device_name: str | None = None
    metrics: dict[str, UserValue] | None = None

    def added_to(self, outcome: AnOutcome) -> AnOutcome:
        metrics = {str(name): plain(value) for name, value in (self.metrics or {}).items()}
        return dataclasses.replace(
            outcome, framework_version=self.framework_version, device_name=self.device_name, metrics=metrics
        )


class Peaks(NamedTuple):
    host_bytes: int | None
    device_bytes: int | None


def enter_folder(job: Job) -> References:
    if job.folder:
        os.chdir(job.folder)
    if "SWEEPSTONE_PROJECT" in os.environ:  # The folder may be the user's checkout.
        sys.dont_write_bytecode = True
    if job.problem_file and job.cell.work_dir:
        with suppress(OSError):
            make_importable(Path(job.problem_file), Path(job.cell.work_dir))
    return References(Path(job.reference_dir or job.cell.work_dir), job.cell, is_own=bool(job.problem_file))


class BuiltStep:
    def __init__(self, job: Job, problem: Problem | None, facts: Facts) -> None:
        self.job, self.facts, self.cell = job, facts, job.cell
        cell, self.started_s = job.cell, monotonic()
        self.references = enter_folder(job)
        if job.reference_dir and not self.references.find():
            self._compute_reference_apart()
        if job.framework_file:
            load_problem_file(Path(job.framework_file))

        framework = framework_named(cell.base, cell.framework)
        self.variant = framework.variant(cell.variant)
        self.ranks: Ranks | None = None
        if cell.devices > 1 and self.variant.adapter.has_ranks:
            if cell.rank == 0:
                self.ranks = Ranks(cell.devices, partial(_other_rank, job))
            if cell.device == "cpu":
                pin(cell.rank, cell.devices, cell.threads)
        self.adapter = self.variant.adapter(cell)
        facts.framework_version = framework.installed_version() if job.first_repeat else None
        facts.device_name = self.adapter.verify_device(job.gpu_uuid)
        self.problem = problem or job.load_problem()
        self.judge = Judge(self.problem, cell, self.adapter, self.references)
        self.phases = PhaseLog()
        self.wrapped = False
        self.inputs: tuple[UserValue, ...] = ()

    def _compute_reference_apart(self) -> None:
        """In another process, to leave this one's heap and thread pools like every other repeat's."""
        sys.stdout.flush()
        if (pid := os.fork()) == 0:
            try:
                self.references.compute(self.job.load_problem())
            finally:
                os._exit(0)  # A failure happens again in `References.get`, where it is reported.
        os.waitpid(pid, 0)

    def build(self) -> Step:
        cell, problem = self.cell, self.problem
        combination = (problem, cell.framework, cell.base, cell.variant, cell.precision)
        target = f"{cell.framework}:{cell.variant}"
        if reason := why_unsupported(*combination) or why_not_on(
            cell.device, devices_for(*combination), target, cell.precision
        ):
            raise Skip(reason)
        if cell.devices > 1 and (reason := why_not_shared(*combination[:4])):
            raise Skip(reason)
        implementation = problem.implementation(cell.framework, cell.base, cell.variant)
        assert implementation is not None

        self.inputs = self.judge.draw()
        self.given = dataclasses.replace(
            NotingCell(**vars(cell)), dtype=self.adapter.dtype, inputs=self.inputs
        )
        with recording(self.adapter.synchronize) as calls:
            built = implementation.build(self.given)
        add_step(self.phases, calls, "build")
        step = built if isinstance(built, Step) else Step(built)
        if not callable(step.call):
            raise TypeError(
                f"build must return the step, a function, but returned {type(step.call).__name__}"
            )
        if self.variant.wrap and not implementation.for_variant:
            self.wrapped = True
            call, countable = self.variant.wrap(step.call), step.countable or step.call
            return Step(call, countable=countable, before=step.before, stateful=step.stateful)
        return step

    def check(self, watch: Stopwatch, when: str = "{}", moved_on: bool = False) -> Verdict:
        if self.job.benchmark:  # Its suite does the checking, and may well time the making of an iterator.
            refuse_promises(watch.result if isinstance(watch.result, GeneratorType | CoroutineType) else None)
            return Verdict(None)
        refuse_promises(watch.result)
        self.adapter.verify_result(watch.result)
        result = map_leaves(self.adapter.to_numpy, watch.result)
        verdict = (self.judge.verdict_on_later_state if moved_on else self.judge.verdict_on_arrays)(result)
        if verdict.passed is not None and not verdict.passed:
            raise Wrong(
                dataclasses.replace(verdict, reason=when.format(verdict.reason or "the check failed"))
            )
        if self.problem.metrics and self.facts.metrics is None:
            self.facts.metrics = dict(self.problem.metrics(self.cell, result))
        return verdict


def _other_rank(job: Job, rank: int) -> Orders:
    """It must give the whole result too."""
    built = BuiltStep(dataclasses.replace(job, cell=dataclasses.replace(job.cell, rank=rank)), None, Facts())
    step, adapter = built.build(), built.adapter
    watch = Stopwatch(step.call, built.inputs, adapter, step.set_up())
    guards = Guards(built.job, built.judge, watch, step, built.started_s)
    if job.measure.cache == "cold":
        watch.ahead.append(adapter.evictor()[0])

    def call() -> None:
        watch.output = None
        watch.output = step.call(*watch.inputs)
        adapter.wait(watch.output)

    def check_first() -> None:
        guards.after_first_call()
        built.check(watch, f"in rank {rank}: {{}}")
        usage.reset_peak_memory()
        adapter.reset_peak_device_memory()

    return {
        "prepare": watch.prepare,
        "call": call,
        "first check": check_first,
        "last check": lambda: built.check(watch, f"in rank {rank}: {{}}", moved_on=step.stateful),
        "memory": lambda: Peaks(usage.peak_memory_bytes(), adapter.peak_device_bytes()),
    }
