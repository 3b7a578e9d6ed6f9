"""However `sweepstone` ends, finished cells are kept, nothing lingers, and the run can be resumed."""

import json
import random
import signal
import time

import pytest
from cli_support import Background, alive, containers, stored_count, sweepstone, table, wait_until, write
from run_support import RUNNERS

from sweepstone.store import Store

LINGER_S = 20

PROBLEM = """
import os, signal, subprocess, time
from sweepstone import Problem

def build(cell):
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    subprocess.Popen(["sleep", "1000"], start_new_session=True)
    if str(cell.batch_size) == os.environ.get("HANG_AT"):
        time.sleep(1000)
    return lambda: time.sleep(0.02)

Problem("nap").on("numpy")(build)
"""


def write_sweep(folder, cells):
    sweep = f"""
        matrix: {{framework: numpy, problem: nap, batch_size: {list(range(1, cells + 1))}}}
        problems: [nap.py]
        pass_env: [HANG_AT]
        measure: {{repeats: 1, warmup: 0, samples: 2, threads: 1}}
    """
    write(folder, nap_py=PROBLEM, sweep_yaml=sweep)


def interrupt(run, number):
    family = run.family()
    run.process.send_signal(number)
    run.finish(-number if number == signal.SIGKILL else 130)
    wait_until(lambda: not alive(family), LINGER_S, lambda: [process.cmdline() for process in alive(family)])


def assert_whole(store, cells, finished_before):
    rows = table(store)
    assert rows.run_id.nunique() == 1 and rows.cell_id.is_unique and list(rows.status) == ["ok"] * cells
    assert set(table(store, "samples").groupby("cell_id").size().reindex(rows.cell_id)) == {2}
    assert finished_before <= set(zip(rows.cell_id, rows.started_at, strict=True))


def finished_cells(store):
    rows = table(store).query("status == 'ok'")
    return set(zip(rows.cell_id, rows.started_at, strict=True))


@pytest.mark.parametrize(
    ("runner", "number"),
    [
        ("venv", signal.SIGINT),
        pytest.param("venv", signal.SIGKILL, marks=pytest.mark.slow),
        pytest.param("venv", signal.SIGTERM, marks=pytest.mark.slow),
        pytest.param("docker", signal.SIGINT, marks=[pytest.mark.docker, pytest.mark.slow]),
        pytest.param("docker", signal.SIGTERM, marks=[pytest.mark.docker, pytest.mark.slow]),
        pytest.param("docker", signal.SIGKILL, marks=[pytest.mark.docker, pytest.mark.slow]),
    ],
)
def test_an_interrupted_run_resumes(tmp_path, server, runner, number):
    write_sweep(tmp_path, 5)
    store = tmp_path / "results"
    with Background("run", "sweep.yaml", "--runner", runner, cwd=tmp_path, env={"HANG_AT": 3}) as run:
        run.wait_for("[2/5]", timeout_s=900)
        time.sleep(1)
        interrupt(run, number)
    rows, before = table(store), finished_cells(store)
    assert sorted(rows.status) == ["cancelled"] * (0 if number == signal.SIGKILL else 3) + ["ok"] * 2
    if runner == "docker":
        wait_until(lambda: not containers(rows.run_id[0]), LINGER_S)

    sweepstone("run", "--resume", "latest", cwd=tmp_path)
    assert_whole(store, 5, before)


@pytest.mark.slow
def test_resuming_refuses_a_changed_meaning_but_not_a_changed_comment(tmp_path, server):
    write_sweep(tmp_path, 2)
    with Background("run", "sweep.yaml", "--runner=local", cwd=tmp_path, env={"HANG_AT": 2}) as run:
        run.wait_for("[1/2]")
        assert "still going" in sweepstone("run", "--resume=latest", cwd=tmp_path, expect=2).stderr
        interrupt(run, signal.SIGTERM)
    assert "measure" in sweepstone("run", "--resume=latest", "--seed=1", cwd=tmp_path, expect=2).stderr
    for name, old, new in (("sweep.yaml", "samples: 2", "samples: 3"), ("nap.py", "0.02", "0.03")):
        text = (tmp_path / name).read_text()
        (tmp_path / name).write_text(text.replace(old, new))
        assert "has changed" in sweepstone("run", "--resume=latest", cwd=tmp_path, expect=2).stderr
        (tmp_path / name).write_text(text)
    (tmp_path / "sweep.yaml").write_text("# A comment\n" + (tmp_path / "sweep.yaml").read_text())
    cells = json.loads(sweepstone("run", "--resume=latest", "--format=json", cwd=tmp_path).stdout)
    assert [cell["status"] for cell in cells] == ["ok", "ok"]


def test_a_temporary_server_dies_with_its_run(tmp_path):
    write_sweep(tmp_path, 1)
    with Background("run", "sweep.yaml", "--runner=local", cwd=tmp_path) as run:
        wait_until(
            lambda: any("sweepstone.flows.server" in process.cmdline() for process in alive(run.family()))
        )
        interrupt(run, signal.SIGKILL)
    assert stored_count(tmp_path / "results") == 0


@pytest.mark.slow
@pytest.mark.parametrize("runner", RUNNERS)
def test_kills_at_random_moments_lose_and_duplicate_nothing(tmp_path, server, runner):
    """Ten kills per runner. Most land among the cells, and the rest while it starts."""
    cells, rng, store = 200, random.Random(runner), tmp_path / "results"
    write_sweep(tmp_path, cells)
    sweepstone("build", "numpy", "--runner", runner)
    finished = set()
    for kill in range(10):
        arguments = ["--resume=latest"] if kill else ["sweep.yaml", "--runner", runner]
        with Background("run", *arguments, cwd=tmp_path) as run:
            among_cells = kill == 0 or rng.random() < 0.75
            if among_cells:
                run.wait_for(f"/{cells}]")
            time.sleep(rng.uniform(0, 1 if among_cells else 4))
            interrupt(run, signal.SIGKILL)
        if runner == "docker":
            wait_until(lambda: not containers(Store(store).resolve().run_id), LINGER_S)
        now = finished_cells(store)
        assert now >= finished and len(now) >= len(finished) + run.output.count(f"/{cells}]")
        finished = now
    assert 0 < len(finished) < cells
    sweepstone("run", "--resume=latest", cwd=tmp_path)
    assert_whole(store, cells, finished)
