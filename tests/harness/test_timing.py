"""Warm-up, sampling and batching. Only lower bounds on time are tight, since a busy host adds to any."""

import statistics

import pytest
from cases_support import case, measure_case
from harness_support import median_s


def test_exact_counts_are_exact_and_the_first_call_is_kept_apart():
    outcome = measure_case(case("paced", step_s=1e-3, first_s=0.5), warmup=3, samples=7, min_time_s=60)
    assert (outcome["warmup"]["calls"], outcome["samples"]["calls"]) == ([1] * 3, [1] * 7)
    assert outcome["first_call_s"] > 0.5 > max(outcome["warmup"]["time_s"] + outcome["samples"]["time_s"])
    assert 1e-3 <= min(outcome["samples"]["time_s"]) < 0.1


def test_every_call_of_the_step_is_accounted_for():
    outcome = measure_case(case("counted"), min_time_s=0.005)
    assert outcome["log"].count(".") == 1 + sum(outcome["warmup"]["calls"]) + sum(outcome["samples"]["calls"])


def test_short_steps_are_batched_so_that_the_clock_does_not_show():
    outcome = measure_case(case("paced"), min_time_s=0.1)
    assert statistics.median(outcome["samples"]["calls"]) > 100
    assert median_s(outcome) < 20e-6


def test_the_window_for_energy_holds_the_samples_and_no_warm_up():
    outcome = measure_case(case("paced", step_s=1e-3), min_time_s=0.05)
    [(start_s, end_s, steps)], warmup, samples = outcome["windows"], outcome["warmup"], outcome["samples"]
    assert warmup["start_s"][-1] + warmup["time_s"][-1] <= start_s == samples["start_s"][0]
    assert end_s >= samples["start_s"][-1] + samples["time_s"][-1]
    assert steps == sum(samples["calls"]) >= 5


def test_a_window_is_lengthened_for_the_sensor_unless_the_samples_are_counted():
    request = case("paced", fields={"min_window_s": 0.4}, step_s=1e-3)
    [(start_s, end_s, _)] = measure_case(request, min_time_s=0.01)["windows"]
    assert end_s - start_s >= 0.4
    assert measure_case(request, samples=3)["samples"]["calls"] == [1, 1, 1]


def test_a_step_that_times_itself_is_believed():
    outcome = measure_case(case("elsewhere"), warmup=1, samples=2)
    assert outcome["samples"]["time_s"] == [7.0, 7.0]
    assert outcome["windows"] == [[100.0, 107.0, 1]] * 2
    assert outcome["peak_host_bytes"] == 123
    assert [call["warmup"] for call in outcome["phases"]["calls"]] == [True, False, False]


@pytest.mark.parametrize("time_s", [0.0, -1.0])
def test_an_impossible_time_is_an_error(time_s):
    outcome = measure_case(case("elsewhere", time_s=time_s))
    assert outcome["status"] == "error"
    assert "reported a time" in outcome["reason"]
