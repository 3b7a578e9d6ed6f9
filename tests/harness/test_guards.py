"""Work that is not done inside the clock gives the right time, or none and a reason."""

import pytest
from cases_support import assert_wrong
from guard_cases import HOLDERS, WORK_S
from guard_support import Outcomes, each
from harness_support import assert_passed

from sweepstone import Step

ALL = "numpy torch jax"
REFUSED = [
    (ALL, "doubling", "by identity", "remembers its answer"),
    (ALL, "doubling", "by identity, copied", "remembers its answer"),
    (ALL, "doubling", "by content", "remembers its answer"),
    (ALL, "doubling", "by content, copied", "when it sees them again"),
    ("numpy", "doubling", "by content, after a wait for a core", "when it sees them again"),
    (ALL, "doubling", "by shape", "gave the first's result"),
    (ALL, "doubling", "computed in build", "`build`, the compiler or the first call computed"),
    ("jax", "doubling", "folded by the compiler", "`build`, the compiler or the first call computed"),
    ("numpy", "unchecked", "by identity", "remembers its answer"),
    ("numpy", "unchecked", "by identity, copied", "when it sees them again"),
    ("numpy", "unchecked", "by content, copied", "when it sees them again"),
    ("numpy", "fixed", "by identity, copied", "when it sees them again"),
    ("numpy", "fixed", "by content", "remembers its answer"),
    ("numpy", "counting", "cached", "remembers its answer"),
    ("numpy", "counting", "cached, after a wait for a core", "remembers its answer"),
    (ALL, "layer", "kept from the first call", "but not for a second"),
    ("numpy", "holding", "iterator", "used up an iterator"),
    ("torch", "descending", "momentum", "Step(stateful=True)"),
    (ALL, "deferring", "lazy", "the result is lazy"),
    ("numpy", "reading", "by a method", "the result is lazy"),
    ("numpy", "crowded", "by a method", "the result is lazy"),
    ("numpy", "leaving", "thread", "goes on for"),
    ("numpy", "leaving", "process", "goes on for"),
    ("numpy", "leaving", "pool", "changes after the step has returned"),
    ("numpy", "leaving", "future", "whose work is not done"),
]
WORKING = [
    (ALL, "doubling", "right"),
    (ALL, "doubling", "cleared before each call"),
    ("numpy", "doubling", "right, after a wait for a core"),
    (ALL, "doubling", "closed over"),
    (ALL, "doubling", "closed over a copy"),
    ("numpy torch", "doubling", "into one buffer"),
    ("numpy", "unchecked", "into one buffer"),
    ("numpy", "fixed", "into one buffer"),
    ("numpy", "counting", "right"),
    (ALL, "deferring", "done"),
    ("numpy", "reading", "done"),
    ("numpy", "crowded", "done"),
    *(("numpy", "leaving", f"{how} joined") for how in ("thread", "process", "pool", "future")),
]
UNTOUCHED = [
    (ALL, "changing", "right"),
    (ALL, "varying", ""),
    (ALL, "layer", "prepared in build"),
    (ALL, "prepared", ""),
    ("jax", "selecting", ""),
    ("numpy", "holding", "endless iterator"),
    ("torch", "descending", "momentum, stateful"),
    ("numpy", "pooled", "spawn"),
    ("numpy", "pooled", "forkserver"),
]
RESTORED = [
    ("numpy torch", "changing", "in place"),
    ("numpy torch", "changing", "closed over"),
    (ALL, "changing", "popped"),
    ("torch", "changing", "reshaped"),
    ("jax", "changing", "donated"),
    ("torch", "descending", "plain"),
    *(("numpy", "holding", how) for how in HOLDERS if "iterator" not in how),
]
outcomes = Outcomes(
    "guard_cases.py", REFUSED, WORKING, UNTOUCHED, RESTORED, [("torch", "training", "momentum")]
)


@each(REFUSED)
def test_a_step_that_skips_its_work_gets_no_time(case):
    assert_wrong(outcomes(*case), case[-1])


@each(WORKING)
def test_its_twin_is_timed_in_full(case):
    outcome = outcomes(*case)
    assert outcome["status"] == "ok", outcome
    assert min(outcome["samples"]["time_s"]) >= WORK_S
    assert "second_draw" not in outcome["notes"]


@each(UNTOUCHED)
def test_right_code_passes_as_it_is(case):
    assert_passed(outcome := outcomes(*case))
    assert outcome["notes"].keys() <= {"reference"}


@each(RESTORED)
def test_every_call_gets_the_inputs_as_they_were(case):
    assert_passed(outcome := outcomes(*case))
    assert "inputs[0]" in outcome["notes"]["restored"]
    assert outcome["notes"].keys() <= {"reference", "restored"}


def test_an_optimiser_with_state_of_its_own_and_no_reference_keeps_working():
    assert outcomes("torch", "training", "momentum")["status"] == "ok"


def test_later_repeats_restore_what_the_first_saw_change():
    learnt = outcomes("numpy", "changing", "in place")["restore"]
    assert_passed(outcomes.alone("numpy", "changing", "in place", first_repeat=False, restore=learnt))
    assert_wrong(outcomes.alone("numpy", "changing", "in place", first_repeat=False), "not on the last")


@pytest.mark.parametrize(("how", "found"), [("", "fresh"), ("stateful", "changed")])
def test_a_change_that_begins_during_warm_up_is_undone_unless_it_is_meant(how, found):
    outcome = outcomes.alone("numpy", "training", how, measure={"warmup": 4, "samples": 3})
    assert outcome["log"].split()[5:8] == [found] * 3


def test_inputs_are_restored_under_a_memory_limit():
    measure = {"warmup": 0, "samples": 3, "memory_limit_bytes": 2**30}
    assert_passed(outcomes.alone("numpy", "changing", "in place", measure=measure))


@each([(ALL, "prepared", "")])
def test_before_is_outside_the_clock(case):
    assert min(outcomes(*case)["samples"]["time_s"]) < 10 * WORK_S


def test_energy_is_null_where_set_up_takes_most_of_the_time():
    outcome = outcomes.alone("numpy", "prepared", "", min_window_s=0.01)
    assert outcome["windows"] == [] and "set-up" in outcome["notes"]["energy_j"]


def test_before_gets_the_inputs_only_if_it_needs_arguments():
    forms = [lambda: "nothing", lambda optional="nothing": optional, lambda x: x, lambda *inputs: inputs[0]]
    assert [Step(abs, before=form).set_up()("x") for form in forms] == ["nothing", "nothing", "x", "x"]


@pytest.mark.parametrize(("how", "status"), [("shared", "ok"), ("written", "oom")])
def test_pages_that_forked_children_share_count_once(how, status):
    measure = {"warmup": 0, "samples": 1, "memory_limit_bytes": 300 * 2**20}
    assert outcomes.alone("numpy", "forking", how, measure=measure)["status"] == status
