import json

import pytest

HEAD = "matrix: {framework: command, problem: c}\n"


def test_placeholders_keep_their_spelling_and_stay_one_argument(planned):
    plan = planned(
        HEAD + """commands: {c: [prog, "-{v}", 010, no, "", "{batch_size}x{precision}"]}\n"""
        """params: {c: {v: [no, 2.10, 064, 1e3, 16, "16", "a b; {precision}", true, null], unused: 1}}""",
        precision="half",
    )
    values = ["no", "2.10", "064", "1000", "16", "a b; {precision}", "true", "null"]
    assert [cell.command for cell in plan.cells] == [
        ("prog", f"-{v}", "010", "no", "", "1xfp16") for v in values
    ]
    assert plan.cells[4].params == {"v": 16, "unused": 1}


@pytest.mark.parametrize(
    ("argument", "filled"),
    [
        ("{ s += $1 } END { print s }", "{ s += $1 } END { print s }"),
        ("{print $1}", "{print $1}"),
        ('{"a": {"n": {batch_size}}}', '{"a": {"n": 1}}'),
        ("{} a{2,3} ${HOME}", "{} a{2,3} ${HOME}"),
        ("{{print}} {{batch_size}} ${{precision}}", "{print} {batch_size} ${precision}"),
    ],
)
def test_other_braces_survive(planned, argument, filled):
    assert planned(HEAD + f"commands: {{c: [x, {json.dumps(argument)}]}}").cells[0].command == ("x", filled)


def test_an_option_can_fill_a_placeholder(planned):
    plan = planned(HEAD + 'commands: {c: [x, "{v}"]}', param="v=1,2")
    assert [cell.command for cell in plan.cells] == [("x", "1"), ("x", "2")]


def test_an_environment_can_run_commands_and_other_frameworks_skip_them(planned):
    plan = planned(HEAD + "commands: {c: [x]}\nenvironments: {tools: {base: command}}", framework="tools,jax")
    assert [cell.skip_reason for cell in plan.cells] == [None, "c has no implementation for jax"]


def test_a_mapping_with_run_alone_is_the_list(planned):
    assert planned(HEAD + "commands: {c: {run: [x], before: }}") == planned(HEAD + "commands: {c: [x]}")


def test_before_is_filled_in_and_becomes_a_parameter(planned):
    text = HEAD + 'commands: {c: {run: [x], before: [y, 010, "{v}{batch_size}"]}}\nparams: {c: {v: [a, b]}}'
    cells = planned(text).cells
    assert [cell.params for cell in cells] == [{"v": v, "before": ["y", "010", f"{v}1"]} for v in "ab"]
    assert {cell.command for cell in cells} == {("x",)}
    assert planned(text.replace("[y,", "[z,")).cells[0].cell_id != cells[0].cell_id


def test_a_parameter_may_be_named_before_only_without_a_set_up(planned, refusal):
    params = "params: {c: {before: 1}}\n"
    assert planned(HEAD + params + 'commands: {c: [x, "{before}"]}').cells[0].command == ("x", "1")
    assert "cannot have a parameter" in refusal(HEAD + params + "commands: {c: {run: [x], before: [y]}}")


def test_the_arguments_are_in_the_fingerprint(planned):
    assert (
        planned(HEAD + "commands: {c: [x]}").fingerprint != planned(HEAD + "commands: {c: [y]}").fingerprint
    )


@pytest.mark.parametrize(
    ("commands", "cause"),
    [
        ('c: [x, "{levl}"]', "s.yaml:4:10: unknown placeholder 'levl'. Did you mean 'level'?"),
        ('c: [x, "{batch-size}"]', "Did you mean 'batch_size'?"),
        ('c: [x, "${level}"]', "is ambiguous"),
        ("c: [x, {level}]", "put quotes around"),
        ("c: [x, a{level}]", "Put quotes around"),
        ("c: gzip -c", "must be a list of arguments"),
        ("c: []", "must be a list of arguments"),
        ("c: {before: [x]}", "s.yaml:4:3: this command needs `run`"),
        ("c: {run: [x], befor: [y]}", "Did you mean 'before'?"),
        ("c: {run: [x], before: make clean}", "s.yaml:4:25: a command must be a list of arguments"),
        ('c: {run: [x], before: [y, "{levl}"]}', "s.yaml:4:29: unknown placeholder 'levl'"),
        ("gemm: [x]", "belongs to a built-in problem"),
    ],
)
def test_a_wrong_command(refusal, commands, cause):
    assert cause in refusal(HEAD + f"params: {{c: {{level: 1}}}}\ncommands:\n  {commands}")
