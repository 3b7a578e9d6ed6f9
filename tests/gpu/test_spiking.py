"""`lif` on a real GPU."""

import pytest
from harness_support import assert_passed, measure, measure_many

pytestmark = pytest.mark.gpu

CELL = {"problem": "lif", "device": "cuda", "params": {"n": 500, "steps": 100}}
FP32 = ("fp32", "tf32")
ALL = (*FP32, "fp64", "fp16", "bf16")
PRECISIONS = {
    **dict.fromkeys(["torch:eager", "torch:cuda-graph", "torch:fused", "jax", "spyx"], ALL),
    **dict.fromkeys(["snntorch", "norse", "spikingjelly"], ALL),
    **dict.fromkeys(["sinabs", "rockpool:torch", "rockpool:jax", "rockpool:cuda-graph"], FP32),
    **{f"{base}:compile": ("fp32",) for base in ("torch", "snntorch", "norse", "spikingjelly")},
}


@pytest.mark.parametrize("target", PRECISIONS)
def test_spikes_and_gradients_match_the_reference(target):
    requests = [{**CELL, "framework": target, "precision": precision} for precision in PRECISIONS[target]]
    requests.append({**CELL, "framework": target, "params": {**CELL["params"], "mode": "inference"}})
    for request, outcome in zip(requests, measure_many(requests), strict=True):
        if outcome["status"] == "skipped" and request.get("precision") in ("tf32", "bf16"):
            continue  # A GPU older than Ampere.
        assert_passed(outcome)
        assert outcome["peak_device_bytes"] > 0


def test_exodus_matches_the_reference():
    outcome = measure("rockpool:exodus", **CELL)
    if "sinabs-exodus is not installed" in (outcome["reason"] or ""):
        pytest.skip(outcome["reason"])
    assert_passed(outcome)
