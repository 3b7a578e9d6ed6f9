"""Real environments, rebuilt from the store. The packages are wheels that are written here."""

import dataclasses
import json
import subprocess
import sys
import zipfile

import pytest
from cli_support import sweepstone, write
from project_support import Repository
from run_support import COSTLY_RUNNERS, measure_sweep

from sweepstone.analysis.history.proof import to_confirm
from sweepstone.analysis.history.regressions import check_run
from sweepstone.errors import SweepstoneError
from sweepstone.report.check import findings_markdown
from sweepstone.runs.active import ActiveRun, stored_plan
from sweepstone.runs.sides import with_sides
from sweepstone.slowdowns.explanation import Explanation
from sweepstone.store import Store

NAMES = ["alpha", "beta", "gamma", "delta", "omega"]
PROBLEM = f"""
    from sweepstone import Problem

    @Problem("chain").on("mine")
    def build(cell):
        modules = [__import__(name) for name in {NAMES}]
        return lambda: [module.work() for module in modules]
"""
BRIEF = {"repeats": 3, "samples": 5, "budget": 0.5, "resolution": "10%"}


def wheel(folder, name, version, count):
    path, about = folder / f"{name}-{version}-py3-none-any.whl", f"{name}-{version}.dist-info"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(f"{name}.py", f"def work():\n    return sum(i * i for i in range({count}))\n")
        archive.writestr(f"{about}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        archive.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{about}/RECORD", "")
    return f"{name} @ {path.as_uri()}"


def night(folder, version, counts, **options):
    wheels = [wheel(folder, name, version, counts.get(name, 1000)) for name in NAMES]
    sweep = {
        "name": "nights",
        "matrix": {"framework": "mine", "problem": "chain", "precision": "fp64"},
        "environments": {"mine": {"base": "numpy", "requirements": wheels}},
        "problems": ["chain.py"],
        "folder": str(folder),
    }
    write(folder, chain_py=PROBLEM)
    return measure_sweep(sweep, folder / "results", **BRIEF | options).iloc[0]


def explained(folder, row, *options):
    done = sweepstone("explain", row.run_id, row.cell_id, "--format=json", *options, cwd=folder)
    return json.loads(done.stdout)[0]


@pytest.mark.parametrize("runner", ["venv", pytest.param("docker", marks=pytest.mark.docker)])
@pytest.mark.slow
def test_of_five_upgraded_packages_the_slow_one_is_named(tmp_path, server, runner):
    night(tmp_path, "1.0", {}, runner=runner)
    found = explained(tmp_path, night(tmp_path, "2.0", {"delta": 21_000}, runner=runner))
    assert found["verdict"] == "code"
    assert [(cause["kind"], cause["names"]) for cause in found["causes"]] == [("package", ["delta"])]
    assert (found["profile"][0]["file"], found["profile"][0]["name"]) == ("delta.py", "work")


@pytest.mark.slow
def test_a_slow_commit_is_named(tmp_path, server):
    repository, commits = Repository(tmp_path / "project"), []
    for number in range(5):
        repository.set_work(20 if number < 2 else 80)
        commits.append(repository.commit(f"Change {number}"))
        if number in (0, 4):
            row = measure_sweep(repository.sweep, tmp_path / "results", **BRIEF).iloc[0]
    assert [cause["names"] for cause in explained(tmp_path, row)["causes"]] == [[commits[2]]]


def confirm(store, run, fault=None):
    """As the nightly flow does, without Prefect."""
    found = check_run(store, run, min_effect=0.25)
    sides, again = to_confirm(store, found)
    assert sides and not again
    plan = stored_plan(with_sides(store, run, sides))
    with (
        ActiveRun.new(plan, store.path, kind="confirmation", origin=run.run_id) as active,
        active.host() as host,
    ):
        if fault:
            raise fault
        for cell, result in zip(plan.cells, host.measure(plan.cells), strict=True):
            active.record(cell, result)
    return check_run(store, run, min_effect=0.25)


@pytest.mark.slow
def test_a_night_that_other_processes_slowed_is_no_regression(tmp_path):
    """The step takes many time slices, so it cannot slip between the others'."""
    counts, store = {"alpha": 200_000}, Store(tmp_path / "results")
    for _ in range(5):
        night(tmp_path, "1.0", counts)
    busy = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(16)]
    try:
        slow = store.resolve(night(tmp_path, "1.0", counts).run_id)
    finally:
        for process in busy:
            process.kill()
            process.wait()

    with pytest.raises(SweepstoneError):
        confirm(store, slow, SweepstoneError("the pool has no live worker"))
    (unconfirmed,) = check_run(store, slow, min_effect=0.25).unconfirmed
    assert "the pool has no live worker" in unconfirmed.unconfirmed
    found = confirm(store, slow)
    assert (len(found.machine), found.regressions, found.suspects) == (1, [], [])

    found = confirm(store, store.resolve(night(tmp_path, "2.0", {"alpha": 1_200_000}).run_id))
    (regression,) = found.regressions
    assert regression.new and regression.paired.low > 1
    assert "- work (alpha.py:1): " in findings_markdown(found).replace("\\", "")


NET = """
    import net, notes
    from sweepstone import Problem

    own = Problem(
        "own", reference=lambda cell: sum(range(net.COUNT)), metrics=lambda *_: {"count": net.COUNT}
    )
    own.on("python")(lambda cell: lambda: sum(range(net.COUNT)))
"""


def night_of_own_files(folder, count, notes="", **options):
    write(folder, own_py=NET, net_py=f"COUNT = {count}\n", notes_py=notes)
    spec = {"matrix": {"framework": "python", "problem": "own"}, "problems": "own.py", "folder": str(folder)}
    return measure_sweep(spec, folder / "results", **BRIEF | options).iloc[0]


@pytest.mark.parametrize("runner", COSTLY_RUNNERS)
@pytest.mark.slow
def test_of_two_edited_files_the_slow_one_is_named_and_each_side_has_its_own_reference(
    tmp_path, server, runner
):
    night_of_own_files(tmp_path, 1000, runner=runner)
    row = night_of_own_files(tmp_path, 30_000, "# Edited.\n", runner=runner)
    write(tmp_path, net_py="raise SystemExit")
    out = sweepstone("explain", row.run_id, row.cell_id, cwd=tmp_path).stdout
    assert "Cause: net.py was edited, +" in out and "notes.py" not in out
    assert "-COUNT = 1000\n  +COUNT = 30000" in out
    store = Store(tmp_path / "results")
    sides = store.cells(store.runs()[2].run_id)
    assert [(json.loads(side.metrics)["count"], side.check) for side in sides] == [
        (1000, "passed"),
        (30_000, "passed"),
    ]


def test_a_regression_in_a_young_series_stays_until_the_code_changes(tmp_path):
    store = Store(tmp_path / "results")

    def night(count):
        return store.resolve(night_of_own_files(tmp_path, count).run_id)

    good, bad = night(1000), night(30_000)
    (first,) = confirm(store, bad).regressions
    assert first.new and first.profiles
    (lasting,) = check_run(store, night(30_000), min_effect=0.25).regressions
    assert (lasting.new, lasting.nights, lasting.before, lasting.began) == (False, 2, good, bad)
    assert not check_run(store, night(1000), min_effect=0.25).regressions


def test_another_harness_is_no_refusal_but_a_tie_is_then_not_put_down_to_the_machine(tmp_path, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr("sweepstone.runners.parents.harness_hash", lambda: "earlier")
        night_of_own_files(tmp_path, 1000)
    night_of_own_files(tmp_path, 1000)
    store = Store(tmp_path / "results")
    good, run = store.runs()
    (row,) = store.cells(run.run_id)

    def carry_out(active):
        with active, active.host() as host:
            for cell, result in zip(active.plan.cells, host.measure(active.plan.cells), strict=True):
                active.record(cell, result)

    slow = dataclasses.replace(row, time_s=1.0)
    found = Explanation(store, run, slow, good, 1.0, None, print).explain(carry_out)
    assert found.blame == "undecided" and "the harness has changed" in found.not_undone
