"""When each guard runs. The costly ones run in a cell's first repeat, which hands on what it learnt."""

import sys
from dataclasses import replace
from time import monotonic

from sweepstone.harness.api import arrays
from sweepstone.harness.api.step import Step
from sweepstone.harness.catalog.loading import describe_error
from sweepstone.harness.checking.guards import unfinished
from sweepstone.harness.checking.guards.mutation import Snapshot, refuse_spent_iterators
from sweepstone.harness.checking.guards.second_draw import Draw, NotingCell, SecondDraw
from sweepstone.harness.checking.guards.threads import changed_threads
from sweepstone.harness.checking.guards.waits import with_and_without_waits
from sweepstone.harness.checking.judge import Judge
from sweepstone.harness.checking.tolerance import tolerance_of
from sweepstone.harness.frameworks.base import Unverified
from sweepstone.harness.process import usage
from sweepstone.harness.protocol.job import Job
from sweepstone.harness.protocol.outcome import Measured, Readings
from sweepstone.harness.timing.sampling import Stopwatch

# The calls that the last guards make of a step that they find nothing in.
_EXTRA_CALLS = 6


class Guards:
    def __init__(self, job: Job, judge: Judge, watch: Stopwatch, step: Step, started_s: float) -> None:
        """Between `build` and the first call. `started_s` is when the repeat began."""
        self.job, self.judge, self.watch, self.step, self.started_s = job, judge, watch, step, started_s
        #: For the row's `notes`.
        self.notes: dict[str, str] = {}
        self._allocate = (
            arrays.in_file(job.cell.work_dir) if job.measure.memory_limit_bytes else arrays.in_memory
        )
        self._snapshot: Snapshot | None = None
        if not step.stateful and (job.first_repeat or job.restore):
            only = None if job.first_repeat else job.restore
            self._snapshot = Snapshot(watch.inputs, watch.adapter, self._allocate, only)
        self._first_call_s = 0.0

    def first_call(self) -> float:
        time_s, self._first_call_s = with_and_without_waits(self.watch, self.watch.first_call)
        return time_s

    def after_first_call(self) -> None:
        if self.job.first_repeat:
            self._has_helpers = self.job.command is None and bool(unfinished.helpers())
            if not self.step.stateful:
                refuse_spent_iterators(self.watch.inputs)
        self._look()

    def before_warm_up(self) -> None:
        self._set_up_s, self._peak_bytes = monotonic() - self.started_s, usage.peak_memory_bytes() or 0

    def after_warm_up(self) -> bool:
        """A step may begin to change its inputs late, as an optimiser does. True if copies were freed."""
        if not self._snapshot or not self.job.first_repeat:
            return False
        size_bytes = self.kept_bytes
        self._look()
        self._snapshot.forget_unchanged()
        return self.kept_bytes < size_bytes

    def _look(self) -> None:
        if self._snapshot and self._snapshot.look():
            self.watch.restore = self._snapshot.restore

    @property
    def kept_bytes(self) -> int:
        """The copies of inputs that are held for restoring, which are not the step's memory."""
        return self._snapshot.size_bytes if self._snapshot else 0

    def after_sampling(self, outcome: Measured) -> Measured:
        """With what the host needs for the row's flags, and for the cell's later repeats."""
        job = self.job
        if job.first_repeat:
            outcome = replace(outcome, changed_threads=changed_threads(job.cell))
            if self._snapshot and (paths := self._snapshot.paths):
                outcome = replace(outcome, restore=sorted(self._snapshot.changed))
                more = f" and {len(paths) - 3} more" if len(paths) > 3 else ""
                self.notes["restored"] = f"{', '.join(paths[:3])}{more}, outside the clock before each call"
        return outcome

    def refuse_unfinished_work(self, readings: Readings) -> None:
        watch, step_s = self.watch, readings.median_s
        if self.job.command is not None or watch.self_timed or not self._has_time(step_s):
            return
        if watch.output is None and self.step.phased:  # It was freed for the phase pass.
            watch.read(Readings())
        unfinished.refuse_lazy_result(watch, step_s, self.judge.verdict if self.judge.problem.check else None)
        if self._has_helpers or unfinished.helpers():
            unfinished.refuse_background_work(watch, step_s)

    def refuse_remembered_answer(self, readings: Readings, cell: NotingCell) -> None:
        """This leaves the inputs changed."""
        job, watch, problem = self.job, self.watch, self.judge.problem
        if job.command is not None or self.step.stateful:
            return
        step_s = readings.median_s
        if reason := self._why_not_now(step_s):
            self.notes["second_draw"] = f"not tried: {reason}"
            return
        tolerance = tolerance_of(problem, job.cell.precision)
        second = SecondDraw(
            watch, self._draw, self._allocate, step_s, self._first_call_s, tolerance, cell.knows_draw
        )
        try:
            reason = second.examine()
        except Unverified:
            raise
        except Exception as error:  # A step is bound to work only on the inputs that it was built for.
            reason = describe_error(error)
            print(f"The second draw of inputs was given up: {reason}", file=sys.stderr)
        if reason:
            self.notes["second_draw"] = f"not tried: {reason}"

    def _has_time(self, step_s: float) -> bool:
        needed_s = self._set_up_s + _EXTRA_CALLS * step_s
        return monotonic() - self.started_s + needed_s < 0.8 * self.job.measure.timeout_s

    def _why_not_now(self, step_s: float) -> str | None:
        """A guard must not take a cell past a limit that its own work stays within."""
        measure = self.job.measure
        if not self._has_time(step_s):
            return "it might have outlasted timeout_s"
        if measure.memory_limit_bytes and self.judge.drawn_bytes:
            peak_bytes = max(self._peak_bytes, usage.peak_memory_bytes() or 0)
            if peak_bytes + 3 * self.judge.drawn_bytes > measure.memory_limit_bytes:
                return "it might have passed memory_limit"
        return None

    def _draw(self, number: int) -> Draw:
        judge = self.judge.for_draw(number)
        inputs = judge.draw()
        # The built-in problems' steps are tested, and some of their references take minutes.
        judged = self.job.problem_file and judge.problem.reference
        return Draw(inputs, judge.drawn != self.judge.drawn, judge.verdict if judged else None)
