"""Simulated GPUs: cells that hold several, and rivals that share one's memory."""

import json

import pytest
from cli_support import QUICK, Background, sweepstone, table, write
from nvml_support import simulate_gpus


@pytest.mark.slow
def test_two_sweeps_that_each_want_two_of_three_gpus_both_finish_and_share_none(tmp_path, server):
    gpus = simulate_gpus(tmp_path, 3, faults=["no_counter", "no_power"])
    script = (
        "cd held; own=$(echo $CUDA_VISIBLE_DEVICES | tr , ' '); echo $own | wc -w; "
        "mkdir $own || exit 1; sleep 0.2; rmdir $own"
    )
    sweep = {
        "matrix": {"framework": "command", "problem": "hold", "batch_size": [1, 2, 3], "devices": [2, 4]},
        "commands": {"hold": {"run": ["sh", "-c", script], "metrics": {"gpus": r"^(\d+)$"}}},
        "device": "cuda",
    }
    write(tmp_path, sweep_yaml=json.dumps(sweep))
    (tmp_path / "held").mkdir()
    orders = [gpus.variables | {"CUDA_VISIBLE_DEVICES": order} for order in ("0,1,2", "2,1,0")]
    with (
        Background("run", "sweep.yaml", *QUICK, cwd=tmp_path, env=orders[0]) as first,
        Background("run", "sweep.yaml", *QUICK, cwd=tmp_path, env=orders[1]) as second,
    ):
        first.finish()
        second.finish()
    cells = table(tmp_path / "results")
    assert list(cells.query("devices == 2").metrics) == ['{"gpus": 2.0}'] * 6
    assert set(cells.query("devices == 4").reason) == {"it needs 4 GPUs, and this host has 3"}


@pytest.mark.slow
def test_energy_is_the_sum_over_a_cells_gpus(tmp_path, server):
    gpus = simulate_gpus(tmp_path, 2, power_w=[100, 250])
    sweep = "{matrix: {framework: command, problem: nap, devices: [1, 2]}, commands: {nap: [sleep, 0.05]}}"
    write(tmp_path, sweep_yaml=sweep)
    options = ("--device=cuda", "--repeats=1", "--min-time=0.1")
    sweepstone("run", "sweep.yaml", *options, cwd=tmp_path, env=gpus.variables)
    cells = table(tmp_path / "results")
    assert list(cells.power_w) == pytest.approx([100, 350], rel=0.08)
    assert json.loads(cells.environment[0])["LD_LIBRARY_PATH"] == gpus.variables["LD_LIBRARY_PATH"]


@pytest.mark.slow
def test_rivals_do_not_take_turns_where_another_would_not_fit_the_gpu(tmp_path, server):
    gpus = simulate_gpus(tmp_path, faults=["no_counter", "no_power"])
    taking = (
        f"echo {50 * 2**30} > {gpus[0].folder}/used; mv {gpus[0].folder}/used {gpus[0].folder}/used_bytes"
    )
    sweep = {
        "matrix": {"framework": "command", "problem": "take", "precision": ["fp32", "fp64"]},
        "commands": {"take": ["sh", "-c", taking]},
    }
    write(tmp_path, sweep_yaml=json.dumps(sweep))
    sweepstone("run", "sweep.yaml", "--device=cuda", *QUICK, cwd=tmp_path, env=gpus.variables)
    cells = table(tmp_path / "results")
    assert set(cells.pairing) == {"rounds"} and "too little memory" in cells.notes[0]
