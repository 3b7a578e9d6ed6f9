"""From a sweep to the parquet files and to `sweepstone results`, without Prefect in between."""

import json
import os
import statistics
import subprocess
import sys

import pandas as pd
import pytest
from cases_support import CASES
from cli_support import sweepstone
from nvml_support import simulate_gpus, simulate_rapl

from sweepstone.devices.cores import host_cores
from sweepstone.devices.flags import ADVICE

ENERGY = ["energy_j", "energy_source", "power_w", "idle_power_w", "gflop_per_joule", "items_per_joule"]

MEASURE = """
    from datetime import UTC, datetime
    from sweepstone.measuring.host import Host
    from sweepstone.measuring.loop import measure_groups
    from sweepstone.records.run import Run
    from sweepstone.store import RunWriter
    from sweepstone.sweep.planning import plan_sweep

    plan = plan_sweep(json.loads(os.environ["SWEEP"]))
    run = Run("run", "test", datetime.now(UTC))
    with RunWriter(Path(os.environ["SWEEPSTONE_STORE"]), run) as writer, Host(plan, "local") as host:
        measure_groups(host, host.groups(plan.cells), lambda cell, result: writer.add(result))
        writer.finish()
    show(None)
"""


class Stored:
    def __init__(self, folder):
        self.folder = folder
        self.cells = self.table("cells")
        assert set(self.cells.status) == {"ok"}, list(self.cells.reason)

    def table(self, name):
        return pd.read_parquet(self.folder / name)

    def results(self, *options):
        return sweepstone("results", "--store", self.folder, *options).stdout

    def json(self):
        return json.loads(self.results("--format", "json"))


@pytest.fixture
def sweep(on_host, tmp_path):
    def run(framework, problem, variables=None, device="cpu", params=None, **measure):
        own = {
            f"SWEEPSTONE_{name}": str(tmp_path / name) for name in ("STORE", "CACHE", "LOCK_DIR", "RAPL_DIR")
        }
        own["SWEEP"] = json.dumps(
            {
                "matrix": {"framework": [framework], "problem": [problem]},
                "params": {problem: params} if params else {},
                "problems": [str(CASES)],
                "device": device,
                "measure": {"repeats": 1, "threads": 1, **measure},
            }
        )
        on_host(MEASURE, own | (variables or {}))
        return Stored(tmp_path / "STORE")

    return run


@pytest.mark.parametrize("warmup", [0, pytest.param(3, marks=pytest.mark.slow), 9])
@pytest.mark.slow
def test_phases_keep_every_call_whatever_the_warm_up(sweep, warmup):
    stored = sweep("numpy", "phased", warmup=warmup, samples=6, repeats=2)
    phases, samples = stored.table("phases").set_index("phase"), stored.table("samples")
    assert phases.calls_per_step.to_dict() == {"load": 0, "prefill": 1, "generate": 1, "decode": 20}
    measured = samples[~samples.warmup].groupby("phase").time_s
    assert measured.size().to_dict() == {"step": 12, "load": 2, "prefill": 12, "generate": 12, "decode": 240}
    assert (samples.warmup & (samples.phase == "step")).sum() == 2 * warmup
    assert 1e-3 <= phases.time_s["decode"] < phases.time_s["prefill"]
    assert 5e-3 <= phases.time_s["prefill"] < phases.time_s["generate"]
    assert measured.min()["prefill"] < 15e-3
    assert phases.items_per_s["prefill"] == pytest.approx(128 / phases.time_s["prefill"], rel=0.2)

    [cell] = stored.json()
    exported = {phase["phase"]: phase for phase in cell["phases"]}
    for name, count, items in (("prefill", 12, 128), ("decode", 240, 1)):
        calls = exported[name]["calls"]
        assert [call["items"] for call in calls] == [items] * count
        assert len({call["start_s"] for call in calls}) == count
        assert (
            exported[name]["time_s"] == phases.time_s[name] == statistics.median(c["time_s"] for c in calls)
        )
    assert cell["phase_inflation"] > 0


def test_the_chosen_gpu_is_read_and_a_1_ms_step_at_200_w_takes_0_2_j(sweep, tmp_path):
    gpus = simulate_gpus(tmp_path, 3, power_w=[50, 400, 200], tick_s=0.1)
    variables = gpus.variables | {"CUDA_VISIBLE_DEVICES": "2,0"}
    stored = sweep("command", "metronome", variables, "cuda", warmup=500, min_time_s=2)
    for cell in (stored.cells.iloc[0], *stored.json()):
        assert cell["energy_j"] == pytest.approx(0.2, rel=0.08)
        assert cell["power_w"] == pytest.approx(200, rel=0.08)
        assert cell["gflop_per_joule"] == pytest.approx(1 / cell["energy_j"])
        assert cell["items_per_joule"] == pytest.approx(4 / cell["energy_j"])
        assert cell["energy_source"].startswith("nvml counter")
        assert not {"throttled", "gpu_shared"} & set(cell["flags"])


@pytest.mark.slow
def test_a_cpu_cell_is_read_through_rapl(sweep, tmp_path):
    with simulate_rapl(tmp_path, {"intel-rapl:0": ("package-0", 80)}) as variables:
        stored = sweep("numpy", "paced", variables, params={"step_s": 0.3}, warmup=0, min_time_s=0.01)
    [cell] = stored.json()
    assert cell["energy_j"] == pytest.approx(80 * cell["time_mean_s"], rel=0.1)
    assert cell["gflop_per_joule"] is None


@pytest.mark.parametrize(
    ("faults", "reason"),
    [
        (["no_counter", "no_power"], "neither energy nor power"),
        pytest.param(["no_permission"], "no permission", marks=pytest.mark.slow),
        pytest.param(["stuck"], "did not move", marks=pytest.mark.slow),
        ([], "the GPU was lost"),
    ],
)
def test_a_failing_sensor_leaves_nulls_in_an_ok_cell(sweep, tmp_path, faults, reason):
    gpus = simulate_gpus(tmp_path, faults=faults)
    params = {} if faults else {"lose_gpu": str(gpus[0].folder)}
    stored = sweep("command", "metronome", gpus.variables, "cuda", params, warmup=0, min_time_s=0.1)
    assert stored.cells[ENERGY].isna().all(axis=None)
    [cell] = stored.json()
    assert [cell[name] for name in ENERGY] == [None] * len(ENERGY)
    assert reason in cell["notes"]["energy_j"]
    assert cell["time_s"] > 0


@pytest.mark.slow
def test_a_throttled_gpu_that_someone_else_uses_is_flagged(sweep, tmp_path):
    gpus = simulate_gpus(tmp_path, faults=["no_counter", "no_power"])
    gpus[0].set(clock_events=0x40, processes=os.getpid())
    stored = sweep("command", "metronome", gpus.variables, "cuda", samples=3)
    assert {"throttled", "gpu_shared"} <= set(stored.cells["flags"][0])
    text = stored.results()
    for phrase in (ADVICE["throttled"], ADVICE["gpu_shared"], "temperature", f"pid {os.getpid()}"):
        assert phrase in text


@pytest.mark.slow
def test_suspect_times_are_flagged_and_explained_and_a_missing_sensor_is_named_once(sweep):
    params = {"course": ["steady", "rising", "scattered"], "gflop": [1e-3, 1e9]}
    stored = sweep("numpy", "scripted", params=params, samples=30)
    for cell in stored.json():
        course, gflop = cell["params"]["course"], cell["params"]["gflop"]
        expected = {
            "drift": course == "rising",
            "above_ceiling": gflop > 1,
        }
        assert {flag: flag in cell["flags"] for flag in expected} == expected
        assert (cell["ceiling_share"] > 1) == (gflop > 1)
    text = stored.results()
    assert [text.count(ADVICE[flag]) for flag in ("drift", "above_ceiling")] == [1, 1]
    assert text.count("no RAPL energy counters") == 1


@pytest.mark.slow
def test_a_busy_cpu_is_flagged(sweep):
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as burner:
        try:
            stored = sweep("numpy", "scripted", samples=50, threads=host_cores())
        finally:
            burner.kill()
    assert "cpu_busy" in stored.cells["flags"][0]
