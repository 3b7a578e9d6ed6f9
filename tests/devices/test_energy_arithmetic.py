"""The arithmetic alone, on readings whose true power is known exactly."""

import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sweepstone.devices.energy import Reading, mean_power_w
from sweepstone.devices.sensor import NoEnergy, Sensor

COUNTER = Sensor("counter", list, is_counter=True, lag_s=0.1, poll_s=0.02, min_window_s=1.0)


def polled(joules_at, until_s, tick_s=0.1, delay_s=lambda: 0.0):
    readings, now_s = [], 0.0
    while now_s < until_s:
        readings.append(Reading(now_s, now_s + 1e-4, [joules_at(math.floor(now_s / tick_s) * tick_s)]))
        now_s += COUNTER.poll_s + 1e-4 + delay_s()
    return readings


def busy_within(windows, busy_w=200, other_w=700):
    def joules_at(time_s):
        busy_s = sum(min(max(time_s, start), end) - start for start, end, _ in windows)
        return busy_w * busy_s + other_w * (time_s - busy_s)

    return joules_at


@given(start_s=st.floats(0.3, 1), length_s=st.floats(1, 3), tick_s=st.floats(0.005, 0.1))
def test_power_is_right_wherever_the_ticks_fall_and_whatever_runs_outside(start_s, length_s, tick_s):
    windows = [(start_s, start_s + length_s, 1)]
    readings = polled(busy_within(windows), 4.5, tick_s)
    assert mean_power_w(COUNTER, readings, windows) == pytest.approx(200, rel=0.03)


@given(seed=st.integers(0, 10_000), length_s=st.floats(0.001, 2), late_s=st.floats(0, 0.6))
def test_late_polls_and_short_windows_give_a_right_power_or_none(seed, length_s, late_s):
    rng, windows = random.Random(seed), [(0.5, 0.5 + length_s, 1)]
    readings = polled(busy_within(windows), 3, delay_s=lambda: late_s * rng.random() ** 6)
    try:
        power_w = mean_power_w(COUNTER, readings, windows)
    except NoEnergy as reason:
        assert "too few readings" in str(reason) or "less than the 1 s" in str(reason)
    else:
        assert power_w == pytest.approx(200, rel=0.051)


def test_the_gaps_between_the_runs_of_a_self_timed_step_are_left_out():
    windows = [(0.33 + 0.87 * run, 0.93 + 0.87 * run, 1) for run in range(5)]
    assert mean_power_w(COUNTER, polled(busy_within(windows), 5), windows) == pytest.approx(200, rel=0.03)


@pytest.mark.parametrize(
    ("joules_at", "reason"),
    [
        (lambda time_s: 5.0, "did not move"),
        (lambda time_s: 200 * min(time_s, 1.6), "did not move"),
        (lambda time_s: 200 * (time_s % 1.5), "went backwards"),
        (lambda time_s: 200 * time_s + 262_143 * (time_s > 1.5), "impossible"),
    ],
)
def test_a_counter_that_misbehaves_gives_no_power(joules_at, reason):
    with pytest.raises(NoEnergy, match=reason):
        mean_power_w(COUNTER, polled(joules_at, 3), [(0.5, 2.5, 1)])


def test_no_readings_and_an_empty_window_divide_nothing_by_zero():
    with pytest.raises(NoEnergy):
        mean_power_w(COUNTER, [], [(1.0, 1.0, 1)])
