"""Sweep files as people type them."""

import codecs

import numpy as np
import pytest

from sweepstone.errors import InputError
from sweepstone.sweep import plan_sweep

PLAIN = "matrix:\n  framework: [torch]\n  problem: [gemm]\n  batch_size: [1000]\n  precision: [fp16, fp32]\n"

TYPES = """
from sweepstone import Problem
Problem("p", params={"text": "x", "count": 1, "rate": 0.5, "flag": False, "free": None, "shape": (2, 3)})
"""


@pytest.mark.parametrize(
    ("plain", "typed"),
    [
        ("[torch]", "PyTorch"),
        ("[torch]", "[torch, TORCH, torch:eager, 'pytorch: Eager']"),
        ("[gemm]", "GEMM"),
        ("[fp16, fp32]", "[half, FP32]"),
        ("[fp16, fp32]", "float16, float32,"),
        ("[1000]", "1000"),
        ("[1000]", '"1000"'),
        ("[1000]", "1e3"),
        ("[1000]", "[1_000, 1000.0, 1.0e+3]"),
        ("[1000]", "\n    - 1000  # large"),
        ("batch_size", "Batch-Size"),
        (
            "matrix:",
            "---\nparams:\nexclude: []\ninclude: ~\nmeasure: {repeats: }\nschedule:\ndevice:\nmatrix:",
        ),
        ("  problem: [gemm]", "  <<: {problem: gemm, framework: jax}"),
        ("fp32]\n", "fp32]\t\n---\n"),
    ],
)
def test_another_spelling_is_the_same_sweep(planned, plain, typed):
    assert planned(PLAIN.replace(plain, typed)) == planned(PLAIN)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_encodings_and_line_ends(planned, tmp_path, encoding, newline):
    text = "name: été\n" + PLAIN
    expected = planned(text)
    (tmp_path / "s.yaml").write_bytes(text.replace("\n", newline).encode(encoding))
    assert plan_sweep("s.yaml") == expected


def test_another_encoding_is_named_and_not_guessed(tmp_path):
    (tmp_path / "s.yaml").write_bytes(codecs.encode(PLAIN + "name: été", "cp1252"))
    with pytest.raises(InputError, match=r"s.yaml:6:7: the byte 0xe9 is not UTF-8"):
        plan_sweep(tmp_path / "s.yaml")


def test_paths_with_spaces_and_accents(write):
    write("mes essais/problèmes [1].py", TYPES)
    path = write(
        "mes essais/été.yaml", "matrix: {framework: numpy, problem: p}\nproblems: proble\u0300mes [1].py"
    )
    plan = plan_sweep(path)
    assert (plan.name, plan.cells[0].problem_file) == ("été", "problèmes [1].py")
    assert plan_sweep(plan.spec) == plan


@pytest.mark.parametrize(
    "sizes", ["1, 8", "1,8,8", ["1", "8"], ["1,8"], (1, 8.0), np.array([1, 8]), range(1, 9, 7)]
)
def test_a_list_option_in_any_form(sizes):
    cells = plan_sweep(framework="numpy", problem="gemm", batch_size=sizes).cells
    assert [repr(cell.batch_size) for cell in cells] == ["1", "8"]


@pytest.mark.parametrize(
    ("name", "typed", "meant"),
    [
        ("text", "no, on, 2.10, 064, 1e3, true", ["no", "on", "2.10", "064", "1e3", "true"]),
        ("count", '"16", 1e3, 1_000, 064, 2.0, 2.5', [16, 1000, 64, 2, 2.5]),
        ("rate", "2.10, 2.1, 1, 1e-3, .5", [2.1, 1.0, 0.001, 0.5]),
        ("flag", "yes, On, TRUE, no, off", [True, False]),
        ("free", "no, on, 2.10, 2.1, 064, 16, 1e3, 1_000", ["no", "on", "2.10", 2.1, "064", 16, 1000]),
        ("free", '"16", true, null, "a,b", 1_2', ["16", True, None, "a,b", "1_2"]),
        ("shape", "4, 1e1", [[4, 10]]),
        ("shape", "[4, 5], [6]", [[4, 5], [6]]),
    ],
)
def test_a_parameter_is_read_as_its_default_suggests(planned, write, name, typed, meant):
    write("p.py", TYPES)
    sweep = "matrix: {framework: numpy, problem: p}\nproblems: p.py\n"
    for plan in (
        planned(sweep + f"params: {{p: {{{name}: [{typed}]}}}}"),
        planned(sweep, param=f"{name}={typed}"),
    ):
        assert repr([cell.params[name] for cell in plan.cells]) == repr(meant)


@pytest.mark.parametrize(
    "param", ["count=many", "count=true", "rate=inf", "rate=1e999", "flag=2", "text=[[1]]"]
)
def test_a_value_of_a_type_that_cannot_be_meant(refusal, write, param):
    write("p.py", TYPES)
    name = param.partition("=")[0]
    message = refusal("matrix: {framework: numpy, problem: p}\nproblems: p.py", param=param)
    assert message.startswith(f"--param {name}: {name} of p must be")


@pytest.mark.parametrize(
    ("typed", "size"),
    [("16GiB", 2**34), ("16 gb", 16 * 10**9), ("512M", 2**29), ("1e9", 10**9), (2**30, 2**30)],
)
def test_sizes(typed, size):
    assert plan_sweep(framework="numpy", problem="gemm", memory_limit=typed).settings.memory_limit == size
