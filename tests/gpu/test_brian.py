"""Brian2CUDA on a real GPU. Each cell costs a CUDA compilation."""

import os

import pytest
from harness_support import assert_passed, measure

pytestmark = pytest.mark.gpu

ON_GPU = {
    "device": "cuda",
    "threads": os.cpu_count(),
    "measure": {"warmup": 0, "samples": 1, "timeout_s": 1800},
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("problem", "precision", "params"),
    [
        ("cobahh", "fp32", {}),
        ("cobahh", "fp64", {"coupling": "pseudo-coupled"}),
        ("brunel_hakim", "fp64", {}),
        ("brunel_hakim", "fp32", {"delays": "heterogeneous"}),
        ("stdp", "fp64", {}),
        ("stdp", "fp32", {"delays": "heterogeneous"}),
        ("mushroom_body", "fp32", {}),
    ],
)
def test_every_model_lands_in_its_bands(problem, precision, params):
    assert_passed(measure("brian2cuda", problem, precision=precision, params=params, **ON_GPU))


def test_a_batch_keeps_the_rate_and_can_be_profiled():
    outcome = measure("brian2cuda", "cuba", batch_size=4, profile=True, **ON_GPU)
    assert_passed(outcome)
    assert outcome["device_name"]
    kernels = {
        call["name"]: call["time_s"] for call in outcome["phases"]["calls"] if call["source"] == "profile"
    }
    assert {"kernel:neurons_stateupdater", "kernel:excitatory_pre"} <= set(kernels)
    assert 0 < sum(kernels.values()) < outcome["phases"]["step_s"]["profile"]
