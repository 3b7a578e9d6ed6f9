"""ONNX Runtime, TensorFlow and int8, and what can be shown of the GPU's paths without one."""

from pathlib import Path

import pytest
from harness_support import assert_passed, measure, measure_many, run_python

from sweepstone.doctor.software import has_headers
from sweepstone.environments.engine import Traits

CASES = str(Path(__file__).with_name("runtime_cases.py"))


def cases(framework, *requests):
    return measure_many([{"framework": framework, "problem_file": CASES, **each} for each in requests])


def test_onnx_runtime_gets_the_cells_threads_and_must_really_run():
    requests = [{"problem": "plain", "precision": precision} for precision in ("fp32", "fp64", "int8")]
    single, double, unquantised, bypassed = cases("onnxruntime", *requests, {"problem": "without"})
    assert_passed(single)
    assert_passed(double)
    assert "threads 1" in single["log"] and single["framework_version"].startswith("1.")
    assert (unquantised["status"], bypassed["status"]) == ("wrong", "wrong")
    assert "no quantised product" in unquantised["reason"] and "ran no session" in bypassed["reason"]
    for batch_size in (1, 3):
        assert_passed(measure("onnxruntime", "gemm", params={"n": 32}, batch_size=batch_size))


def test_a_provider_that_falls_back_to_the_cpu_is_caught(monkeypatch):
    """The build for CPUs does just that when it is asked for CUDA."""
    import harness_support

    python = harness_support.python_for("onnxruntime")
    monkeypatch.setattr(harness_support, "python_for", lambda *_: python)
    (outcome,) = cases("onnxruntime", {"problem": "plain", "device": "cuda"})
    assert outcome["reason"] == "MatMul ran on the CPUExecutionProvider, but the cell is for cuda"


def test_torch_int8_needs_a_quantised_kernel_and_the_old_switches_can_be_read():
    unquantised, switches = cases("torch", {"problem": "plain", "precision": "int8"}, {"problem": "switches"})
    assert (unquantised["status"], switches["status"]) == ("wrong", "ok"), switches["log"]
    assert "no quantised product" in unquantised["reason"]


def test_torch_flattens_an_lstms_bf16_weights_once_the_problem_is_built():
    """`flatten_parameters` passes over the types that are not in this set."""
    code = """
import inspect, torch
assert "is_acceptable" in inspect.getsource(torch.nn.RNNBase.flatten_parameters)
assert "CUDNN_TENSOR_DTYPES" in inspect.getsource(torch.backends.cudnn.is_acceptable)
from sweepstone.harness.problems.dense.in_torch.models import lstm
from types import SimpleNamespace as Cell
shapes = {"input.weight": (8, 2), "state.weight": (8, 2), "input.bias": 8, "state.bias": 8}
inputs = [{name: torch.zeros(shape) for name, shape in shapes.items()}]
cell = Cell(inputs=inputs, params={"hidden": 2, "mode": "inference"}, batch_size=1, precision="fp32")
lstm(Cell(**vars(cell), device="cpu", dtype=torch.float32))
print(torch.bfloat16 in torch.backends.cudnn.CUDNN_TENSOR_DTYPES)
"""
    assert run_python("torch", code).strip() == "True"


def test_one_product_is_not_a_batched_one():
    code = """
import torch
from sweepstone import Cell
from sweepstone.harness.frameworks.torch import _noting
from sweepstone.harness.problems.gemm import build_torch
inputs = torch.ones(2, 1, 4, 4).unbind()
step = build_torch(Cell("torch", "eager", "gemm", {}, 1, "fp32", "torch", inputs=inputs))
with _noting(operators := set()):
    step(*inputs)
print(*operators)
"""
    assert run_python("torch", code).split() == ["aten.mm.default"]


@pytest.mark.slow
@pytest.mark.parametrize("framework", ["tensorflow", "tensorflow:xla"])
def test_tensorflow(framework):
    requests = [
        {"problem": "gemm", "params": {"n": 32}, "precision": "bf16"},
        {"problem": "gemm", "params": {"n": 32}, "precision": "fp64", "batch_size": 2},
        {"problem": "conv2d", "params": {"size": 9, "channels": 4, "stride": 2}},
        {"problem": "conv2d", "params": {"size": 8, "channels": 4, "mode": "training"}},
        {"problem": "plain", "problem_file": CASES},
    ]
    for outcome in measure_many([{"framework": framework, **request} for request in requests]):
        assert_passed(outcome)
        assert outcome["framework_version"].startswith("2.")


def test_an_old_nvcc_is_skipped_on_a_new_glibc():
    code = """
from sweepstone.harness.problems.brian.toolkit import why_not_with_glibc as why
print(why((13, 0), "2.41"), why((13, 2), "2.42"), why((13, 0), "2.42"), sep="|")
"""
    assert run_python("brian2cuda", code).startswith("None|None|nvcc 13.0 cannot compile against glibc 2.42")


def test_a_python_without_headers_is_noticed(tmp_path):
    (python := tmp_path / "python").write_text(f"#!/bin/sh\necho {tmp_path}\n")
    python.chmod(0o755)
    assert not has_headers(str(python))
    (tmp_path / "Python.h").touch()
    assert has_headers(str(python))


def test_a_rootless_engine_selinux_and_podman_are_told_from_what_the_engine_says(monkeypatch):
    monkeypatch.setattr("os.getuid", lambda: 1000)
    monkeypatch.setattr("os.getgid", lambda: 100)
    assert Traits.of({"SecurityOptions": ["name=seccomp"]}, {}) == Traits("1000:100", [], False)
    info, version = (
        {"SecurityOptions": ["name=rootless", "name=selinux"]},
        {"Components": [{"Name": "Podman Engine"}]},
    )
    assert Traits.of(info, version) == Traits("0:0", ["label=disable"], True)
    assert Traits.of({"Rootless": True, "SecurityOptions": ["name=seccomp"]}, version).user == "0:0"
