"""The gate on suites whose slowdowns an imitation of their tools would miss, and a gate that is cut short."""

import json
import os
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest
import yaml
from cli_support import sweepstone, table
from cluster_support import slurm
from fleet_support import Fleet
from project_support import PYPROJECT, Repository

from sweepstone.analysis.compare.verdicts import Conclusion
from sweepstone.measuring.loop import measure_groups
from sweepstone.runs.active import Listener
from sweepstone.slowdowns.gate import Gate
from sweepstone.store import Store
from sweepstone.sweep.discovery.suites import discover_sweep
from sweepstone.system.paths import cache_dir

PACKAGE = """
    import time

    TIMES = {times}

    def work():
        time.sleep(0.001 * TIMES)

    def save(path):
        with open(path, "w") as file:
            file.write(str(TIMES))

    def load(path):
        with open(path) as file:
            time.sleep(0.001 * int(file.read()))

    def rows():
        lazy = map(time.sleep, [0.001 * TIMES])
        return lazy if TIMES > 1 else list(lazy)

    async def fetch():
        work()
"""

FOR_PYTEST = """
    import sys, time
    import pytest
    import tally

    def bench_named(benchmark):
        benchmark(tally.work)

    def bench_stats(benchmark):
        benchmark(tally.work)
        assert benchmark.stats["mean"] < 1

    def bench_once(benchmark):
        pending = [tally.work] * 5
        benchmark.pedantic(lambda: [pending.pop()() for _ in list(pending)], rounds=1)

    def bench_file(benchmark):
        tally.save("sample.txt")
        benchmark(tally.load, "sample.txt")

    @pytest.mark.xfail(sys.platform == "win32", reason="elsewhere")
    def bench_xfail(benchmark):
        assert benchmark(lambda: tally.TIMES) == 1

    def bench_lazy(benchmark):
        assert list(benchmark(tally.rows)) == [None]

    @pytest.mark.parametrize("path", [tally.__file__])
    def bench_path(benchmark, path):
        benchmark(tally.work)

    @pytest.mark.parametrize("now", [time.time_ns()])
    def bench_unstable(benchmark, now):
        benchmark(tally.work)

    @pytest.mark.skip
    def bench_skipped(benchmark): ...
"""

FOR_ASV = """
    import tally

    async def time_fetch():
        await tally.fetch()

    def peakmem_held():
        b"x" * (tally.TIMES * 20_000_000)

    def mem_size():
        return [0] * (1000 * tally.TIMES)

    def track_count():
        return tally.TIMES

    def track_steady():
        return 7
"""


def carry_out(active):
    with active, active.host() as host:
        measure_groups(host, active.left_of(host.groups(active.cells)), active.record)
        active.writer.finish()


def project(folder, files):
    """Its working tree takes six times as long as `main`."""
    repository = Repository(folder)
    repository.sweep.unlink()
    repository.write({name: dedent(text) for name, text in files.items()})
    repository.write({"tally/__init__.py": dedent(PACKAGE.format(times=1))})
    repository.commit("First")
    repository.write({"tally/__init__.py": dedent(PACKAGE.format(times=6))})
    return repository


def gate_of(repository, store, notify=print, **options):
    sweep = discover_sweep(repository.folder, notify)
    options = {"repeats": 4, "samples": 3, "warmup": 0, **options}
    return Gate(sweep, "main", "working-tree", options, 0.5, store, notify)


def verdicts(changes):
    return {change.row.problem.rpartition(".")[2]: change.verdict for change in changes}


def test_no_slowdown_passes_for_the_way_its_suite_is_written(tmp_path):
    configuration = '[tool.pytest.ini_options]\npython_files = "bench_*.py"\npython_functions = "bench_*"\n'
    files = {"benchmarks/bench_all.py": FOR_PYTEST, "benchmarks/feeding.py": FOR_ASV}
    # What an earlier run of the tests has left must not be shared either.
    files |= {"pyproject.toml": PYPROJECT + configuration, ".gitignore": "sample.txt", "sample.txt": "1"}
    repository = project(tmp_path / "project", files)
    before = repository.contents()
    changes = gate_of(repository, tmp_path / "store").run(carry_out)

    slower = ["bench_named", "bench_stats", "bench_once", "bench_file", "bench_path", "time_fetch"]
    assert verdicts(changes) == dict.fromkeys(slower, "slower") | {
        "bench_xfail": "newly failing",
        "bench_lazy": "other work",
        "bench_unstable": "undecided",
        "bench_skipped": "skipped",
        "peakmem_held": "more memory",
        "mem_size": "worse",
        "track_count": "worse",
        "track_steady": "same",
    }
    rows = {change.row.problem.rpartition(".")[2]: change.old for change in changes}
    assert rows["bench_once"].time_s >= 0.005
    assert json.loads(rows["bench_path"].params) == {"case": "tally/__init__.py"}
    assert repository.contents() == before


INSIDE = {
    "tally/tests/__init__.py": "",
    "tally/tests/test_it.py": """
        from .. import work

        def test_a(benchmark):
            benchmark(work)

        def test_b(benchmark):
            assert benchmark(int) == 1
    """,
}


@pytest.mark.slow
def test_an_interrupted_gate_has_what_is_known_and_goes_on(tmp_path):
    """Its suite lies within the package, which must come from each revision all the same."""
    repository, store, heard = project(tmp_path / "project", INSIDE), tmp_path / "store", []
    first = gate_of(repository, store)

    class Interrupting(Listener):
        def cell_finished(self, cell, row):
            if known := first.hear(row):
                heard.append(known)
                raise KeyboardInterrupt

    def cut_short(active):
        active.listener = Interrupting()
        carry_out(active)

    with pytest.raises(KeyboardInterrupt):
        first.run(cut_short)
    ((change, is_final),) = heard
    assert change.ratio.value > 1.5 and not is_final
    assert verdicts(first.judged()) == {"test_a": "undecided", "test_b": "undecided"}
    assert Conclusion.of(change.verdict for change in first.judged()) == 3

    second = gate_of(repository, store, (said := []).append)
    second.take_up_unfinished()
    assert verdicts(second.run(carry_out)) == {"test_a": "slower", "test_b": "still failing"}
    assert any("Going on" in message for message in said)
    assert [run.kind for run in Store(store).runs()].count("run") == 1

    (third := gate_of(repository, store)).take_up_unfinished()
    assert third.first is None, "a gate that has ended begins anew"


RARE = """
    import itertools, time
    import tally

    CALLS = itertools.count(1)

    def time_flush():
        time.sleep(0.2 if tally.TIMES > 1 and next(CALLS) % 400 == 0 else 0.0004)

    def time_steady():
        time.sleep(0.0004)
"""


@pytest.mark.slow
def test_a_screening_does_not_pass_a_cost_that_lies_in_rare_calls(tmp_path, server):
    repository = project(tmp_path / "project", {"benchmarks/rare.py": RARE})
    options = ("--base=main", "--min-effect=40%", "--format=json")
    done = sweepstone("gate", *options, cwd=repository.folder, expect=1)
    found = {cell["problem"]: cell["verdict"] for cell in json.loads(done.stdout)}
    assert found["rare.time_flush"] == "slower" != found["rare.time_steady"]
    assert "Found benchmarks for asv: benchmarks" in done.stderr
    assert "time_flush b1: to be measured again" in done.stderr and "time_flush b1: slower" in done.stderr


@pytest.mark.slow
def test_the_time_limit_leaves_the_rest_undecided(tmp_path, server):
    endless = "import time\n\ndef time_endless():\n    time.sleep(500)\n"
    repository = project(tmp_path / "project", {"benchmarks/slow.py": endless})
    gate_of(repository, tmp_path / "store")  # So that the time does not run out while it is built.
    done = sweepstone("gate", "--base=main", "--time-limit=25s", cwd=repository.folder, expect=3)
    assert "The time is up" in done.stderr and "Undecided: 1 undecided" in done.stdout
    refused = sweepstone("gate", "--base=main", "--time-limit=soon", cwd=repository.folder, expect=2)
    assert "such as 90 (seconds) or 10min" in refused.stderr


@pytest.mark.slow
def test_the_action_gates_a_shallow_checkout_of_a_pull_request(tmp_path, server):
    origin = project(tmp_path / "origin", {"benchmarks/feeding.py": FOR_ASV})
    origin.git("switch", "--quiet", "--create", "change")
    origin.commit("Slow down")
    origin.git("switch", "--quiet", "--create", "merge", "main")
    origin.git("merge", "--quiet", "--no-ff", "--no-edit", "change")
    origin.git(
        "clone", "--quiet", "--depth=1", origin.folder.as_uri(), str(checkout := tmp_path / "checkout")
    )
    (tmp_path / "sweepstone").mkdir()
    (tmp_path / "sweepstone/tool").symlink_to(sys.prefix)

    action = yaml.safe_load((Path(__file__).parents[2] / "action.yml").read_text())
    (step,) = (step for step in action["runs"]["steps"] if step.get("id") == "gate")
    variables = dict.fromkeys(step["env"], "") | {
        "PYTHON": sys.executable,
        "MIN_EFFECT": "50%",
        "TIME_LIMIT": action["inputs"]["time-limit"]["default"],
        "ARGUMENTS": "--problem *.track_*\n--repeats 3",
        "SWEEPSTONE_CACHE": tmp_path / "cache",
        "GITHUB_REF": "refs/pull/1/merge",
        "GITHUB_SHA": origin.git("rev-parse", "HEAD"),
        "GITHUB_STEP_SUMMARY": tmp_path / "summary",
        "GITHUB_OUTPUT": tmp_path / "output",
        "RUNNER_TEMP": tmp_path,
    }
    command = ["bash", "-eo", "pipefail", "-c", step["run"]]
    done = subprocess.run(command, cwd=checkout, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 1, done.stderr
    assert (tmp_path / "summary").read_text().startswith("### Benchmarks. Failed: 1 worse, 1 same.")
    assert (tmp_path / "output").read_text().startswith("environments=")
    assert len([*(tmp_path / "cache/venvs").glob("*/sweepstone-ready")]) == 1


def assert_gated_elsewhere(folder, option, variables):
    repository = project(folder / "project", INSIDE)
    repository.commit("Slow down")
    words = ("--base=HEAD^", "--head=HEAD", "--repeats=5", "--samples=5", "--min-effect=50%", "--format=json")
    done = sweepstone("gate", *words, *option, cwd=repository.folder, env=variables, expect=1)
    assert [cell["verdict"] for cell in json.loads(done.stdout)] == ["still failing", "slower"]
    cells = table(repository.folder / "results")
    assert cells.run_id.nunique() > 1 and cells.worker.notna().all()


@pytest.mark.slow
def test_a_pool_measures_and_confirms(tmp_path):
    with Fleet(tmp_path / "fleet") as fleet:
        fleet.variables = {"SWEEPSTONE_CACHE": cache_dir()}
        fleet.up("--no-worker")
        fleet.worker("one", "lab", "venv").wait_for("serves the pool")
        assert_gated_elsewhere(tmp_path, ["--pool=lab"], fleet.host("launcher"))


@pytest.mark.slow
def test_slurm_measures_and_confirms(tmp_path, tmp_path_factory, server):
    with slurm(tmp_path_factory.mktemp("slurm")) as (variables, _):
        assert_gated_elsewhere(tmp_path, ["--slurm=lab", "--slurm-cpus=1", "--runner=venv"], variables)
