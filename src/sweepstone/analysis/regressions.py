"""Judging a run against the history of each of its series."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from scipy.special import stdtrit

from sweepstone.analysis.changes import context_changes, phase_changes, read_context, read_phases
from sweepstone.analysis.levels import MIN_EFFECT, SETTLING_NIGHTS, WINDOW, Levels
from sweepstone.analysis.series import FAILED, METRICS, OK, Floats, History, read_history, read_series
from sweepstone.store import Row, Run, Store

#: A level, and before it room for an earlier change to settle.
HISTORY_NIGHTS = WINDOW + 3 * SETTLING_NIGHTS
# Pairing moves a time by a few percent. Its shorter repeats can move it further on a host that is often slow.
_METHOD_EFFECT = math.log(1.5)


@dataclass(frozen=True)
class Finding:
    """One metric of one cell that is worse than its level."""

    row: Row
    #: A key of `METRICS`.
    metric: str
    #: `dismissed` is a suspect that its confirmation rerun did not bear out.
    state: Literal["regression", "suspect", "dismissed"]
    #: The level before the change, in the metric's unit.
    baseline: float
    ratio: float
    ratio_ci_low: float
    ratio_ci_high: float
    #: The last run at the old level, and the first above it.
    before: Run
    began: Run
    nights: int
    #: False if an earlier night has confirmed it already, so that nobody needs to be told again.
    new: bool = True
    #: What changed between `before` and `began`.
    changes: list[str] = field(default_factory=list)

    @property
    def cell_id(self) -> str:
        return str(self.row["cell_id"])


@dataclass(frozen=True)
class NewFailure:
    row: Row
    #: The run in which it was last measured, and passed.
    before: Run
    changes: list[str] = field(default_factory=list)

    @property
    def cell_id(self) -> str:
        return str(self.row["cell_id"])


@dataclass(frozen=True)
class Findings:
    """Each list is sorted worst first. A cell is in it once for each metric that got worse."""

    run: Run
    regressions: list[Finding]
    suspects: list[Finding]
    dismissed: list[Finding]
    newly_failing: list[NewFailure]
    #: Of the run's `ok` cells, how many were judged, and how many have too little history.
    judged: int
    unjudged: int


def check_run(store: Store, run: Run, min_effect: float = MIN_EFFECT) -> Findings:
    """Later runs play no part, except the confirmation reruns of this one."""
    runs = store.runs()
    if run.kind == "confirmation":
        run = next((other for other in runs if other.run_id == run.origin), run)
    rows = store.rows("cells", run.run_id)
    history = _in_one_method(read_history(store, run, rows, HISTORY_NIGHTS))
    recent = {night.run_id for night in history.runs[-SETTLING_NIGHTS:]}
    reruns = read_series(store, rows, [r for r in runs if r.kind == "confirmation" and r.origin in recent])

    found: list[Finding] = []
    judged = 0
    for metric in METRICS:
        judge = _Judge(rows, history, reruns, metric, min_effect)
        found += judge.findings()
        if metric == "time_s":
            judged = judge.count
    found = _explained(store, sorted(found, key=lambda finding: -finding.ratio))
    return Findings(
        run,
        regressions=[finding for finding in found if finding.state == "regression"],
        suspects=[finding for finding in found if finding.state == "suspect"],
        dismissed=[finding for finding in found if finding.state == "dismissed"],
        newly_failing=_new_failures(store, rows, history),
        judged=judged,
        unjudged=sum(row["status"] == "ok" for row in rows) - judged,
    )


def _in_one_method(history: History) -> History:
    """Start a series' level anew where the method changed, unless it rose by more than that can explain."""
    earlier = history.earlier_method & ~history.earlier_method[:, -1:]
    logs = {metric: values.copy() for metric, values in history.logs.items()}
    for series in np.flatnonzero(earlier.any(axis=1)):
        last = np.flatnonzero(earlier[series])[-1] + 1
        for values in (each[series] for each in logs.values()):
            before, after = (part[~np.isnan(part)] for part in (values[:last], values[last:]))
            if not (len(before) and len(after) and np.median(after) - np.median(before) > _METHOD_EFFECT):
                values[:last] = np.nan
    return dataclasses.replace(history, logs=logs)


class _Judge:
    """One metric of every series that the run measured it for."""

    def __init__(
        self, rows: Sequence[Row], history: History, reruns: History, metric: str, min_effect: float
    ) -> None:
        self.rows, self.runs, self.reruns, self.metric = rows, history.runs, reruns, metric
        self.series = np.flatnonzero(~np.isnan(history.logs[metric][:, -1]))
        nights, run_index = history.nights(metric)
        self.nights, self.run_index = nights[self.series], run_index[self.series]
        self.min_effect = min_effect
        self.levels = Levels.after(self.nights, min_effect)
        self.count = int((~np.isnan(self.levels.level)).sum())

    def findings(self) -> Iterator[Finding]:
        levels = self.levels
        worse = (levels.confirmed_for > 0) & (levels.shift > 0)
        told = levels.confirmed_for > 1
        if (second := worse & ~told).any():
            told[second] = self._confirmed_last_night(np.flatnonzero(second))
        for index in np.flatnonzero(worse):
            yield self._finding(index, "regression", new=not told[index])

        suspects = {index: self._finding(index, "suspect") for index in np.flatnonzero(levels.high & ~worse)}
        again = self._rerun_values(self.series, [self.runs[-1]] * len(self.series))
        levels.add(again)
        for index, suspect in suspects.items():
            if np.isnan(again[index]):
                yield suspect
            elif levels.confirmed_for[index] and levels.shift[index] > 0:
                yield self._finding(index, "regression", reruns=1)
            else:
                yield dataclasses.replace(suspect, state="dismissed")

    def _rerun_values(self, series: np.ndarray, origins: Sequence[Run]) -> Floats:
        """Each series' value in the last confirmation rerun of its origin that measured it."""
        values = np.full(len(series), np.nan)
        for rerun, logs in zip(self.reruns.runs, self.reruns.logs[self.metric][series].T, strict=True):
            measured = np.array([origin.run_id == rerun.origin for origin in origins], bool) & ~np.isnan(logs)
            values[measured] = logs[measured]
        return values

    def _confirmed_last_night(self, chosen: np.ndarray) -> np.ndarray:
        levels = Levels.after(self.nights[chosen, :-1], self.min_effect)
        levels.add(
            self._rerun_values(self.series[chosen], [self.runs[i] for i in self.run_index[chosen, -2]])
        )
        return levels.confirmed_for > 0

    def _finding(
        self, index: np.intp, state: Literal["regression", "suspect"], new: bool = True, reruns: int = 0
    ) -> Finding:
        levels = self.levels
        streak, behind = int(levels.streak[index]), int(levels.level_nights[index])
        nights, shift = streak - reruns, float(levels.shift[index])
        if state == "suspect":
            shift = float(self.nights[index, -1] - levels.level[index])
        # The variance of a median is π/2 times that of a mean.
        error = levels.noise[index] * math.sqrt(1 / streak + math.pi / 2 / behind)
        margin = float(stdtrit(behind - 1, 0.975) * error)
        return Finding(
            self.rows[int(self.series[index])],
            self.metric,
            state,
            baseline=math.exp(levels.level[index]),
            ratio=math.exp(shift),
            ratio_ci_low=math.exp(shift - margin),
            ratio_ci_high=math.exp(shift + margin),
            before=self.runs[self.run_index[index, -nights - 1]],
            began=self.runs[self.run_index[index, -nights]],
            nights=nights,
            new=new,
        )


def _explained(store: Store, found: list[Finding]) -> list[Finding]:
    pairs = [((f.before.run_id, f.cell_id), (f.began.run_id, f.cell_id)) for f in found]
    keys = {key for pair in pairs for key in pair}
    context, phases = read_context(store, keys), read_phases(store, keys)
    for finding, (old, new) in zip(found, pairs, strict=True):
        if finding.metric == "time_s":
            change_s = context[new]["time_s"] - context[old]["time_s"]
            finding.changes.extend(phase_changes(phases[old], phases[new], change_s))
        finding.changes.extend(context_changes(context[old], context[new]))
    return found


def _new_failures(store: Store, rows: Sequence[Row], history: History) -> list[NewFailure]:
    passed = []
    for series in np.flatnonzero(history.outcomes[:, -1] == FAILED):
        earlier = np.flatnonzero(history.outcomes[series, :-1])
        if len(earlier) and history.outcomes[series, earlier[-1]] == OK:
            passed.append((rows[int(series)], history.runs[int(earlier[-1])]))
    context = read_context(store, [(run.run_id, row["cell_id"]) for row, run in passed])
    return [
        NewFailure(row, run, context_changes(context[run.run_id, row["cell_id"]], row)) for row, run in passed
    ]
