"""One repeat of a cell under the profilers. The timed repeats have checked its result already."""

import gc
import importlib
import sys
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from itertools import islice, repeat
from time import monotonic
from typing import NamedTuple

from sweepstone.harness.api.problem import Problem, Skip
from sweepstone.harness.api.step import Step, Timed
from sweepstone.harness.checking.guards.sequence import Guards
from sweepstone.harness.profiling.allocations import AllocationProfiler
from sweepstone.harness.profiling.functions import FunctionProfiler
from sweepstone.harness.profiling.operators import TRACERS, Tracer, own_times
from sweepstone.harness.profiling.places import Places, Stack, spent_of
from sweepstone.harness.protocol.job import Job
from sweepstone.harness.protocol.outcome import Outcome, Profiled
from sweepstone.harness.protocol.profile import Place, Spent, Stage, View
from sweepstone.harness.protocol.turn_messages import AskHost, Ready, Turn
from sweepstone.harness.repeat.built import BuiltStep, Facts
from sweepstone.harness.timing.sampling import Stopwatch

_WARM_UP_S, _LEAKING_S = 0.02, 0.2


class _Calls(NamedTuple):
    calls: int
    time_s: float
    windows: int


def _call(watch: Stopwatch, count: int) -> None:
    """The profilers know the step's frames by this one above them."""
    step, inputs, wait = watch.step, watch.inputs, watch.wait
    for _ in repeat(None, count):
        watch.output = None
        watch.output = step(*inputs)
        if wait:
            wait(watch.result)


def _call_for(watch: Stopwatch, time_s: float, tracer: Tracer | None = None) -> _Calls:
    """At least once."""
    calls, spent_s, windows, end_s = 0, 0.0, 0, monotonic() + time_s
    while not calls or monotonic() + spent_s / calls / 2 < end_s:
        count = 1
        if watch.prepares:
            watch.prepare()
        elif calls:
            count = max(1, min(10 * calls, int((end_s - monotonic()) * calls / spent_s)))
        window: AbstractContextManager[object] = tracer.window() if tracer else nullcontext()
        with window:
            start_s = monotonic()
            _call(watch, count)
            spent_s += monotonic() - start_s
        calls, windows = calls + count, windows + 1
    return _Calls(calls, spent_s, windows)


def _import_from(folder: str, module: str) -> None:
    """The folder then goes to the end of the path, so the step imports what it does when it is timed."""
    sys.path.insert(0, folder)
    importlib.import_module(module)
    sys.path.append(sys.path.pop(0))


def run_profiled(
    job: Job, problem: Problem | None, facts: Facts, use: Callable[["ProfiledStep"], Outcome]
) -> Outcome:
    """`use` calls `measure`, by itself or through a suite's tool."""
    assert job.profile is not None
    _import_from(job.profile.profilers, "memray" if job.profile.memory else "pyinstrument")
    memory = AllocationProfiler(Places(job.folder), _call.__code__, job.cell.work_dir)
    with ExitStack() as building:
        if job.profile.memory:  # From before the user's code is imported, until the end of the first call.
            tracker = memory.tracker(Stage.BUILD)
            building.callback(memory.read, Stage.BUILD)
            building.push(tracker).__enter__()
            building.callback(gc.collect)
        return use(ProfiledStep(job, problem, facts, memory, building))


class ProfiledStep(BuiltStep):
    def __init__(
        self, job: Job, problem: Problem | None, facts: Facts, memory: AllocationProfiler, building: ExitStack
    ) -> None:
        assert job.profile is not None
        self.request, self.places, self._memory, self._building = (
            job.profile,
            Places(job.folder),
            memory,
            building,
        )
        super().__init__(job, problem, facts)

    def measure(self, ask: AskHost | None, step: Step | None = None) -> Profiled:
        """A suite's benchmark brings its own `step`."""
        with self._building:
            step = step or self.build()
            watch = self.watch = Stopwatch(step.call, self.inputs, self.adapter, step.set_up())
            if step.profiled and not self.request.memory:
                watch.step = step.profiled
            guards = Guards(self.job, self.judge, watch, step, self.started_s)
            #: For a suite that asks for its timings.
            self.times_s = [_call_for(watch, 0.0).time_s]
            guards.after_first_call()
            watch.wait = None if watch.self_timed else self.adapter.waiter(watch.output)
            self_timed, watch.output = watch.self_timed, None
        if not ask:
            return self._allocations(watch)
        if self.job.measure.cache == "cold":
            watch.ahead.append(self.adapter.evictor()[0])
        return Profiled(spent=self._reported(watch, ask) if self_timed else self._sampled(watch, ask))

    def _allocations(self, watch: Stopwatch) -> Profiled:
        watch.prepare()
        with self._memory.tracker(Stage.STEP):
            _call(watch, 1)
        self._memory.read(Stage.STEP)
        if self.request.leaks:
            with self._memory.tracker(Stage.LEAK):
                self._memory.leaking_calls = _call_for(watch, _LEAKING_S).calls
                watch.output = None
                gc.collect()
            self._memory.read(Stage.LEAK)
            _call_for(watch, 0.0)  # A suite checks the last result.
        return Profiled(allocations=self._memory.allocations())

    def _sampled(self, watch: Stopwatch, ask: AskHost) -> list[Spent]:
        gc.collect()
        start = TRACERS.get(self.adapter.library)
        tracer, functions = start and start(self.adapter), FunctionProfiler(self.places, _call.__code__)

        def take_turn(time_s: float) -> _Calls:
            with functions.turn():
                return _call_for(watch, time_s, tracer)

        turns = [take_turn(_WARM_UP_S)]
        ready = Ready(False, turns[0].time_s / turns[0].calls, 0)
        while isinstance(request := ask(ready), Turn):
            turns.append(take_turn(request.time_s))
        views = {View.FUNCTIONS: functions.times()}
        if tracer:
            windows = iter(own_times(*tracer.finish()))
            views[View.OPERATORS] = [_sum([*islice(windows, turn.windows)]) for turn in turns]
        return [
            spent_of(
                view, [(own.calls, own.time_s, each) for own, each in zip(turns, times, strict=True)][1:]
            )
            for view, times in views.items()
            if any(times)
        ]

    def _reported(self, watch: Stopwatch, ask: AskHost) -> list[Spent]:
        """A step that times itself runs elsewhere, and only it can say where its time went."""
        turns = []
        while isinstance(ask(Ready(True, None, 0)), Turn):
            _call_for(watch, 0.0)
            report: Timed = watch.output
            if not report.phases:
                raise Skip("the step times itself and reports no phases. Give it `Step(profiled=...)`")
            outermost = [own for own in report.phases if not own.parent]
            turns.append((1, report.time_s, _sum([{(Place(own.name),): own.time_s} for own in outermost])))
        return [spent_of(View.OPERATORS, turns)]


def _sum(parts: list[dict[Stack, float]]) -> dict[Stack, float]:
    total = Counter[Stack]()
    for part in parts:
        total.update(part)
    return dict(total)
