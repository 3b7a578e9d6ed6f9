"""One repeat of one cell, in this process: build the step, check it, time it, check it again."""

import dataclasses
import math
import os
import statistics
import sys
import traceback
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from time import monotonic
from types import CoroutineType, GeneratorType
from typing import Any

from sweepstone.harness import usage
from sweepstone.harness.catalog import describe_error, make_importable
from sweepstone.harness.cell import Measure
from sweepstone.harness.frameworks import framework_named
from sweepstone.harness.frameworks.base import Uncounted
from sweepstone.harness.guards.repeat import Guards
from sweepstone.harness.guards.second_draw import NotingCell
from sweepstone.harness.guards.unfinished import refuse_promises
from sweepstone.harness.job import Job
from sweepstone.harness.judge import Judge
from sweepstone.harness.phase_pass import PhaseLog, add_reports, time_phases
from sweepstone.harness.phases import recording
from sweepstone.harness.problem import Problem, Skip, Verdict
from sweepstone.harness.reference import References
from sweepstone.harness.step import Step
from sweepstone.harness.support import devices_for, why_not_on, why_unsupported
from sweepstone.harness.timing import Readings, Stopwatch, run_for_sensor, sample, warm_up, window_of
from sweepstone.harness.trees import map_leaves
from sweepstone.harness.turns import AskHost, take_turns

_STATE_LEAKS = (
    "right on the first call, but not on the last: {}. Reset the step's state in Step(before=...), "
    "or say Step(stateful=True) if it is meant to move on"
)


class Wrong(Exception):
    def __init__(self, verdict: Verdict) -> None:
        self.verdict = verdict


def enter_folder(job: Job) -> References:
    if job.folder:
        os.chdir(job.folder)
    if "SWEEPSTONE_PROJECT" in os.environ:  # The folder may be the user's checkout.
        sys.dont_write_bytecode = True
    if job.problem_file and job.cell.work_dir:
        with suppress(OSError):
            make_importable(Path(job.problem_file), Path(job.cell.work_dir))
    return References(Path(job.reference_dir or job.cell.work_dir), job.cell, is_own=bool(job.problem_file))


def _amount(value: Callable[[Any], float | None] | float | None, cell: Any) -> float | None:
    amount = value(cell) if callable(value) else value
    if amount is not None and not 0 <= amount < math.inf:
        raise ValueError(f"flops and items must be finite and not negative, not {amount!r}")
    return float(amount) if amount else None


class Repeat:
    def __init__(self, job: Job, problem: Problem | None, facts: dict[str, Any]) -> None:
        """`facts` collects what is worth storing even if the repeat fails."""
        self.job, self.facts, self.cell = job, facts, job.cell
        cell, self.started_s = job.cell, monotonic()
        self.references = enter_folder(job)
        if job.reference_dir and not self.references.find():
            self._compute_reference_apart()

        framework = framework_named(cell.base)
        self.variant = framework.variants[cell.variant]
        self.adapter = self.variant.adapter(cell)
        facts["framework_version"] = framework.installed_version()
        facts["device_name"] = self.adapter.verify_device(job.gpu_uuid)
        self.problem = problem or job.load_problem()
        self.judge = Judge(self.problem, cell, self.adapter, self.references)
        self.phases = PhaseLog()
        self.wrapped = False
        self.inputs: tuple[Any, ...] = ()

    def _compute_reference_apart(self) -> None:
        """In another process, to leave this one's heap and thread pools like every other repeat's."""
        sys.stdout.flush()
        if (pid := os.fork()) == 0:
            try:
                self.references.compute(self.job.load_problem())
            finally:
                os._exit(0)  # A failure happens again in `References.get`, where it is reported.
        os.waitpid(pid, 0)

    def _build(self) -> Step:
        cell, problem = self.cell, self.problem
        combination = (problem, cell.framework, cell.base, cell.variant, cell.precision)
        target = f"{cell.framework}:{cell.variant}"
        if reason := why_unsupported(*combination) or why_not_on(
            cell.device, devices_for(*combination), target, cell.precision
        ):
            raise Skip(reason)
        implementation = problem.implementation(cell.framework, cell.base, cell.variant)
        assert implementation is not None

        self.inputs = self.judge.draw()
        self.given = dataclasses.replace(
            NotingCell(**vars(cell)), dtype=self.adapter.dtype, inputs=self.inputs
        )
        with recording(self.adapter.synchronize) as calls:
            built = implementation.build(self.given)
        self.phases.add(calls, "build")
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

    def _check(self, watch: Stopwatch, when: str = "{}", moved_on: bool = False) -> Verdict:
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
        if self.problem.metrics and "metrics" not in self.facts:
            self.facts["metrics"] = dict(self.problem.metrics(self.cell, result))
        return verdict

    def measure(self, ask: AskHost | None, step: Step | None = None) -> dict[str, Any]:
        """A suite's benchmark brings its own `step`."""
        job, adapter = self.job, self.adapter
        step = step or self._build()
        watch = self.watch = Stopwatch(step.call, self.inputs, adapter, step.set_up())
        guards = Guards(job, self.judge, watch, step, self.started_s)
        # A wrapped step is compiled or captured as a whole, so it must not see phases being recorded.
        with ExitStack() as stack:
            entered = [] if self.wrapped else stack.enter_context(recording(lambda: None))
            first_call_s = watch.first_call()
        guards.after_first_call(first_call_s)
        first = self._check(watch)

        guards.before_warm_up()
        setup_peak_bytes = usage.peak_memory_bytes() if ask else None
        peak_is_fresh = usage.reset_peak_memory()
        adapter.reset_peak_device_memory()
        warmup = warm_up(watch, job.measure)
        if guards.after_warm_up():
            usage.reset_peak_memory(trim=False)
        if ask:
            readings, sampling = self._sample_in_turns(watch, warmup, ask, setup_peak_bytes)
        else:
            readings, sampling = self._sample_alone(watch, warmup, job.measure)
        memory = self._peak_memory(step, watch, peak_is_fresh, guards.kept_bytes)
        guarded = guards.after_sampling()
        last = self._check(watch, _STATE_LEAKS, moved_on=step.stateful)
        adapter.verify_arithmetic()

        if watch.self_timed:
            sampling["windows"] = self._take_reports(watch, len(warmup))
        elif job.phase_pass and (step.phased or entered):
            self._time_phases(step, watch, readings)
        if not all(sampling["windows"]):
            sampling["windows"] = []
            if job.min_window_s:
                guards.notes["energy_j"] = "the sensor cannot leave out the set-up between the step's calls"
        inspected = {}
        if job.first_repeat and not job.benchmark:
            guards.refuse_unfinished_work(readings)
            inspected = self._inspect(step, watch, guards.notes)
            guards.refuse_remembered_answer(readings, self.given)
            if job.problem_file and self.references.computed_by:
                guards.notes["reference"] = f"computed in the environment {self.references.computed_by}"
        errors = [verdict.error for verdict in (first, last) if verdict.error is not None]
        return {
            "check": "passed" if first.passed and last.passed else "unchecked",
            "check_error": max(errors, default=None),
            "reason": last.reason,
            "first_call_s": first_call_s,
            "warmup": vars(warmup),
            "samples": vars(readings),
            **sampling,
            "items": _amount(self.problem.items, self.cell),
            "item_unit": self.problem.item_unit,
            "flop_estimated": _amount(self.problem.flops, self.cell),
            **memory,
            **inspected,
            **guarded,
            "lost_layout": self.judge.lost_layout,
            "notes": guards.notes,
            "phases": vars(self.phases),
        }

    def _sample_alone(
        self, watch: Stopwatch, warmup: Readings, measure: Measure
    ) -> tuple[Readings, dict[str, Any]]:
        probe_s, own_s, before = usage.probe_s(), usage.own_cpu_s(), usage.HostLoad.now()
        readings = sample(watch, measure, warmup, self.job.min_window_s)
        after, own_s = usage.HostLoad.now(), usage.own_cpu_s() - own_s
        return readings, {
            "windows": [window_of(watch, readings, after.at_s)],
            "cpu_use": None if watch.self_timed or watch.before else [own_s, after.at_s - before.at_s],
            "probe_s": math.sqrt(probe_s * usage.probe_s()),
            **after.since(before, own_s),
        }

    def _sample_in_turns(
        self, watch: Stopwatch, warmup: Readings, ask: AskHost, setup_peak_bytes: int | None
    ) -> tuple[Readings, dict[str, Any]]:
        job, windows = self.job, []
        if job.min_window_s and not watch.self_timed:
            windows.append(run_for_sensor(watch, job.measure, warmup, job.min_window_s))
        ready = {
            "self_timed": watch.self_timed,
            "step_s": statistics.median(warmup.time_s[-9:]) if warmup else None,
            "peak_bytes": max(setup_peak_bytes or 0, usage.peak_memory_bytes() or 0),
        }
        probe_s, own_s = usage.probe_s(), usage.own_cpu_s()
        awake_s = -monotonic()

        def ask_and_count(report: dict[str, Any]) -> dict[str, Any]:
            nonlocal awake_s
            awake_s += monotonic()
            request = ask(report)
            awake_s -= monotonic()
            return request

        readings, request = take_turns(watch, warmup, ready, ask_and_count)
        if "alone_s" in request:  # The group cannot take turns after all.
            return self._sample_alone(
                watch, warmup, dataclasses.replace(job.measure, min_time_s=request["alone_s"])
            )
        own_s = usage.own_cpu_s() - own_s
        # Only the host can tell the rivals' use of the processor from that of other processes.
        return readings, {
            "windows": windows,
            "probe_s": math.sqrt(probe_s * usage.probe_s()),
            "own_cpu_s": own_s,
            "cpu_use": None if watch.before else [own_s, awake_s + monotonic()],
        }

    def _peak_memory(
        self, step: Step, watch: Stopwatch, fresh: bool, kept_bytes: int
    ) -> dict[str, int | None]:
        if watch.self_timed:
            return {
                name: max((getattr(report, name) or 0 for report in watch.reports), default=0) or None
                for name in ("peak_host_bytes", "peak_device_bytes")
            }
        peak_bytes = (step.peak_host_bytes or usage.peak_memory_bytes)() if fresh else None
        return {
            "peak_host_bytes": peak_bytes if step.peak_host_bytes else peak_bytes and peak_bytes - kept_bytes,
            "peak_device_bytes": self.adapter.peak_device_bytes(),
        }

    def _take_reports(self, watch: Stopwatch, warmup_steps: int) -> list[list[float]]:
        """Note a self-timed step's phases and metrics, and return the windows in which it ran."""
        add_reports(self.phases, watch.reports, warmup_steps)
        reports = watch.reports[warmup_steps:]
        for name in reports[0].metrics:
            self.facts.setdefault("metrics", {})[name] = statistics.median(r.metrics[name] for r in reports)
        return [[r.start_s, r.start_s + r.time_s, 1] for r in reports if r.start_s is not None]

    def _time_phases(self, step: Step, watch: Stopwatch, readings: Readings) -> None:
        if step.phased:
            headline, watch = watch, Stopwatch(step.phased, watch.inputs, self.adapter, watch.before)
            watch.restore, headline.output = headline.restore, None
        time_phases(self.phases, watch, self.job.measure, readings, cold=step.phased is not None)
        if step.phased:
            self._check(watch, "in its phased form: {}", moved_on=step.stateful)

    def _inspect(self, step: Step, watch: Stopwatch, notes: dict[str, str]) -> dict[str, Any]:
        """Count FLOP and profile. Neither is worth losing a good measurement for."""
        found: dict[str, Any] = {}
        try:
            if self.adapter.counts_flop:
                watch.prepare()
                found["flop_measured"] = (
                    self.adapter.count_flop(step.countable or step.call, watch.inputs) or None
                )
        except Exception as error:
            notes["flop_measured"] = str(error) if isinstance(error, Uncounted) else describe_error(error)
            print(f"flop_measured is null: {notes['flop_measured']}", file=sys.stderr)
        if not self.cell.profile:
            return found
        try:
            watch.prepare()
            if step.profiled:
                report = step.profiled(*watch.inputs)
                self.phases.add(report.phases, "profile")
                self.phases.step_s["profile"] = report.time_s
            elif trace := self.adapter.trace(step.call, watch.inputs, Path(self.cell.work_dir)):
                found["trace"] = trace.name
        except Exception:
            print(f"The profile pass failed:\n{traceback.format_exc()}", file=sys.stderr)
        return found
