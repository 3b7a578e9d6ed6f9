"""Measures the problems in harness_cases.py."""

from pathlib import Path

from harness_support import measure_many

CASES = Path(__file__).with_name("harness_cases.py")


def case(problem, precision="fp32", fields=None, **params):
    """A request for `measure_cases`. `fields` are those of a cell or a job."""
    return {
        "problem": problem,
        "problem_file": CASES,
        "precision": precision,
        "params": params,
        **(fields or {}),
    }


def measure_cases(framework, cases, **shared):
    """Each named case's outcome, with the framework imported once."""
    requests = [{"framework": framework, **shared, **request} for request in cases.values()]
    return dict(zip(cases, measure_many(requests), strict=True))


def measure_case(request, framework="numpy", **measure):
    return measure_cases(framework, {"": {**request, **({"measure": measure} if measure else {})}})[""]


def phase_times(outcome, name):
    return [
        call["time_s"] for call in outcome["phases"]["calls"] if call["name"] == name and not call["warmup"]
    ]


def assert_wrong(outcome, phrase):
    assert (outcome["status"], outcome.get("check")) == ("wrong", "failed"), outcome
    assert phrase in outcome["reason"]
    assert "samples" not in outcome
