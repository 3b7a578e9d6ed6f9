"""What can move is resolved once a run, and the store has what it takes to measure a run's code again."""

import dataclasses
import json
import shutil

import pytest
from project_support import PROBLEMS, Repository, serving, wheel_with
from run_support import measure_sweep

from sweepstone.environments.preparing import Environments
from sweepstone.environments.tools import BuildError
from sweepstone.errors import InputError
from sweepstone.measuring.loop import measure_groups
from sweepstone.runs.active import ActiveRun, open_run, plan_as_it_was
from sweepstone.store import Store
from sweepstone.sweep import plan_sweep
from sweepstone.system.git import Repository as GitRepository


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SWEEPSTONE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def release(tmp_path, monkeypatch):
    """Publishes a version of `tally`, on an index that is asked first."""
    (folder := tmp_path / "index/tally").mkdir(parents=True)
    with serving(folder.parent) as address:
        monkeypatch.setenv("UV_INDEX", f"http://{address}")
        yield lambda major: wheel_with(folder / f"tally-{major}.0-py3-none-any.whl", major, f"{major}.0")


def needing(write, requirement):
    write("bench.py", PROBLEMS)
    sweep = {"matrix": {"framework": "mine", "problem": "squares"}, "problems": "bench.py"}
    own = {"mine": {"base": "python", "requirements": requirement}}
    return write("sweep.yaml", json.dumps(sweep | {"environments": own}))


def pins(plan):
    return list(Environments("venv", print, plan=plan).resolve(plan.environments["mine"], "cpu").values())


def units_of_rerun(path):
    store = Store(path)
    (row,) = store.cells((run := store.resolve("latest")).run_id)
    with ActiveRun.rerun(store, run, row.cell_id) as active, active.host() as host:
        measure_groups(host, host.groups(active.cells), active.record)
    (again,) = Store(path).cells(active.run.run_id)
    assert again.status == "ok", again.reason
    return json.loads(again.metrics)["units"]


@pytest.mark.slow
def test_a_new_run_meets_a_new_release_and_a_rerun_does_not(write, release, tmp_path):
    sweep = needing(write, "tally>=1")
    release(1)
    measure_sweep(sweep, tmp_path / "results")
    release(2)
    assert units_of_rerun(tmp_path / "results") == 1
    assert json.loads(measure_sweep(sweep, tmp_path / "results").metrics.iloc[0])["units"] == 2


@pytest.mark.slow
def test_a_resumed_run_and_its_shards_keep_the_release(write, release, tmp_path):
    sweep = needing(write, "tally")
    release(1)
    with open_run(sweep, {}, tmp_path / "results", None, None) as begun:
        release(2)
    shard = plan_sweep(begun.plan.spec)
    assert shard.fingerprint == plan_sweep(sweep).fingerprint
    with open_run(None, {}, tmp_path / "results", "latest", None) as resumed:
        assert pins(resumed.plan) == pins(shard) == ["tally==1.0"]
    assert pins(plan_sweep(sweep)) == ["tally==2.0"]


def test_a_range_keeps_its_bounds_and_extras_and_is_not_held_by_the_lock(write, release, tmp_path):
    for major in (1, 2, 3):
        release(major)
    plan = plan_sweep(needing(write, ["tally[x]<3", "pytest<8.3", "absent; sys_platform == 'win32'"]))
    assert pins(plan) == ['absent; sys_platform == "win32"', "pytest==8.2.2", "tally[x]==2.0"]


def test_an_index_out_of_reach_is_named(write, tmp_path, monkeypatch):
    with serving(tmp_path, lambda request: request.send_error(503)) as address:
        monkeypatch.setenv("UV_INDEX", f"http://{address}")
        monkeypatch.setenv("UV_HTTP_RETRIES", "0")
        with pytest.raises(BuildError, match="newest release of tally>=1: the package index is out of reach"):
            pins(plan_sweep(needing(write, "tally>=1")))
        assert pins(plan_sweep(needing(write, "tally==1.0"))) == ["tally==1.0"]


@pytest.mark.slow
def test_a_working_tree_outlasts_the_cache(tmp_path, cache):
    repository = Repository(tmp_path / "repository")
    repository.commit("First")
    repository.set_work(3)
    measure_sweep(repository.sweep, tmp_path / "results", runner="local")
    repository.set_work(4)
    shutil.rmtree(cache)
    assert units_of_rerun(tmp_path / "results") == 3


def test_resume_and_the_sides_of_explain_bring_back_their_working_trees(tmp_path, cache):
    repository, commits = Repository(tmp_path / "repository"), []
    for work in (3, 4):  # It has no commit of its own yet.
        repository.set_work(work)
        with open_run(repository.sweep, {}, tmp_path / "results", None, None) as active:
            commits += active.plan.project.commits.values()
    repository.set_work(5)
    has, store = GitRepository.open(str(repository.folder)).has, Store(tmp_path / "results")

    shutil.rmtree(cache)
    with open_run(None, {}, store.path, active.run.run_id, None):
        assert [*map(has, commits)] == [False, True]

    (row,) = store.cells(active.run.run_id)
    sides = {row.cell_id: {"earlier": {"packages": [], "commit": commits[0]}}}
    plan_as_it_was(store, active.run, dataclasses.replace(row, device="cpu"), sides)
    assert has(commits[0])


@pytest.mark.slow
def test_a_local_requirement_outlasts_the_cache(write, tmp_path, cache, monkeypatch):
    repository = Repository(tmp_path / "library")
    measure_sweep(needing(write, "tally @ ./library"), tmp_path / "results")
    repository.set_work(4)
    shutil.rmtree(cache)
    monkeypatch.setenv("SWEEPSTONE_CACHE", str(tmp_path / "another"))
    assert units_of_rerun(tmp_path / "results") == 100


def test_code_with_a_credential_is_not_kept(write, tmp_path):
    repository = Repository(tmp_path / "library")
    repository.commit("First")
    repository.write({".env": "DATABASE=postgresql://me:opensesame@db/x"})
    for sweep in (repository.sweep, needing(write, "tally @ ./library")):
        with (
            pytest.warns(UserWarning, match=r"\.env has a credential"),
            ActiveRun.new(plan_sweep(sweep), tmp_path / "results") as active,
        ):
            assert not active.run.kept


@pytest.mark.filterwarnings("ignore:the store keeps no copy", "ignore:bench.py changed")
def test_a_rerun_takes_a_file_that_was_not_kept_from_its_place(write, tmp_path):
    write("settings.ini", "https://me:opensesame@example.org")
    write("bench.py", "from sweepstone import Problem\nProblem('p').on('numpy')(lambda cell: lambda: 1)")
    sweep = {"problems": "bench.py", "files": "settings.ini"}
    with ActiveRun.new(plan_sweep(sweep, framework="numpy", problem="p"), tmp_path / "results") as active:
        pass
    store = Store(tmp_path / "results")
    (row,) = store.cells(active.run.run_id)
    write("bench.py", "raise SystemExit")
    assert plan_as_it_was(store, active.run, row).digests == active.plan.digests
    write("settings.ini", "")
    with pytest.raises(InputError, match=r"settings\.ini has changed .* the store has no copy"):
        plan_as_it_was(store, active.run, row)
