import pytest
from cases_support import case, measure_cases

MIB = 2**20


def test_the_peak_is_the_steps_own_whatever_came_before():
    cases = {
        "small": case("hungry"),
        "large": case("hungry", step_mib=128),
        "small again": case("hungry"),
        "large reference": case("hungry", reference_mib=128),
    }
    outcomes = measure_cases("numpy", cases)
    above = {
        name: (o["peak_host_bytes"] - outcomes["small"]["peak_host_bytes"]) / MIB
        for name, o in outcomes.items()
    }
    assert above == pytest.approx({"small": 0, "large": 128, "small again": 0, "large reference": 0}, abs=8)
    assert outcomes["large"]["peak_device_bytes"] is None
