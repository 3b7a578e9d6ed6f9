"""How long a cell's repeats warm up.

A step may be slow, and steadily so, for longer than a short round lasts. So a cell's first repeat warms up
at length, and the later ones for as long as the step has been seen to need.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from sweepstone.sweep.model import Settings

FIRST_WARMUP_S = 0.8
LONGEST_WARMUP_S = 5.0
_STRETCH_S = 0.05
_STEADY_WITHIN = 1.05

#: For each stretch of a process's life, the lowest median time per step that any repeat has had in it.
Course = Mapping[int, float]


def with_repeat(course: Course, times_s: Sequence[float], calls: Sequence[int]) -> Course:
    """Add a repeat's warm-up. A busy host only adds time, so one quick start shows that the step has one."""
    times = np.asarray(times_s, float)
    spent = times * calls
    stretches = ((np.cumsum(spent) - spent) / _STRETCH_S).astype(int)
    seen = {int(i): _median(times[stretches == i], spent[stretches == i]) for i in np.unique(stretches)}
    return {**course, **{index: min(time_s, course.get(index, time_s)) for index, time_s in seen.items()}}


def _median(times_s: NDArray[np.float64], spent_s: NDArray[np.float64]) -> float:
    """By time spent. Counted by calls, a few quick ones would outvote a stretch that is mostly slow."""
    return float(np.quantile(times_s, 0.5, weights=spent_s + 1e-12, method="inverted_cdf"))


def warmup_s(settings: Settings, course: Course) -> float:
    """The least warm-up of a cell's next repeat. A sweep that sets its own counts or times gets none."""
    if (settings.warmup, settings.samples, settings.min_time_s) != ("auto", "auto", None):
        return 0.0
    if not course:
        return min(FIRST_WARMUP_S, settings.timeout_s / 4)
    steady_s = _STEADY_WITHIN * sorted(course.values())[len(course) // 10]
    first_steady = min(index for index, time_s in course.items() if time_s <= steady_s)
    needed_s = first_steady and (1.2 * first_steady + 1) * _STRETCH_S
    return min(needed_s, LONGEST_WARMUP_S, settings.timeout_s / 4)
