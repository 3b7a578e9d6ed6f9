"""What a command's time includes. Sleeps are far apart, so that a busy host cannot blur them."""

import json
import multiprocessing
import os
import signal

import pytest
from run_support import measure_sweep

from sweepstone.harness.api.cell import Cell, Measure
from sweepstone.harness.catalog import command
from sweepstone.harness.process.supervisor import supervise
from sweepstone.harness.protocol.job import Job


@pytest.fixture
def run(tmp_path):
    """One repeat of a shell script, in a process of its own, since a supervisor ends all its children."""

    def measure(script, samples=2, **params):
        cell = Cell("command", "default", "script", params, 1, "fp32", base="command")
        job = Job(cell, Measure(0, samples), command=["sh", "-c", script], folder=str(tmp_path))
        with multiprocessing.get_context("fork").Pool(1) as pool:
            return pool.apply(supervise, (job,))

    return measure


def files_open_after_each(job):
    return [(supervise(job).status, len(os.listdir("/proc/self/fd"))) for _ in range(4)]


@pytest.mark.parametrize(
    ("script", "status"), [("true", "ok"), ("test -e ran && rm ran && exit 1; touch ran", "error")]
)
def test_a_repeat_leaves_no_file_open_in_the_parent_that_a_whole_sweep_shares(tmp_path, script, status):
    cell = Cell("command", "default", "script", {}, 1, "fp32", base="command")
    job = Job(cell, Measure(0, 2), command=["sh", "-c", script], folder=str(tmp_path))
    with multiprocessing.get_context("fork").Pool(1) as pool:
        first, *later = pool.apply(files_open_after_each, (job,))
    assert first[0] == status and later == [first] * 3


def test_before_runs_ahead_of_every_run_and_outside_the_clock(run, tmp_path):
    outcome = run("echo run >> order", before=["sh", "-c", "sleep 0.4; echo before >> order"])
    assert (tmp_path / "order").read_text().split() == ["before", "run"] * 3
    assert min(outcome.samples.time_s) < 0.4


def test_a_before_that_fails_is_an_error(run):
    outcome = run("true", before=["false"])
    assert (outcome.status, outcome.reason) == ("error", "false exited with status 1")


def test_the_signal_that_ended_a_program_is_a_field_of_its_own(run):
    outcome = run("kill -KILL $$")
    assert (outcome.status, outcome.killed_by) == ("crashed", signal.SIGKILL)


def test_a_plain_parameter_named_before_is_not_run(run):
    assert run("true", before="false").status == "ok"


@pytest.mark.parametrize("script", ["sleep 0.2 &", "setsid sh -c 'sleep 0.2 &' &", "sleep 0.2 & wait"])
def test_work_in_the_background_is_timed(run, script):
    assert min(run(script).samples.time_s) >= 0.2


def test_a_server_that_the_first_run_starts_is_not_waited_for(run):
    outcome = run("test -e started || { touch started; sleep 100 & }")
    assert min(outcome.samples.time_s) < command.SERVER_AFTER_S


def test_a_server_that_before_starts_is_not_waited_for(run):
    outcome = run("true", before=["sh", "-c", "sleep 100 &"])
    assert min(outcome.samples.time_s) < command.SERVER_AFTER_S


def test_background_work_that_does_not_end_gets_no_time(run, monkeypatch):
    monkeypatch.setattr(command, "BACKGROUND_LIMIT_S", 0.1)
    outcome = run("sleep 100 &")
    assert outcome.status == "error" and "Wait for it in the command" in outcome.reason


def test_a_program_cannot_tell_that_its_output_is_discarded(run):
    assert run("! test /proc/self/fd/1 -ef /dev/null").status == "ok"


def test_background_work_is_timed_in_turns_too(tmp_path):
    sweep = {
        "matrix": {"framework": "command", "problem": "nap", "precision": ["fp32", "fp64"]},
        "commands": {"nap": ["sh", "-c", "sleep 0.1 &"]},
    }
    cells = measure_sweep(sweep, tmp_path)
    assert list(cells.pairing) == ["turns"] * 2 and cells.time_s.min() >= 0.1


def test_metrics_are_read_from_the_output(tmp_path):
    script = "echo wrote 1 bytes; echo wrote 420 bytes; echo codec: lz >&2"
    patterns = {"size": r"wrote (\d+) bytes", "codec": r"^codec: (\w+)$", "lost": r"lost (\d+)"}
    sweep = {
        "matrix": {"framework": "command", "problem": "pack"},
        "commands": {"pack": {"run": ["sh", "-c", script], "metrics": patterns}},
    }
    (row,) = measure_sweep(sweep, tmp_path, repeats=2).itertuples()
    assert json.loads(row.metrics) == {"size": 420, "codec": "lz", "lost": None}
    assert "metrics.lost" in json.loads(row.notes) and "wrote 420" in (tmp_path / row.log).read_text()
