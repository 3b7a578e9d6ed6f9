"""A repeat that serves requests as they arrive: build the step, check it, serve, check it again."""

import copy
import dataclasses
import gc
import os
from bisect import bisect_left
from collections.abc import Callable
from time import monotonic

from sweepstone.harness.api.problem import Skip
from sweepstone.harness.api.step import Step
from sweepstone.harness.catalog.loading import describe_error
from sweepstone.harness.checking.guards.sequence import Guards
from sweepstone.harness.checking.judge import Judge
from sweepstone.harness.checking.reference import References
from sweepstone.harness.frameworks.base import Unverified
from sweepstone.harness.protocol.load import Load
from sweepstone.harness.protocol.outcome import Served
from sweepstone.harness.repeat.built import Wrong
from sweepstone.harness.repeat.measured import MeasuredStep
from sweepstone.harness.timing.sampling import Stopwatch
from sweepstone.harness.timing.serving import Queue, serve


class _Size:
    """The step for one batch size, checked and ready."""

    def __init__(self, built: MeasuredStep, step: Step) -> None:
        self.built, self.step = built, step
        self.watch: Stopwatch = built.stopwatch(step)
        guards = Guards(built.job, built.judge, self.watch, step, built.started_s)
        guards.first_call()
        guards.after_first_call()
        built.check(self.watch)

    def call(self) -> None:
        watch = self.watch
        watch.output = None
        watch.output = watch.step(*watch.inputs)
        if watch.wait:
            watch.wait(watch.output)


def served(built: MeasuredStep, load: Load) -> Served:
    job, notes = built.job, dict[str, str]()
    whole = _Size(built, built.on_all_ranks(built.build()))
    if whole.watch.self_timed:
        raise Skip("a step that times itself answers no request")
    if whole.watch.prepares and job.streams > 1:
        raise Skip("streams share one clock, which cannot stand still for the set-up between a step's calls")
    by_size = {job.cell.batch_size: whole}
    # A command's arguments and the other ranks have the one size.
    if not (whole.step.serve or job.command or built.ranks):
        by_size |= _smaller(built, notes)
    sizes = sorted(by_size)

    def fitting(count: int) -> _Size:
        return by_size[sizes[bisect_left(sizes, count)]]

    def call(taken: range) -> None:
        if answer := whole.step.serve:
            built.adapter.wait(answer(range(load.first + taken.start, load.first + taken.stop)))
        else:
            fitting(len(taken)).call()

    set_up = (lambda count: fitting(count).watch.prepare()) if whole.watch.prepares else None
    arrivals_s = load.arrivals_s(job.cell.seed)
    gc.collect()
    gc.freeze()
    for count in [sizes[-1], *sizes[:-1], 1]:
        _warm_up(call, set_up, count, load.warm_up_s if count == sizes[-1] else 0.0)
    queue = built.streams.queue if built.streams else Queue(1)
    began_s, calls = serve(load, arrivals_s, queue, sizes[-1], call, set_up)
    for own in by_size.values():
        own.built.check(own.watch, "after serving requests: {}", moved_on=own.step.stateful)
    return Served(calls=calls, began_s=began_s, is_overloaded=queue.is_overloaded, notes=notes)


def _warm_up(
    call: Callable[[range], None], set_up: Callable[[int], object] | None, count: int, time_s: float
) -> None:
    until_s = monotonic() + time_s
    while True:
        if set_up:
            set_up(count)
        call(range(count))
        if monotonic() >= until_s:
            return


def _smaller(built: MeasuredStep, notes: dict[str, str]) -> dict[int, _Size]:
    """A step has one size. So there is one for each power of two, and a call is padded to the next."""
    found = {}
    for size in (2**power for power in range((built.cell.batch_size - 1).bit_length())):
        own, work_dir = copy.copy(built), built.cell.work_dir and f"{built.cell.work_dir}/batch-{size}"
        own.cell = dataclasses.replace(built.cell, batch_size=size, work_dir=work_dir)
        own.job = dataclasses.replace(built.job, cell=own.cell)
        own.references = References(built.references.folder, own.cell, built.references.is_own)
        own.judge = Judge(built.problem, own.cell, built.adapter, own.references)
        try:
            os.makedirs(work_dir or ".", exist_ok=True)
            if built.problem.validate:
                built.problem.validate(own.cell)
            found[size] = _Size(own, own.build())
        except (Wrong, Unverified, MemoryError):
            raise
        except Exception as error:  # The sweep never asked for this size.
            notes["padded"] = f"no call takes just {size:,}, which gave: {describe_error(error)}"
    return found
