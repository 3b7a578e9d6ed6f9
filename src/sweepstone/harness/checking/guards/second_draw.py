"""Noticing a step that remembers its answer, by giving it another draw of inputs.

The new values are written into the old arrays, so that a step which closed over them sees them too, and
nothing is compiled again. Work that depends on the data takes as long the second time that it sees a draw.
Only a step that remembers is slow the first time and quick from then on.
"""

from collections.abc import Callable
from dataclasses import dataclass

from sweepstone.harness.api.arrays import Allocate
from sweepstone.harness.api.cell import Cell
from sweepstone.harness.api.problem import Verdict
from sweepstone.harness.api.trees import digests, leaves, map_leaves
from sweepstone.harness.api.values import UserValue
from sweepstone.harness.checking.guards.mutation import Snapshot
from sweepstone.harness.checking.guards.waits import with_and_without_waits
from sweepstone.harness.frameworks.base import Unverified
from sweepstone.harness.protocol.outcome import Readings
from sweepstone.harness.timing.sampling import Stopwatch

# A branch predictor that has learnt the data, and warm caches, stay within this.
SLOWER_FACTOR, SLOWER_S = 2.0, 200e-6
# A busy host only adds time, so every one of this many draws must be slow.
DRAWS = 5
# Another draw may pass a tolerance by a little. A stale result misses it by far.
GROSS_FACTOR = 10
# Where all draws are alike, a first call this much slower than the rest shows where the work was done.
_FIRST_FACTOR, _FIRST_S, _LOOKUP_S = 100, 1e-3, 5e-6

_ADVICE = "Compute it on every call, or clear the cache in Step(before=...)"
_COMPUTED_ONCE = (
    f"the step remembers its answer, which `build`, the compiler or the first call computed. {_ADVICE}"
)


def _noted(name: str) -> UserValue:
    def get(cell: Cell) -> object:
        vars(cell)["knows_draw"] = True
        return vars(cell)[name]

    return property(get, lambda cell, value: vars(cell).update({name: value}))


class NotingCell(Cell):
    """Notes whether `build` or the step looked at anything from which it could know the first draw."""

    inputs, seed, work_dir = _noted("inputs"), _noted("seed"), _noted("work_dir")
    knows_draw = False


@dataclass(frozen=True)
class Draw:
    inputs: tuple[UserValue, ...]
    #: False if its values are those of the first draw, as far as can be told.
    is_new: bool
    #: Holds a result against this draw's reference. None if the problem has none.
    judge: Callable[[UserValue], Verdict] | None


@dataclass
class SecondDraw:
    """It leaves the inputs changed, so it comes last in a repeat."""

    watch: Stopwatch
    #: The draw with this number, in new objects. The step has been measured on number 0.
    draw: Callable[[int], Draw]
    allocate: Allocate
    step_s: float
    first_call_s: float
    tolerance: float
    #: The step may hold copies of the first draw, so its result need not be that of another.
    knows_draw: bool

    def examine(self) -> str | None:
        """Raise if the step remembers. Otherwise say why it could not be examined, if it could not."""
        watch = self.watch
        if not leaves(watch.inputs):
            self._refuse_single_answer(None)
            return None
        old, second = self._digests(), self.draw(1)
        if watch.restore:
            watch.inputs = watch.restore()
        alike = self._form(second.inputs) == self._form(watch.inputs)
        if not alike and self.knows_draw:
            return "it has other shapes, and the step may hold parts of the first"
        if not second.is_new:
            if alike and not self.knows_draw:
                self._refuse_single_answer(second)
                self._refuse_if_quicker_again(self._call_on(self.draw(2), False), in_place=False)
            return None

        first_s, new = self._call_on(second, alike), self._digests()
        if alike and new == old and None not in new:
            self._examine_unmoved(second, old)
            return None
        if not self.knows_draw and (failure := self._gross_failure(second)):
            raise Unverified(
                f"right for the first draw of inputs, but not for a second: {failure}. The step keeps "
                "something of the first. Use its arguments on every call, or `cell.inputs` in `build`"
            )
        if alike and self._hands_back(second, [a != b for a, b in zip(new, old, strict=False)]):
            raise Unverified(f"the step remembers its answer: it returns the same arrays again. {_ADVICE}")
        self._refuse_if_quicker_again(first_s, in_place=alike)
        return None

    def _examine_unmoved(self, second: Draw, old: list[object]) -> None:
        """New values gave the old result. It may be right for them, or the step may have its own copies."""
        watch, failure = self.watch, self._gross_failure(second)
        stale = f"the step remembers its answer: a second draw of inputs gave the first's result. {_ADVICE}"
        if failure and not self.knows_draw:
            raise Unverified(stale)
        if (failure or (not second.judge and self._first_call_did_the_work())) and (
            self._hands_back(second) or watch.adapter.is_constant(watch.step, watch.inputs)
        ):
            raise Unverified(_COMPUTED_ONCE)
        first_s = self._call_on(self.draw(1), in_place=False)
        # A `before` may have put the first draw back into the arrays that it closed over.
        if failure and self._digests() != old and not watch.before:
            raise Unverified(stale)
        self._refuse_if_quicker_again(first_s, in_place=False)

    def _refuse_single_answer(self, same: Draw | None) -> None:
        """For a problem whose inputs never vary."""
        watch = self.watch
        if not self._first_call_did_the_work():
            return
        if any(map(watch.adapter.describe, leaves(watch.result))):
            if self._hands_back(same):
                raise Unverified(_COMPUTED_ONCE)
        elif self.step_s < _LOOKUP_S and _is_built_anew(earlier := watch.result):
            watch.read(Readings())
            if watch.result is earlier:
                raise Unverified(_COMPUTED_ONCE)

    def _first_call_did_the_work(self) -> bool:
        return self.first_call_s > _FIRST_FACTOR * self.step_s + _FIRST_S

    def _hands_back(self, draw: Draw | None, chosen: list[bool] | None = None) -> bool:
        """Whether a call returns the last call's arrays without writing them. By default, all of them.

        Filling the same buffer on each call is good practice. Spoiling the buffer tells the two apart.
        """
        watch, adapter = self.watch, self.watch.adapter
        earlier, values = leaves(watch.result), self._digests()
        given = set(map(id, leaves(watch.inputs)))
        watch.read(Readings())
        later = leaves(watch.result)
        if self._digests() != values:
            return False
        given |= set(map(id, leaves(watch.inputs)))
        arrays = [
            (index, array)
            for index, (array, wanted) in enumerate(zip(later, chosen or [True] * len(later), strict=False))
            if wanted and (info := adapter.describe(array)) and info.size
        ]
        same = [
            (index, array) for index, array in arrays if array is earlier[index] and id(array) not in given
        ]
        if not same or (chosen is None and len(same) < len(arrays)):
            return False
        for _, array in same:
            adapter.spoil(array)
        spoilt = self._digests()
        if draw and not watch.restore:  # The result may be a view of an input.
            self._load(draw, in_place=True)
        watch.read(Readings())
        now, after = leaves(watch.result), self._digests()
        kept = [now[index] is array and after[index] == spoilt[index] for index, array in same]
        return all(kept) if chosen is None else any(kept)

    def _refuse_if_quicker_again(self, first_s: float, in_place: bool) -> None:
        if not _is_slower(first_s, self.step_s):
            return
        watch, firsts_s, agains_s = self.watch, [], []
        for number in range(3, 3 + DRAWS):
            draw, compiled = self.draw(number), watch.adapter.compilations()
            fits = in_place and self._form(draw.inputs) == self._form(watch.inputs)
            if self.knows_draw and in_place and not fits:
                return
            watch.read(Readings())  # Drawing has emptied the caches.
            firsts_s.append(self._call_on(draw, fits))
            for _ in range(2):
                # Loading again leaves the caches as the first loading did. Restoring does so too.
                agains_s.append(self._call_on(draw, True) if fits and not watch.restore else self._call())
            # Shapes that depend on the data are compiled anew, which is no work of the step's.
            if watch.adapter.compilations() != compiled or not _is_slower(firsts_s[-1], min(agains_s[-2:])):
                return
        raise Unverified(
            f"the step remembers its answer: it takes {min(firsts_s):.2g} s on inputs that are new to it, "
            f"and {min(agains_s):.2g} s when it sees them again. {_ADVICE}"
        )

    def _gross_failure(self, draw: Draw) -> str | None:
        if not draw.judge or (verdict := draw.judge(self.watch.result)).passed is not False:
            return None
        if verdict.error is not None and verdict.error < min(GROSS_FACTOR * self.tolerance, 0.3):
            return None
        return verdict.reason or "the check failed"

    def _call_on(self, draw: Draw, in_place: bool) -> float:
        self._load(draw, in_place)
        return self._call()

    def _load(self, draw: Draw, in_place: bool) -> None:
        watch = self.watch
        if in_place and watch.restore:
            watch.inputs = watch.restore()
        watch.inputs = self._fill(watch.inputs, draw.inputs) if in_place else draw.inputs
        if watch.restore:  # Other values may make it change other parts.
            snapshot = Snapshot(watch.inputs, watch.adapter, self.allocate)
            snapshot.assume_changed()
            watch.restore = snapshot.restore
        watch.adapter.synchronize()

    def _fill(self, old: UserValue, new: UserValue) -> UserValue:
        if isinstance(old, dict | list):
            for key in old if isinstance(old, dict) else range(len(old)):
                old[key] = self._fill(old[key], new[key])
            return old
        if isinstance(old, tuple):
            items = list(map(self._fill, old, new))
            return type(old)(*items) if hasattr(old, "_fields") else tuple(items)
        return self.watch.adapter.overwrite(old, new)

    def _call(self) -> float:
        """A call's time, less what it waited for a core."""

        def read_s() -> float:
            self.watch.read(readings := Readings())
            return readings.time_s[0]

        return with_and_without_waits(self.watch, read_s)[1]

    def _digests(self) -> list[object]:
        return digests(self.watch.result, self.watch.adapter.to_numpy)

    def _form(self, inputs: tuple[UserValue, ...]) -> object:
        describe = self.watch.adapter.describe
        return map_leaves(lambda x: (tuple(x.shape), str(x.dtype)) if describe(x) else type(x), inputs)


def _is_slower(time_s: float, than_s: float) -> bool:
    return time_s > SLOWER_FACTOR * than_s + SLOWER_S


def _is_built_anew(value: object) -> bool:
    """Whether computing this value twice would give two objects. Python shares small integers."""
    if isinstance(value, int):
        return not -5 <= value <= 256
    return isinstance(value, float) or (isinstance(value, list | tuple | dict) and bool(value))
