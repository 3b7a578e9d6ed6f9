"""A wrong answer gets the status `wrong` and no time."""

import pytest
from cases_support import assert_wrong, case, measure_case, measure_cases
from harness_support import assert_passed

WRONG = {
    "transposed": (case("matmul", how="transposed"), "differs from the reference"),
    "one element off": (case("matmul", how="one element off"), "differs from the reference"),
    "another shape": (case("matmul", how="half of it"), "has the shape (32, 64)"),
    "no result": (case("matmul", how="nothing"), "not an array"),
    "fp32 computed in fp16": (case("matmul", how="in fp16"), "the tolerance is 2e-05"),
    "fp64 computed in fp32": (case("matmul", "fp64", how="in fp32"), "the tolerance is 1e-10"),
    "a narrower result": (case("matmul", how="returns fp16"), "the result is float16"),
    "a wider result": (case("matmul", how="returns fp64"), "the result is float64"),
    "state that leaks": (case("matmul", how="leaking"), "right on the first call, but not on the last"),
    "NaN outside the slice": (case("sliced", how="nan"), "NaN or infinity"),
    "a failed check of its own": (case("sliced", how="transposed"), "returned False"),
    "a wrong phased form": (case("twofold", how="transposed"), "in its phased form"),
}
RIGHT = {precision: case("matmul", precision) for precision in ("fp64", "fp32", "fp16")}
RIGHT |= {"sliced": case("sliced"), "twofold": case("twofold")}


@pytest.fixture(scope="module")
def outcomes():
    return measure_cases("numpy", RIGHT | {name: request for name, (request, _) in WRONG.items()})


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_answer_passes(outcomes, name):
    assert_passed(outcomes[name])


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_answer_is_caught(outcomes, name):
    assert_wrong(outcomes[name], WRONG[name][1])


def test_without_a_reference_a_result_is_unchecked():
    outcome = measure_case(case("paced"))
    assert (outcome["status"], outcome["check"], outcome["check_error"]) == ("ok", "unchecked", None)


@pytest.mark.parametrize("form", ["generator", "coroutine"])
def test_a_step_that_only_promises_its_work_gets_no_time(form):
    assert measure_case(case("lazy", form=form))["status"] == "error"
