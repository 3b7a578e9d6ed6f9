"""One repeat of one cell, in this process: build the step, check it, time it, check it again."""

import dataclasses
import inspect
import math
import os
import statistics
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from sweepstone.harness import checking, usage
from sweepstone.harness.catalog import describe_error
from sweepstone.harness.cell import Measure
from sweepstone.harness.frameworks import framework_named
from sweepstone.harness.frameworks.base import Unverified
from sweepstone.harness.job import Job
from sweepstone.harness.limits import HostGone, RepeatFailed
from sweepstone.harness.phase_pass import PhaseLog, add_reports, time_phases
from sweepstone.harness.phases import recording
from sweepstone.harness.problem import Problem, Skip, Verdict
from sweepstone.harness.reference import References, fingerprint, make_inputs
from sweepstone.harness.step import Step
from sweepstone.harness.support import devices_for, why_not_on, why_unsupported
from sweepstone.harness.timing import Readings, Stopwatch, run_for_sensor, sample, warm_up
from sweepstone.harness.trees import leaves, map_leaves
from sweepstone.harness.turns import AskHost, take_turns

_OUT_OF_MEMORY = (
    "out of memory",
    "resource_exhausted",
    "can't allocate memory",
    "cannot allocate memory",
    "bad_alloc",
)


class _Wrong(Exception):
    def __init__(self, verdict: Verdict) -> None:
        self.verdict = verdict


def run_repeat(job: Job, problem: Problem | None = None, ask: AskHost | None = None) -> dict[str, Any]:
    """The repeat's outcome, ready for JSON. Only an `ok` one holds times. With `ask`, it takes turns."""
    facts: dict[str, Any] = {}
    try:
        return {"status": "ok", **_Repeat(job, problem, facts).measure(ask), **facts}
    except Skip as skip:
        return {**facts, "status": "skipped", "reason": str(skip) or "skipped by the problem"}
    except Unverified as failure:
        return {**facts, "status": "wrong", "reason": str(failure), "check": "failed"}
    except _Wrong as wrong:
        outcome = {"check": "failed", "check_error": wrong.verdict.error}
        return {**facts, **outcome, "status": "wrong", "reason": wrong.verdict.reason or "the check failed"}
    except RepeatFailed as failure:
        return {**facts, "status": failure.status, "reason": str(failure)}
    except HostGone:
        raise
    except BaseException as error:
        traceback.print_exc()
        reason = describe_error(error, [Path(job.problem_file).parent] if job.problem_file else [])
        if isinstance(error, SystemExit):
            return {**facts, "status": "crashed", "reason": f"the cell exited early. {reason}"}
        return {**facts, "status": "oom" if _is_out_of_memory(error) else "error", "reason": reason}


def _is_out_of_memory(error: BaseException) -> bool:
    text = str(error).lower()
    return (
        isinstance(error, MemoryError)
        or "OutOfMemory" in type(error).__name__
        or any(sign in text for sign in _OUT_OF_MEMORY)
    )


def _amount(value: Callable[[Any], float | None] | float | None, cell: Any) -> float | None:
    amount = value(cell) if callable(value) else value
    if amount is not None and not 0 <= amount < math.inf:
        raise ValueError(f"flops and items must be finite and not negative, not {amount!r}")
    return float(amount) if amount else None


class _Repeat:
    def __init__(self, job: Job, problem: Problem | None, facts: dict[str, Any]) -> None:
        """`facts` collects what is worth storing even if the repeat fails."""
        self.job, self.facts, self.cell = job, facts, job.cell
        cell = job.cell
        if job.folder:
            os.chdir(job.folder)
        self.references = References(Path(job.reference_dir or cell.work_dir), cell)
        if job.reference_dir and not self.references.find():
            self._compute_reference_apart()

        framework = framework_named(cell.base)
        self.variant = framework.variants[cell.variant]
        self.adapter = self.variant.adapter(cell)
        facts["framework_version"] = framework.installed_version()
        facts["device_name"] = self.adapter.verify_device(job.gpu_uuid)
        self.problem = problem or job.load_problem()
        self.phases = PhaseLog()
        self.wrapped = False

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

        inputs = make_inputs(problem, cell)
        self.drawn = fingerprint(inputs)
        self.inputs: tuple[Any, ...] = map_leaves(self.adapter.convert, inputs)
        del inputs
        with recording(self.adapter.synchronize) as calls:
            built = implementation.build(
                dataclasses.replace(cell, dtype=self.adapter.dtype, inputs=self.inputs)
            )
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

    def _check(self, watch: Stopwatch, when: str = "") -> Verdict:
        if any(isinstance(leaf, Iterator) or inspect.isawaitable(leaf) for leaf in leaves(watch.result)):
            raise TypeError("the step returned a generator or a coroutine, so its work was never done")
        self.adapter.verify_result(watch.result)
        result = map_leaves(self.adapter.to_numpy, watch.result)
        expected = self.references.get(self.problem, self.drawn) if self.problem.reference else None
        verdict = checking.check(self.problem, self.cell, result, expected)
        if verdict.passed is not None and not verdict.passed:
            raise _Wrong(dataclasses.replace(verdict, reason=f"{when}{verdict.reason or 'the check failed'}"))
        if self.problem.metrics and "metrics" not in self.facts:
            self.facts["metrics"] = dict(self.problem.metrics(self.cell, result))
        return verdict

    def measure(self, ask: AskHost | None) -> dict[str, Any]:
        job, adapter = self.job, self.adapter
        step = self._build()
        watch = Stopwatch(step.call, self.inputs, adapter, step.set_up())
        # A wrapped step is compiled or captured as a whole, so it must not see phases being recorded.
        with ExitStack() as stack:
            entered = [] if self.wrapped else stack.enter_context(recording(lambda: None))
            first_call_s = watch.first_call()
        first = self._check(watch)

        setup_peak_bytes = usage.peak_memory_bytes() if ask else None
        peak_is_fresh = usage.reset_peak_memory()
        adapter.reset_peak_device_memory()
        warmup = warm_up(watch, job.measure)
        if ask:
            readings, sampling = self._sample_in_turns(watch, warmup, ask, setup_peak_bytes)
        else:
            readings, sampling = self._sample_alone(watch, warmup, job.measure)
        memory = self._peak_memory(step, watch, peak_is_fresh)
        last = self._check(watch, "right on the first call, but not on the last: ")
        adapter.verify_arithmetic()

        if watch.self_timed:
            sampling["windows"] = self._take_reports(watch, len(warmup))
        elif job.phase_pass and (step.phased or entered):
            self._time_phases(step, watch, readings)
        watch.output = None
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
            **(self._inspect(step) if job.first_repeat else {}),
            "phases": vars(self.phases),
        }

    def _sample_alone(
        self, watch: Stopwatch, warmup: Readings, measure: Measure
    ) -> tuple[Readings, dict[str, Any]]:
        probe_s, own_s, before = usage.probe_s(), usage.own_cpu_s(), usage.HostLoad.now()
        readings = sample(watch, measure, warmup, self.job.min_window_s)
        after, own_s = usage.HostLoad.now(), usage.own_cpu_s() - own_s
        return readings, {
            "windows": [[readings.start_s[0], after.at_s, sum(readings.calls)]],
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
        readings, request = take_turns(watch, warmup, ready, ask)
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
        }

    def _peak_memory(self, step: Step, watch: Stopwatch, fresh: bool) -> dict[str, int | None]:
        if watch.self_timed:
            return {
                name: max((getattr(report, name) or 0 for report in watch.reports), default=0) or None
                for name in ("peak_host_bytes", "peak_device_bytes")
            }
        return {
            "peak_host_bytes": (step.peak_host_bytes or usage.peak_memory_bytes)() if fresh else None,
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
            watch.output = None
            watch = Stopwatch(step.phased, self.inputs, self.adapter, watch.before)
        time_phases(self.phases, watch, self.job.measure, readings, cold=step.phased is not None)
        if step.phased:
            self._check(watch, "in its phased form: ")

    def _inspect(self, step: Step) -> dict[str, Any]:
        """Count FLOP and profile. Neither is worth losing a good measurement for."""
        found: dict[str, Any] = {}
        try:
            found["flop_measured"] = self.adapter.count_flop(step.countable or step.call, self.inputs) or None
        except Exception as error:
            print(f"flop_measured is null: {describe_error(error)}", file=sys.stderr)
        if not self.cell.profile:
            return found
        try:
            if step.profiled:
                report = step.profiled(*self.inputs)
                self.phases.add(report.phases, "profile")
                self.phases.step_s["profile"] = report.time_s
            elif trace := self.adapter.trace(step.call, self.inputs, Path(self.cell.work_dir)):
                found["trace"] = trace.name
        except Exception:
            print(f"The profile pass failed:\n{traceback.format_exc()}", file=sys.stderr)
        return found
