"""From a sensor's readings to the mean power within the windows in which the steps ran.

A counter moves in ticks, so its difference across a window is off by up to a tick at each end and includes
work from before the window. Power is therefore taken between two ticks that both lie inside the window.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from typing import NamedTuple

from sweepstone.devices.sensor import NoEnergy, Sensor

#: Start and end on the monotonic clock, and the steps in between.
Window = Sequence[float]

# The readings must cover this share of the windows, and their times be known to this share of their span.
MIN_COVERAGE = 0.4
MAX_TIMING_ERROR = 0.05
# A counter and the power that is integrated beside it may differ by this share.
MAX_DISAGREEMENT = 0.2
# Five of the longest ticks.
STALL_S = 0.5
# No socket or board draws this much, so the counter was reset.
MAX_POWER_W = 5000.0


class Reading(NamedTuple):
    #: The clock before and after the sensor was asked.
    asked_s: float
    answered_s: float
    values: Sequence[float]


class _Tick(NamedTuple):
    earliest_s: float
    latest_s: float
    joules: float


@dataclass(frozen=True)
class _Span:
    joules: float
    time_s: float
    error_s: float = 0.0


def mean_power_w(sensor: Sensor, readings: Sequence[Reading], windows: Sequence[Window]) -> float:
    """Raises NoEnergy rather than guess."""
    inside = []
    for start_s, end_s, _ in windows:
        # With one reading from before the window, which dates the first tick inside it.
        first = max(0, bisect_left(readings, start_s, key=lambda reading: reading.asked_s) - 1)
        last = bisect_right(readings, end_s, key=lambda reading: reading.answered_s)
        inside.append((start_s, readings[first:last]))
    total_s = sum(end_s - start_s for start_s, end_s, _ in windows)
    measure = _between_ticks if sensor.is_counter else _integrated
    power_w = 0.0
    for channel in range(len(readings[0].values) if readings else 1):
        spans = [span for start_s, part in inside if (span := measure(sensor, part, channel, start_s))]
        time_s = sum(span.time_s for span in spans)
        error_s = math.hypot(*(span.error_s for span in spans))
        if not spans or time_s < MIN_COVERAGE * total_s or error_s > MAX_TIMING_ERROR * time_s:
            if all(end_s - start_s < sensor.min_window_s for start_s, end_s, _ in windows):
                raise NoEnergy(
                    f"the timed steps ran for less than the {sensor.min_window_s:g} s on end that the energy "
                    "sensor needs. Leave `samples` on auto, or lengthen a step that times itself"
                )
            raise NoEnergy("the energy sensor gave too few readings while the steps ran")
        channel_w = sum(span.joules for span in spans) / time_s
        if not 0 < channel_w < MAX_POWER_W:
            raise NoEnergy("the energy sensor gave an impossible reading")
        power_w += channel_w
    return power_w


def counted_power_w(counter: Sensor, readings: Sequence[Reading], windows: Sequence[Window]) -> float | None:
    """From readings at the windows' ends. None if there are none, as for a step that times itself."""
    joules = time_s = 0.0
    for start_s, end_s, _ in windows:
        # Any sooner, and the counter may still show a tick from before the window.
        first, last = (
            next((reading for reading in readings if 0 <= reading.asked_s - at_s < 2 * counter.lag_s), None)
            for at_s in (start_s + counter.lag_s, end_s)
        )
        if not first or not last or last is first:
            return None
        joules, time_s = joules + last.values[0] - first.values[0], time_s + last.asked_s - first.asked_s
    if joules <= 0:
        raise NoEnergy(f"the energy counter {'went backwards' if joules else 'did not move'}")
    return joules / time_s


def _between_ticks(sensor: Sensor, readings: Sequence[Reading], channel: int, start_s: float) -> _Span | None:
    ticks: list[_Tick] = []
    unchanged_since_s = readings[0].answered_s if readings else 0.0
    for before, after in pairwise(readings):
        joules = after.values[channel]
        if joules < before.values[channel]:
            raise NoEnergy("the energy counter went backwards")
        if joules == before.values[channel]:
            if after.asked_s - unchanged_since_s > STALL_S:
                raise NoEnergy("the energy counter did not move")
            continue
        unchanged_since_s = after.answered_s
        if (earliest_s := max(before.asked_s, after.asked_s - sensor.lag_s)) >= start_s:
            ticks.append(_Tick(earliest_s, after.answered_s, joules))
    if len(ticks) < 2:
        return None
    # A poll that came late dates its tick badly, so each end has a choice of a few.
    choice = min(3, len(ticks) // 2)
    spans = [_span(first, last) for first, last in product(ticks[:choice], ticks[-choice:])]
    precise = [span for span in spans if span.error_s <= MAX_TIMING_ERROR * 0.6 * span.time_s]
    if precise:
        return max(precise, key=lambda span: span.time_s)
    return min(spans, key=lambda span: span.error_s / span.time_s)


def _span(first: _Tick, last: _Tick) -> _Span:
    time_s = (last.earliest_s + last.latest_s - first.earliest_s - first.latest_s) / 2
    error_s = (first.latest_s - first.earliest_s + last.latest_s - last.earliest_s) / 2
    return _Span(last.joules - first.joules, time_s, error_s)


def _integrated(sensor: Sensor, readings: Sequence[Reading], channel: int, start_s: float) -> _Span | None:
    """The first readings are left out: they average over what came before the window."""
    settled = [reading for reading in readings if reading.asked_s >= start_s + sensor.lag_s]
    if len(settled) < 2:
        return None
    joules = sum(
        (before.values[channel] + after.values[channel]) / 2 * (after.asked_s - before.asked_s)
        for before, after in pairwise(settled)
    )
    return _Span(joules, settled[-1].asked_s - settled[0].asked_s)
