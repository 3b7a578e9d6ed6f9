"""Whether each of many cells got faster or slower between two measurements.

A cell's repeats run back to back, so they share whatever the host was doing, and they understate how far the
cell moves between runs. That drift is estimated from the cell's history, and from the other cells.
benchmarks/compare.py measures the outcome on real runs.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import stats

from sweepstone.analysis.series import Floats
from sweepstone.store import Row

Verdict = Literal["faster", "slower", "same", "inconclusive"]

MIN_EFFECT = 0.10
#: Of the cells called faster or slower, the share that may be unchanged (Benjamini–Hochberg).
FALSE_DISCOVERY_RATE = 0.05

# A cell that moved further than this is taken to have changed, and says nothing about the host.
_LARGEST_DRIFT = math.log(1.2)
# The drift that is assumed with no evidence, and for how many cells that assumption counts.
_PRIOR_DRIFT, _PRIOR_CELLS = 0.05, 2
# A cell's own history is used from this many runs on.
_HISTORY_RUNS = 5
# Timings have heavier tails than a normal distribution, however many cells show their spread.
_MAX_DEGREES = 30
_MAD_TO_SIGMA = 1.4826


@dataclass(frozen=True)
class Ratio:
    """New over old. The interval is None where a side has a single value."""

    value: float
    low: float | None = None
    high: float | None = None
    verdict: Verdict = "inconclusive"


def repeat_error(row: Row) -> tuple[float, int] | None:
    """The standard error of the logarithm of `time_s` and its degrees of freedom, or None for one value."""
    times = [time_s for time_s in row.get("repeat_times_s") or () if time_s and time_s > 0]
    if len(times) > 1:
        return float(np.std(np.log(times), ddof=1)) / math.sqrt(len(times)), len(times) - 1
    low, high, repeats = (row.get(name) for name in ("time_ci_low_s", "time_ci_high_s", "repeats"))
    if low and high and repeats and repeats > 1:
        return math.log(high / low) / 2 / float(stats.t.ppf(0.975, repeats - 1)), repeats - 1
    return None


def _drift(shifts: Floats) -> tuple[float, int]:
    """How far an unchanged cell's ratio lies from 1, and how many cells say so."""
    sizes = np.abs(shifts[np.abs(shifts) < _LARGEST_DRIFT])
    seen = _MAD_TO_SIGMA * float(np.median(sizes)) if len(sizes) else 0.0
    weight = len(sizes) + _PRIOR_CELLS
    return math.sqrt((len(sizes) * seen**2 + _PRIOR_CELLS * _PRIOR_DRIFT**2) / weight), weight


def _history_drift(logs: Floats) -> tuple[float, int] | None:
    """The same from one cell's other runs. Steps between neighbours are blind to a lasting change."""
    logs = logs[~np.isnan(logs)]
    if len(logs) < _HISTORY_RUNS:
        return None
    return _MAD_TO_SIGMA * float(np.median(np.abs(np.diff(logs)))), len(logs) - 1


def judge_ratios(
    pairs: Sequence[tuple[Row, Row]], history: Floats | None = None, min_effect: float = MIN_EFFECT
) -> list[Ratio]:
    """A ratio for each (old, new). `history` has a row of log times for each, from other runs."""
    shifts = np.array([math.log(new["time_s"] / old["time_s"]) for old, new in pairs])
    if not len(shifts):
        return []
    # Without history, a shift that all cells share may be the host's. With it, only their scatter counts.
    shared, scatter = _drift(shifts), _drift(shifts - np.sort(shifts)[len(shifts) // 2])
    errors, degrees = np.full(len(pairs), np.nan), np.ones(len(pairs))
    for index, (old, new) in enumerate(pairs):
        if (a := repeat_error(old)) and (b := repeat_error(new)):
            own = None if history is None else _history_drift(history[index])
            drift, weight = max(own, scatter) if own else shared
            # Drift is measured on whole runs, so it already holds the usual variation between repeats.
            errors[index] = max(math.hypot(a[0], b[0]), drift)
            degrees[index] = min(a[1] + b[1] + weight, _MAX_DEGREES)

    tested = ~np.isnan(errors)
    significant = np.zeros(len(pairs), bool)
    if tested.any():
        p_values = 2 * stats.t.sf(np.abs(shifts[tested]) / errors[tested], degrees[tested])
        significant[tested] = stats.false_discovery_control(p_values) <= FALSE_DISCOVERY_RATE
    margins = stats.t.ppf(0.975, degrees) * errors
    effect = math.log1p(min_effect)

    ratios = []
    for (old, new), shift, margin, called in zip(pairs, shifts, margins, significant, strict=True):
        value = new["time_s"] / old["time_s"]
        if math.isnan(margin):
            ratios.append(Ratio(value))
            continue
        verdict: Verdict = "same" if abs(shift) + margin < effect else "inconclusive"
        if called and abs(shift) >= effect:
            verdict = "slower" if shift > 0 else "faster"
        ratios.append(Ratio(value, value * math.exp(-margin), value * math.exp(margin), verdict))
    return ratios
