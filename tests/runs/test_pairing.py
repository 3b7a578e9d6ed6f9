"""Groups in real processes and containers. The steps wait for a clock, so their times are known."""

import dataclasses
import json
import os
import resource
import signal
from contextlib import ExitStack

import pytest
from cli_support import Background, alive, sweepstone, table, wait_until, write
from run_support import measure_sweep

from sweepstone.measuring import round_in_turns
from sweepstone.measuring.loop import measure_group
from sweepstone.measuring.schedule import round_rules
from sweepstone.runners.memory import available_bytes
from sweepstone.runs.active import ActiveRun, open_run
from sweepstone.sweep import plan_sweep

RUNNERS = ["venv", pytest.param("docker", marks=[pytest.mark.docker, pytest.mark.slow])]
STEPS = """
import ctypes, fcntl, gc, multiprocessing, os, threading, time
from pathlib import Path
import numpy as np
from sweepstone import Problem, Timed, phase

def wait(time_s):
    end = time.monotonic() + time_s
    while time.monotonic() < end:
        pass

def problem(build):
    Problem(build.__name__, metrics=lambda cell, result: {"result": result}).on("numpy")(build)

@problem
def paced(cell):
    print("pid", os.getpid())
    kept = np.ones(2**24 if cell.framework == "b" else 1)
    def step():
        with phase(f"in_{cell.framework}"):
            wait({"a": 1e-3, "b": 4e-3, "c": 1e-3}[cell.framework])
        return len(kept)
    return step

@problem
def forked(cell):
    # The kernel gives each program 16 random bytes, which its forks keep.
    getauxval = ctypes.CDLL(None).getauxval
    getauxval.restype = ctypes.c_void_p
    print("program", ctypes.string_at(getauxval(25), 16).hex())
    assert os.environ["OMP_NUM_THREADS"] == str(cell.threads)
    return lambda: wait(1e-3)

@problem
def placed(cell):
    a, b = np.ones(9000), np.ones(9000)
    print("places", a.ctypes.data % 4096, (b.ctypes.data - a.ctypes.data) % 4096)
    return lambda: len(a + b)

@problem
def spinning(cell):
    # A helper process and a helper thread that never rest. Each notes when it was running.
    def spin(name):
        os.setsid() if name == "process" else None
        with open(Path(cell.work_dir, f"{name}.txt"), "w", buffering=1) as file:
            while True:
                print(time.monotonic(), file=file)
                time.sleep(5e-4)
    multiprocessing.get_context("fork").Process(target=spin, args=["process"]).start()
    threading.Thread(target=spin, args=["thread"], daemon=True).start()
    own = Path(cell.work_dir)
    others = [path for path in own.parent.glob("*/*.txt") if path.parent != own]
    def step():
        time.sleep(0.01)
        before = [path.stat().st_size for path in others]
        time.sleep(0.02)
        assert before == [path.stat().st_size for path in others], "a rival ran during this turn"
        return len(others)
    return step

@problem
def patient(cell):
    return lambda: time.sleep(0.1)

@problem
def faulty(cell):
    calls = 0
    def step():
        nonlocal calls
        calls += 1
        if calls == 8 and cell.framework == "a":
            [os.abort, lambda: time.sleep(1000), lambda: os.kill(os.getppid(), 9)][cell.batch_size - 1]()
        wait(1e-3)
    return step

@problem
def exclusive(cell):
    # Room for one: the second that is alive fails as `batch_size` says.
    held = open(Path(cell.work_dir).parent / "room", "w")
    try:
        fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        raise [MemoryError, OSError][cell.batch_size - 1]("taken")
    return lambda: wait(1e-3) or held.fileno()

@problem
def queueing(cell):
    held = open(Path(cell.work_dir).parent / "queue", "w")
    fcntl.flock(held, fcntl.LOCK_EX)
    return lambda: wait(1e-3) or held.fileno()

@problem
def sleepy(cell):
    time.sleep(3)
    return lambda: wait(1e-3)

@problem
def connected(cell):
    # Like a connection that its server drops, it does not outlive a pause.
    last = [time.monotonic()]
    def step():
        if cell.framework == "a" and 0.2 < time.monotonic() - last[0] and len(last) > 1:
            raise TimeoutError("timed out")
        wait(1e-3 if cell.framework == "a" else 0.3)
        last[:] = [time.monotonic()] * 2
    return step

@problem
def flaky(cell):
    if cell.framework == "a" and not Path("failed").exists():
        Path("failed").touch()
        raise OSError("once")
    return lambda: wait(1e-3)

@problem
def collecting(cell):
    kept = [[i] for i in range(300_000 * (cell.framework == "b"))]
    return lambda: (gc.collect(), len(kept))[1]

@problem
def elsewhere(cell):
    return lambda: Timed(None, {"a": 1.0, "b": 3.0, "c": 1.0}[cell.framework])

@problem
def held_up(cell):
    if os.environ.get("HANG") and cell.batch_size == 2 and cell.framework == "c":
        Path("hanging").touch()
        time.sleep(1000)
    return lambda: wait(1e-3)
"""
# b waits four times as long as a. A busy host stretches either, so only the order is held here.
CLEARLY_SLOWER = 1.5
AUTO = {"samples": "auto", "warmup": "auto"}


def write_sweep(folder, problem, frameworks="a, b"):
    sweep = f"""
        matrix: {{framework: [{frameworks}], problem: {problem}}}
        environments: {{a: {{base: numpy}}, b: {{base: numpy}}, c: {{base: numpy}}}}
        problems: [steps.py]
        pass_env: [HANG]
    """
    write(folder, steps_py=STEPS, sweep_yaml=sweep)
    return folder / "sweep.yaml"


def measure(folder, problem, frameworks="a, b", **options):
    options = {"runner": "local", **options}
    return measure_sweep(write_sweep(folder, problem, frameworks), folder / "results", **options)


def steps_of(folder, warmup=False):
    return table(folder / "results", "samples").query("phase == 'step' and warmup == @warmup")


@pytest.mark.parametrize("runner", ["venv", pytest.param("docker", marks=pytest.mark.docker), "local"])
def test_cells_take_turns_in_new_processes_and_keep_what_is_their_own(tmp_path, runner):
    cells = measure(tmp_path, "paced", runner=runner, repeats=3, min_time_s=0.05, **AUTO).set_index(
        "framework"
    )
    assert set(zip(cells.pairing, cells.stopped_by, cells.repeats, strict=True)) == {("turns", "repeats", 3)}
    assert set(cells.baseline_cell_id) == {cells.cell_id["a"]}
    assert cells.relative_time["a"] == 1 and cells.relative_time["b"] > CLEARLY_SLOWER
    assert cells.relative_time_ci_low["b"] <= cells.relative_time["b"] <= cells.relative_time_ci_high["b"]
    assert cells.peak_host_bytes["b"] - cells.peak_host_bytes["a"] == pytest.approx(2**27, rel=0.1)
    phases = table(tmp_path / "results", "phases").set_index("cell_id").phase
    assert [phases[cell_id] for cell_id in cells.cell_id] == ["in_a", "in_b"]
    logs = "".join((tmp_path / "results" / log).read_text() for log in cells.log)
    assert len({line for line in logs.splitlines() if line.startswith("pid")}) == 6

    samples = steps_of(tmp_path).sort_values("start_s")
    assert (samples.start_s.diff()[1:].to_numpy() >= samples.time_s.to_numpy()[:-1]).all()
    assert samples[["repeat", "turn"]].apply(tuple, axis=1).is_monotonic_increasing
    assert (samples.groupby(["repeat", "turn"]).cell_id.nunique().groupby("repeat").max() == 2).all()


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize(("threads", "layouts"), [([1, 2], 6), ([1], 1)])
def test_rivals_in_different_parents_meet_several_layouts(tmp_path, monkeypatch, runner, threads, layouts):
    monkeypatch.setattr(round_rules, "USED_PER_RESTART", 0)
    cells = measure(tmp_path, "forked", runner=runner, repeats=3, threads=threads)
    assert set(zip(cells.status, cells.pairing, cells.repeats, strict=True)) == {("ok", "turns", 3)}
    logs = "".join((tmp_path / "results" / log).read_text() for log in cells.log)
    assert len({line for line in logs.splitlines() if line.startswith("program")}) == layouts


def test_where_arrays_lie_within_a_page_and_from_each_other_differs_between_repeats(tmp_path):
    log = (tmp_path / "results" / measure(tmp_path, "placed", "a", repeats=24).log.iloc[0]).read_text()
    lines = [line.split()[1:] for line in log.splitlines() if line.startswith("places")]
    places, distances = zip(*lines, strict=True)
    assert len(set(places)) > 4 and len(set(distances)) > 4


@pytest.mark.parametrize("runner", RUNNERS)
def test_a_waiting_cell_s_threads_and_processes_do_not_run(tmp_path, runner):
    cells = measure(tmp_path, "spinning", runner=runner, samples=6)
    assert list(cells.status) == ["ok", "ok"], list(cells.reason)
    assert json.loads(cells.metrics.iloc[1]) == {"result": 2}


@pytest.mark.parametrize("runner", RUNNERS)
def test_a_program_that_has_over_a_thousand_files_open_can_measure(tmp_path, runner):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    with ExitStack() as stack:
        resource.setrlimit(resource.RLIMIT_NOFILE, (limits[1], limits[1]))
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        for _ in range(1100):
            stack.callback(os.close, os.open(os.devnull, os.O_RDONLY))
        cells = measure(tmp_path, "paced", runner=runner, repeats=1, samples=2)
    assert list(zip(cells.status, cells.pairing, strict=True)) == [("ok", "turns")] * 2


def test_the_row_says_what_ended_the_rounds(tmp_path):
    cells = measure(tmp_path, "paced", "a, c", repeats="auto", resolution="0.0000001%", budget=0.1)
    assert set(cells.stopped_by) == {"budget"} and cells.repeats.iloc[0] >= 3


@pytest.mark.parametrize("pairing", ["turns", "rounds", "none"])
def test_exact_counts_keep_their_meaning(tmp_path, pairing):
    cells = measure(tmp_path, "paced", repeats=2, samples=13, warmup=3, pairing=pairing)
    assert set(cells.pairing) == {pairing} and list(cells.relative_time.isna()) == [pairing == "none"] * 2
    for warmup, count in ((False, 13), (True, 3)):
        assert list(steps_of(tmp_path, warmup).groupby(["cell_id", "repeat"]).size()) == [count] * 4
    assert set(steps_of(tmp_path).turn.notna()) == {pairing == "turns"}


def test_waiting_does_not_count_toward_the_timeout(tmp_path):
    cells = measure(tmp_path, "patient", "a, b, c", samples=10, timeout=2.5)
    assert list(cells.status) == ["ok"] * 3 and steps_of(tmp_path).start_s.max() > 2.5


@pytest.mark.parametrize("runner", RUNNERS)
def test_a_crash_or_a_hang_costs_the_other_cells_nothing(tmp_path, runner):
    options = {"batch_size": [1, 2, 3], "repeats": 2, "samples": 20, "timeout": 2}
    cells = measure(tmp_path, "faulty", "a, b, c", runner=runner, **options)
    assert list(cells.query("framework == 'a'").status) == ["crashed", "timeout", "crashed"]
    others = cells.query("framework != 'a'")
    assert set(zip(others.status, others.pairing, others.samples, strict=True)) == {("ok", "turns", 40)}
    assert set(others.baseline_cell_id) == set(cells.query("framework == 'b'").cell_id)


def test_a_cell_that_fails_only_beside_a_neighbour_is_measured_without_it(tmp_path):
    cells = measure(tmp_path, "exclusive", batch_size=[1, 2], repeats=2)
    assert set(zip(cells.status, cells.pairing, cells.repeats, strict=True)) == {("ok", "rounds", 2)}
    reasons = [json.loads(notes)["pairing"] for notes in cells.notes]
    assert "too little memory" in reasons[0] and "cannot start" in reasons[2]


@pytest.mark.parametrize(
    ("problem", "pairing", "why"),
    [
        ("queueing", "rounds", "waits for something that a paused rival holds"),
        ("connected", "rounds", "fails only when it is paused"),
        pytest.param("sleepy", "turns", "", marks=pytest.mark.slow),
    ],
)
def test_rivals_that_get_in_each_other_s_way_are_measured_apart_and_say_why(tmp_path, problem, pairing, why):
    cells = measure(tmp_path, problem, samples=2, timeout=60, budget=0.3)
    assert set(zip(cells.status, cells.pairing, strict=True)) == {("ok", pairing)}
    assert why in cells.notes.iloc[0]


def test_a_failure_that_company_does_not_explain_stands(tmp_path):
    assert list(measure(tmp_path, "flaky").status) == ["error", "ok"]


def test_the_user_s_objects_are_collected_as_in_their_program(tmp_path):
    assert measure(tmp_path, "collecting", samples=5).relative_time.iloc[1] > 3


def test_a_group_that_would_not_fit_is_not_started_together(tmp_path, monkeypatch):
    monkeypatch.setattr(round_in_turns, "available_bytes", lambda: 2**27)
    cells = measure(tmp_path, "paced", "b, a", repeats=2)
    assert set(cells.pairing) == {"rounds"} and cells.relative_time.iloc[1] < 1


def test_a_control_group_s_limit_counts_as_the_memory_there_is(tmp_path):
    write(tmp_path / "sys/fs/cgroup/job", memory_max="1000", memory_stat="anon 300\nfile 600\nshmem 50")
    write(tmp_path / "sys/fs/cgroup/job/step", memory_max="max")
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text("0::/job/step\n")
    assert available_bytes(tmp_path) == 650


def test_steps_that_time_themselves_are_paired_by_rounds(tmp_path):
    cells = measure(tmp_path, "elsewhere", repeats=2)
    assert set(cells.pairing) == {"rounds"} and list(cells.relative_time) == pytest.approx([1, 3])


@pytest.mark.parametrize("runner", RUNNERS)
def test_commands_take_turns(tmp_path, runner):
    sweep = {
        "matrix": {"framework": "command", "problem": "nap", "precision": ["fp32", "fp64"]},
        "commands": {"nap": ["sh", "-c", "case {precision} in fp32) sleep 0.02;; *) sleep 0.2;; esac"]},
        "folder": str(tmp_path),
    }
    cells = measure_sweep(sweep, tmp_path / "results", runner=runner, samples=6)
    assert set(cells.pairing) == {"turns"} and 1.5 < cells.relative_time.iloc[1] < 10.5


@pytest.mark.slow
def test_a_kill_loses_only_the_group_in_flight_and_leaves_no_stopped_process(tmp_path, server):
    write_sweep(tmp_path, "held_up", "a, b, c")
    arguments = (
        "sweep.yaml",
        "--runner=local",
        "--batch-size=1,2",
        "--repeats=2",
        "--samples=5",
        "--warmup=1",
    )
    with Background("run", *arguments, cwd=tmp_path, env={"HANG": 1}) as run:
        wait_until((tmp_path / "hanging").exists, explain=lambda: run.output)
        family = run.family()
        run.process.send_signal(signal.SIGKILL)
        wait_until(lambda: not alive(family), 20)
    assert list(table(tmp_path / "results").batch_size) == [1, 1, 1]
    sweepstone("run", "--resume=latest", cwd=tmp_path)
    cells = table(tmp_path / "results")
    assert len(cells) == 6 and set(cells.pairing) == {"turns"}


@pytest.mark.slow
def test_resuming_measures_a_group_s_unfinished_cells_with_their_baseline(tmp_path, server):
    plan = plan_sweep(
        write_sweep(tmp_path, "paced", "a, c, b"), runner="local", repeats=5, samples=25, warmup=2
    )
    with ActiveRun.new(plan, tmp_path / "results") as active, active.host() as host:
        measure_group(host, plan.cells, lambda cell, own: cell.framework == "b" or active.record(cell, own))
    sweepstone("run", "--resume=latest", cwd=tmp_path)
    cells = table(tmp_path / "results").set_index("framework")
    assert len(cells) == 3 and cells.started_at["a"] == cells.started_at["c"] < cells.started_at["b"]
    assert set(cells.baseline_cell_id) == {cells.cell_id["a"]}
    assert cells.relative_time["b"] > CLEARLY_SLOWER
    assert list(steps_of(tmp_path).groupby("cell_id").size()) == [125] * 3


def test_a_run_from_before_pairing_resumes_with_the_settings_that_it_had(tmp_path):
    sweep, store = write_sweep(tmp_path, "paced"), tmp_path / "results"
    plan = plan_sweep(sweep, repeats=3, min_time_s=0.5)
    measure = {
        k: v for k, v in plan.spec["measure"].items() if k not in ("pairing", "resolution", "budget_s")
    }
    plan = dataclasses.replace(plan, spec=plan.spec | {"measure": measure})
    with ActiveRun.new(plan, store, source={"file": str(sweep), "options": {}}):
        pass
    with open_run(None, {}, store, "latest", None) as resumed:
        assert (resumed.plan.settings.repeats, len(resumed.pending())) == (3, 2)
