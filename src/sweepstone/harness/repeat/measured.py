"""One repeat of one cell, in this process: build the step, check it, time it, check it again."""

import math
import statistics
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from time import monotonic

from sweepstone.harness.api.cell import Cell, Measure
from sweepstone.harness.api.phases import recording
from sweepstone.harness.api.problem import Problem, Skip
from sweepstone.harness.api.step import Step
from sweepstone.harness.api.values import UserValue
from sweepstone.harness.catalog.loading import describe_error
from sweepstone.harness.checking.guards.libraries import foreign_libraries
from sweepstone.harness.checking.guards.sequence import Guards
from sweepstone.harness.frameworks.base import Uncounted
from sweepstone.harness.process import usage
from sweepstone.harness.process.child_memory import children_peak_bytes, has_started_processes
from sweepstone.harness.process.streams import Streams, total_bytes
from sweepstone.harness.protocol.job import Job
from sweepstone.harness.protocol.outcome import CpuUse, Measured, Readings, Window
from sweepstone.harness.protocol.status import Check
from sweepstone.harness.protocol.turn_messages import AskHost, Ready
from sweepstone.harness.repeat.built import BuiltStep, Facts, Peaks
from sweepstone.harness.timing.interruptions import Interruptions
from sweepstone.harness.timing.phase_pass import add_reports, add_step, time_phases
from sweepstone.harness.timing.sampling import (
    Stopwatch,
    mark_window,
    run_for_sensor,
    sample_alone,
    warm_step_s,
    warm_up,
    windows_of,
)
from sweepstone.harness.timing.taking_turns import take_turns
from sweepstone.harness.timing.turn_use import READING_BYTES, TurnUse

_DEVICE_CLOCK_CALLS, _DEVICE_CLOCK_S = 25, 0.25
_STATE_LEAKS = (
    "right on the first call, but not on the last: {}. Reset the step's state in Step(before=...), "
    "or say Step(stateful=True) if it is meant to move on"
)


def _amount(value: Callable[[Cell], float | None] | float | None, cell: Cell) -> float | None:
    amount = value(cell) if callable(value) else value
    if amount is not None and not 0 <= amount < math.inf:
        raise ValueError(f"flops and items must be finite and not negative, not {amount!r}")
    return float(amount) if amount else None


class MeasuredStep(BuiltStep):
    def __init__(
        self, job: Job, problem: Problem | None, facts: Facts, streams: Streams | None = None
    ) -> None:
        super().__init__(job, problem, facts)
        self.streams = streams

    def stopwatch(self, step: Step) -> Stopwatch:
        watch = Stopwatch(step.call, self.inputs, self.adapter, step.set_up())
        #: What is held for emptying the caches, which is no memory of the step's.
        self._evicting_bytes = 0
        if self.job.measure.cache == "cold":
            evict, self._evicting_bytes = self.adapter.evictor()
            watch.ahead.append(evict)
        if self.streams:
            watch.counting = partial(self.streams.all_running, self.job.stream, watch.call_uncounted)
        if self.ranks and watch.prepares:
            self._prepare_ranks(watch)
        return watch

    def _prepare_ranks(self, watch: Stopwatch) -> None:
        watch.ahead.append(partial(self._in_other_ranks, "prepare"))

    def _in_other_ranks(self, order: str) -> list[UserValue]:
        return self.ranks.along_with(order, lambda: None)[1:] if self.ranks else []

    def on_all_ranks(self, step: Step) -> Step:
        if not (ranks := self.ranks):
            return step

        def call(*inputs: UserValue) -> UserValue:
            def own() -> UserValue:
                self.adapter.wait(result := step.call(*inputs))
                return result

            return ranks.along_with("call", own)[0]

        return Step(call, before=step.before, stateful=step.stateful)

    def measure(self, ask: AskHost | None, step: Step | None = None) -> Measured:
        """A suite's benchmark brings its own `step`."""
        job, adapter = self.job, self.adapter
        step = step or self.build()
        step = self.on_all_ranks(step)
        watch = self.watch = self.stopwatch(step)
        guards = Guards(job, self.judge, watch, step, self.started_s)
        # A wrapped step is compiled or captured as a whole, so it must not see phases being recorded.
        with ExitStack() as stack:
            entered = [] if self.wrapped else stack.enter_context(recording(lambda: None))
            self._first_call_s = guards.first_call()
        self._called_at_s = monotonic()
        guards.after_first_call()
        first = self.check(watch)
        self._in_other_ranks("first check")
        if self.ranks and watch.restore and not watch.ahead:
            self._prepare_ranks(watch)
        if watch.self_timed and (self.streams or job.measure.cache == "cold"):
            raise Skip("a step that times itself can have neither streams nor a cold cache")

        guards.before_warm_up()
        setup_peak_bytes = usage.peak_memory_bytes() if ask else None
        peak_is_fresh = usage.reset_peak_memory()
        adapter.reset_peak_device_memory()
        with ExitStack() as stack:
            if not (watch.self_timed or self.streams):  # Streams hold each other up, which is their own cost.
                watch.interruptions = stack.enter_context(closing(Interruptions()))
            has_children = has_started_processes(or_before=not self.wrapped)
            warmup = warm_up(watch, job.measure)
            if guards.after_warm_up():
                usage.reset_peak_memory(trim=False)
            if ask:
                outcome = self._sample_in_turns(watch, warmup, ask, setup_peak_bytes)
            else:
                outcome = self._sample_alone(watch, warmup, job.measure)
        watch.interruptions = None
        kept_bytes = guards.kept_bytes + READING_BYTES * (len(warmup) + len(outcome.samples))
        peaks = self._peak_memory(step, watch, peak_is_fresh, kept_bytes)
        is_own_peak = peaks.host_bytes and not (step.peak_host_bytes or watch.self_timed or self.ranks)
        if is_own_peak and job.first_repeat and has_children():
            peaks = peaks._replace(
                host_bytes=(peaks.host_bytes or 0) + children_peak_bytes(watch.call_uncounted)
            )
        outcome, readings = guards.after_sampling(outcome), outcome.samples
        last = self.check(watch, _STATE_LEAKS, moved_on=step.stateful)
        self._in_other_ranks("last check")
        adapter.verify_arithmetic()

        if watch.self_timed:
            outcome = replace(outcome, windows=self._take_reports(watch, len(warmup)))
        elif job.phase_pass and (step.phased or entered):
            self._time_phases(step, watch, readings)
        device_time_s = self._device_time_s(watch, guards.notes) if job.phase_pass else None
        if job.min_window_s and not outcome.windows and not watch.self_timed:
            guards.notes["energy_j"] = "the sensor cannot leave out the set-up between the step's calls"
        flop_measured = trace = None
        if job.first_repeat and not job.benchmark and job.stream == 0:
            if self.cell.precision == "int8":
                watch.prepare()
                adapter.verify_kernels(step.countable or step.call, watch.inputs)
            if self.cell.device != "cpu" and (libraries := foreign_libraries()):
                guards.notes["libraries"] = libraries
            if self.cell.devices == 1:  # These would give one rank other work than the rest.
                guards.refuse_unfinished_work(readings)
                flop_measured = self._count_flop(step, watch, guards.notes)
                trace = self._profile(step, watch) if self.cell.profile else None
                guards.refuse_remembered_answer(readings, self.given)
            if job.problem_file and self.references.computed_by:
                guards.notes["reference"] = f"computed in the environment {self.references.computed_by}"
        errors = [verdict.error for verdict in (first, last) if verdict.error is not None]
        return replace(
            outcome,
            check=Check.PASSED if first.passed and last.passed else Check.UNCHECKED,
            check_error=max(errors, default=None),
            reason=last.reason,
            items=_amount(self.problem.items, self.cell),
            item_unit=unit(self.cell) if callable(unit := self.problem.item_unit) else unit,
            device_time_s=device_time_s,
            flop_estimated=_amount(self.problem.flops, self.cell),
            flop_measured=flop_measured,
            trace=trace,
            peak_host_bytes=peaks.host_bytes,
            peak_device_bytes=peaks.device_bytes,
            lost_layout=self.judge.lost_layout,
            notes=guards.notes,
            phases=self.phases,
        )

    @contextmanager
    def _window(self) -> Iterator[None]:
        marks = self.job.window_marks if self.job.min_window_s and self.job.stream == 0 else None
        mark_window(marks)
        yield
        mark_window(marks)

    def _device_time_s(self, watch: Stopwatch, notes: dict[str, str]) -> float | None:
        if self.cell.device == "cpu" or watch.self_timed:
            return None
        times_s, end_s = list[float](), monotonic() + _DEVICE_CLOCK_S
        with watch.counting():
            while not times_s or (len(times_s) < _DEVICE_CLOCK_CALLS and monotonic() < end_s):
                watch.prepare()
                if (time_s := self.adapter.device_time_s(lambda: watch.step(*watch.inputs))) is None:
                    notes["device_time_s"] = f"{self.cell.framework} does not read the device's clock"
                    return None
                times_s.append(time_s)
        return statistics.median(times_s)

    def _sample_alone(self, watch: Stopwatch, warmup: Readings, measure: Measure) -> Measured:
        probe_s = usage.probe_s()
        with watch.counting(), self._window():
            own_s, before = usage.own_cpu_s(), usage.HostLoad.now()
            readings = sample_alone(watch, measure, warmup, self.job.min_window_s)
            after, own_s = usage.HostLoad.now(), usage.own_cpu_s() - own_s
        other_cpu_cores, elapsed_s = after.since(before, own_s)
        return Measured(
            first_call_s=self._first_call_s,
            warmup=warmup,
            samples=readings,
            windows=windows_of(watch, readings, after.at_s),
            probe_s=math.sqrt(probe_s * usage.probe_s()),
            cpu_use=None if watch.self_timed or watch.before else CpuUse(own_s, elapsed_s),
            other_cpu_cores=other_cpu_cores,
            load_window_s=elapsed_s,
        )

    def _sample_in_turns(
        self, watch: Stopwatch, warmup: Readings, ask: AskHost, setup_peak_bytes: int | None
    ) -> Measured:
        job, windows = self.job, []
        peak_bytes = max(setup_peak_bytes or 0, usage.peak_memory_bytes() or 0)
        ready = Ready(watch.self_timed, warm_step_s(warmup), peak_bytes, monotonic() - self._called_at_s)
        probe_s, own_s = usage.probe_s(), usage.own_cpu_s()
        turns = TurnUse(watch, warmup, ask)
        readings = take_turns(watch, warmup, ready, turns.ask)
        own_s = usage.own_cpu_s() - own_s
        awake_s, busy_cores = turns.end(readings, own_s)
        if job.min_window_s and not watch.self_timed:
            with watch.counting(), self._window():
                windows = run_for_sensor(watch, job.measure, readings, job.min_window_s)
        # Only the host can tell the rivals' use of the processor from that of other processes.
        return Measured(
            first_call_s=self._first_call_s,
            warmup=warmup,
            samples=readings,
            windows=windows,
            probe_s=math.sqrt(probe_s * usage.probe_s()),
            cpu_use=None if watch.self_timed or watch.before else CpuUse(own_s, awake_s),
            own_cpu_s=own_s,
            busy_cores=None if watch.self_timed else busy_cores,
            leak_bytes=None if watch.self_timed or job.command is not None else turns.leak_bytes,
        )

    def _peak_memory(self, step: Step, watch: Stopwatch, fresh: bool, kept_bytes: int) -> Peaks:
        if watch.self_timed:
            return Peaks(
                int(max((report.peak_host_bytes or 0 for report in watch.reports), default=0)) or None,
                int(max((report.peak_device_bytes or 0 for report in watch.reports), default=0)) or None,
            )
        peak_bytes = (step.peak_host_bytes or usage.peak_memory_bytes)() if fresh else None
        if peak_bytes:
            peak_bytes = int(peak_bytes) if step.peak_host_bytes else peak_bytes - kept_bytes
        every = [Peaks(peak_bytes, self.adapter.peak_device_bytes()), *self._in_other_ranks("memory")]
        host_bytes, device_bytes = map(total_bytes, zip(*every, strict=True))
        evicting_bytes = 0 if step.peak_host_bytes else self._evicting_bytes * len(every)
        if self.cell.device == "cpu":
            return Peaks(host_bytes and host_bytes - evicting_bytes, device_bytes)
        return Peaks(host_bytes, device_bytes and device_bytes - evicting_bytes)

    def _take_reports(self, watch: Stopwatch, warmup_steps: int) -> list[Window]:
        """Note a self-timed step's phases and metrics, and return the windows in which it ran."""
        add_reports(self.phases, watch.reports, warmup_steps)
        reports = watch.reports[warmup_steps:]
        medians = {name: statistics.median(r.metrics[name] for r in reports) for name in reports[0].metrics}
        self.facts.metrics = (self.facts.metrics or {}) | medians
        return [Window(r.start_s, r.start_s + r.time_s, 1) for r in reports if r.start_s is not None]

    def _time_phases(self, step: Step, watch: Stopwatch, readings: Readings) -> None:
        if step.phased:
            headline, watch = watch, Stopwatch(step.phased, watch.inputs, self.adapter, watch.before)
            watch.restore, watch.ahead, headline.output = headline.restore, headline.ahead, None
        with self.watch.counting():
            time_phases(self.phases, watch, self.job.measure, readings, cold=step.phased is not None)
        if step.phased:
            self.check(watch, "in its phased form: {}", moved_on=step.stateful)

    def _count_flop(self, step: Step, watch: Stopwatch, notes: dict[str, str]) -> float | None:
        """Neither this nor the profile is worth losing a good measurement for."""
        try:
            if self.adapter.counts_flop:
                watch.prepare()
                return self.adapter.count_flop(step.countable or step.call, watch.inputs) or None
        except Exception as error:
            notes["flop_measured"] = str(error) if isinstance(error, Uncounted) else describe_error(error)
            print(f"flop_measured is null: {notes['flop_measured']}", file=sys.stderr)
        return None

    def _profile(self, step: Step, watch: Stopwatch) -> str | None:
        """Returns the name of the trace, if it wrote one."""
        try:
            watch.prepare()
            if step.profiled:
                report = step.profiled(*watch.inputs)
                add_step(self.phases, report.phases, "profile")
                self.phases.step_s["profile"] = report.time_s
            elif trace := self.adapter.trace(step.call, watch.inputs, Path(self.cell.work_dir)):
                return trace.name
        except Exception:
            print(f"The profile pass failed:\n{traceback.format_exc()}", file=sys.stderr)
        return None
