"""The real command and a real server, whose client threads share the monitor's process."""

import json

import pytest
from cli_support import sweepstone, table, write
from nvml_support import simulate_gpus

from sweepstone.doctor.server import prefect_server


@pytest.mark.slow
def test_each_cell_gets_the_power_of_the_gpu_that_it_ran_on(server, tmp_path):
    gpus = simulate_gpus(tmp_path, 3, power_w=[100, 200, 400])
    write(
        tmp_path,
        sweep_yaml="""
        matrix: {framework: command, problem: where, batch_size: [1, 2, 3]}
        commands: {where: [sh, -c, "echo $CUDA_VISIBLE_DEVICES; sleep 0.05"]}
        device: cuda
        measure: {repeats: 1, warmup: 0, min_time_s: 2}
        """,
    )
    variables = gpus.variables | {"CUDA_VISIBLE_DEVICES": "2,0"}
    done = sweepstone("run", "sweep.yaml", cwd=tmp_path, env=variables)
    assert "Energy was not measured" not in done.stdout
    exported = json.loads(sweepstone("results", "--format", "json", cwd=tmp_path).stdout)
    assert sorted(cell["energy_j"] for cell in exported) == sorted(table(tmp_path / "results").energy_j)
    assert len(exported) == 3
    for cell in exported:
        log = (tmp_path / "results" / cell["log"]).read_text()
        [power_w] = [power_w for index, power_w in ((0, 100), (2, 400)) if gpus[index].uuid in log]
        assert cell["power_w"] == pytest.approx(power_w, rel=0.08)
        assert cell["energy_j"] == pytest.approx(power_w * cell["time_mean_s"], rel=0.1)


def test_doctor_recognises_a_real_server(server):
    assert [(finding.status, finding.detail) for finding in prefect_server()] == [("ok", server)]
