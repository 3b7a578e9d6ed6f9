"""Work that is left for later: to whoever reads the result, or to a thread or process that is still going."""

import os
import sys
import sysconfig
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from inspect import isawaitable
from time import monotonic
from types import CodeType, FrameType

import numpy as np

from sweepstone.harness.api.trees import digests, leaves, map_leaves
from sweepstone.harness.api.values import UserValue
from sweepstone.harness.frameworks.base import Adapter, Unverified
from sweepstone.harness.process import usage
from sweepstone.harness.process.processes import children, is_running
from sweepstone.harness.protocol.outcome import Readings
from sweepstone.harness.timing.sampling import Stopwatch

_PLAIN = (int, float, complex, str, bytes, type(None), np.generic)
# A busy host only adds time, so a delay counts if it shows in every one of this many tries.
TRIES = 3
_NOTICEABLE_S = 200e-6
# Turning a finished result into an array copies it, which is no slower than this.
_COPY_BYTES_PER_S = 1e9
# A result's own methods may do more than copy, and are slowed by being watched.
_METHODS_FACTOR, _METHODS_S = 10, 1e-3
_HELPER_PATIENCE_S, _SETTLE_S, _POLL_S = 1.0, 0.02, 200e-6


def refuse_promises(result: UserValue) -> None:
    for leaf in leaves(result):
        if isinstance(leaf, _PLAIN):
            continue
        if isinstance(leaf, Iterator) or isawaitable(leaf):
            raise TypeError("the step returned a generator or a coroutine, so its work was never done")
        if _is_pending(leaf):
            raise Unverified(
                f"the step returned a {type(leaf).__name__} whose work is not done. "
                "Wait for it or compute it in the step, and return its value"
            )


def _is_pending(leaf: UserValue) -> bool:
    kind = type(leaf)
    if hasattr(kind, "add_done_callback") and hasattr(kind, "done"):
        return not leaf.done()
    if hasattr(kind, "ready") and hasattr(kind, "successful"):
        return not leaf.ready()
    return hasattr(kind, "__dask_graph__") or kind.__name__ == "LazyFrame"


def refuse_lazy_result(watch: Stopwatch, step_s: float, check: Callable[[UserValue], object] | None) -> None:
    """`check` is the problem's own way of reading a result."""
    adapter = watch.adapter
    if not (foreign := list(_foreign_parts(watch.result, adapter))):
        return
    readers: list[Callable[[UserValue], float]] = [partial(_conversion_s, step_s=step_s)]
    if check and (code := _own_code(foreign)):
        readers.append(partial(_methods_s, check=check, code=code, step_s=step_s))
    for reader in readers:
        times_s: list[float] = []
        while len(times_s) < TRIES and all(times_s):
            watch.read(Readings())
            times_s.append(reader(watch.result))
        if all(times_s):
            raise Unverified(
                f"the result is lazy: reading the {type(foreign[0]).__name__} takes {min(times_s):.2g} s, "
                f"and the step {step_s:.2g} s. Finish the work in the step, and return arrays"
            )


def _foreign_parts(tree: UserValue, adapter: Adapter) -> Iterator[object]:
    """The parts that run code of their own when they are read."""
    if type(tree) in (dict, list) or isinstance(tree, tuple):
        for item in tree.values() if isinstance(tree, dict) else tree:
            yield from _foreign_parts(item, adapter)
    elif not isinstance(tree, _PLAIN) and not adapter.describe(tree):
        yield tree


def _conversion_s(result: UserValue, step_s: float) -> float:
    """The time to turn a result into arrays, or 0 if that is no more than copying."""

    def convert(leaf: object) -> object:
        if hasattr(type(leaf), "__array__"):
            with suppress(Exception):
                return np.asarray(leaf)
        return leaf

    with usage.unhindered_clock() as unhindered_s:
        start_s = unhindered_s()
        converted = map_leaves(convert, result)
        time_s = unhindered_s() - start_s
    parts = leaves(converted)
    if any(isinstance(part, np.ndarray) and part.dtype.hasobject for part in parts):
        return 0.0  # Boxing a table's mixed columns is slow, and no work of the step's.
    copy_s = sum(getattr(part, "nbytes", 0) / _COPY_BYTES_PER_S + 5e-6 for part in parts)
    return time_s if time_s > step_s + copy_s + _NOTICEABLE_S else 0.0


def _own_code(parts: list[UserValue]) -> set[CodeType]:
    """The functions, methods and properties of these objects that the user wrote."""
    members = []
    for part in parts:
        members += [part, *(member for kind in type(part).__mro__ for member in vars(kind).values())]
    functions = [
        m.func if isinstance(m, partial | cached_property) else m.fget if isinstance(m, property) else m
        for m in members
    ]
    library = sysconfig.get_path("stdlib")
    return {
        code
        for function in functions
        if isinstance(code := getattr(function, "__code__", None), CodeType)
        and not code.co_filename.startswith((library, "<"))
        and "site-packages" not in code.co_filename
    }


def _methods_s(
    result: UserValue, check: Callable[[UserValue], object], code: set[CodeType], step_s: float
) -> float:
    """The time that the check spends in the result's own code, or 0 if that is little."""
    outermost, starts_s, total_s = None, (0.0, 0.0), 0.0

    def note(frame: FrameType, event: str, argument: object) -> None:
        nonlocal outermost, starts_s, total_s
        if outermost is None and event == "call" and frame.f_code in code:
            outermost, starts_s = frame, (unhindered_s(), monotonic())
        elif frame is outermost and event == "return":
            # One clock counts a wait for a core, and the other is slow to read.
            outermost, total_s = None, total_s + min(monotonic() - starts_s[1], unhindered_s() - starts_s[0])

    with usage.unhindered_clock() as unhindered_s:
        sys.setprofile(note)
        try:
            check(result)
        finally:
            sys.setprofile(None)
    return total_s if total_s > _METHODS_FACTOR * step_s + _METHODS_S else 0.0


def helpers() -> set[object]:
    """The Python threads and the processes that could be working beside this thread."""
    return {*threading.enumerate(), *filter(is_running, children(os.getpid()))} - {threading.current_thread()}


def refuse_background_work(watch: Stopwatch, step_s: float) -> None:
    advice = "Wait for it in the step"
    for _ in range(TRIES):
        before = helpers()
        watch.read(Readings())
        returned_s, started = usage.unhindered_s(), helpers() - before
        end_s = monotonic() + _HELPER_PATIENCE_S
        while started & helpers() and monotonic() < end_s:
            time.sleep(_POLL_S)
        late_s = usage.unhindered_s() - returned_s
        # One that stays is idle, like a pool's worker or a watchdog.
        if not started or started & helpers() or late_s < step_s / 4 + 10 * _POLL_S:
            break
    else:
        raise Unverified(
            f"a thread or process that the step starts goes on for {late_s:.2g} s after it. {advice}"
        )

    watch.read(Readings())
    returned = digests(watch.result, watch.adapter.to_numpy)
    time.sleep(_SETTLE_S)
    if digests(watch.result, watch.adapter.to_numpy) != returned:
        raise Unverified(f"the result changes after the step has returned, so its work goes on. {advice}")
