"""The two commands, on slowdowns that are too large for a busy host to hide."""

import json
import signal

import pytest
from cli_support import Background, sweepstone, table, write
from project_support import PYPROJECT, SWEEP, Repository

QUICK = ("--repeats", "8", "--min-time", "0.03", "--min-effect", "50%")

SUITE = """
    import tally

    def test_total(benchmark):
        assert benchmark(tally.total, 50) == 40425

    def test_newer(benchmark):
        benchmark(tally.newer)

    def test_older(benchmark):
        assert benchmark(lambda: tally.UNITS) == 100
"""


@pytest.fixture
def repository(tmp_path, server):
    made = Repository(tmp_path / "project")
    made.first = made.commit("First")
    return made


def test_gate_fails_for_a_confirmed_slowdown_and_passes_without(repository, tmp_path):
    passed = sweepstone("gate", repository.sweep, "--base", "main", *QUICK, "--format=markdown", cwd=tmp_path)
    assert passed.stdout.startswith("### Benchmarks. Passed")

    repository.set_work(400)
    done = sweepstone(
        "gate", repository.sweep, "--base", "main", *QUICK, "--format=json", cwd=tmp_path, expect=1
    )
    (cell,) = json.loads(done.stdout)
    assert (cell["verdict"], cell["base_commit"], cell["revision"]) == (
        "slower",
        repository.first,
        "working-tree",
    )
    assert cell["rounds"] >= 16
    assert 1.5 < cell["ratio_ci_low"] < cell["ratio"]
    assert (cell["causes"][0]["file"], cell["causes"][0]["name"]) == ("tally/__init__.py", "total")

    compare = ("compare", "--fail-on", "slower", "--format", "markdown", "--revision")
    assert (
        "**slower**"
        in sweepstone(*compare, f"{repository.first[:7]},working-tree", cwd=tmp_path, expect=1).stdout
    )
    assert "faster" in sweepstone(*compare, "working-tree,main", cwd=tmp_path).stdout
    assert "Did you mean 'main'" in sweepstone(*compare, "mian,main", cwd=tmp_path, expect=2).stderr
    sweepstone("report", cwd=tmp_path)
    assert any("python@working-tree" in page.read_text() for page in tmp_path.rglob("*.html"))


@pytest.mark.slow
def test_gate_tells_a_new_benchmark_from_a_newly_failing_one(repository, tmp_path):
    write(repository.folder, sweep_yaml="project: .\nsuites: test_it.py", test_it_py=SUITE)
    with (repository.folder / "tally/__init__.py").open("a") as file:
        file.write("newer = lambda: 1\nUNITS = 99\n")
    done = sweepstone(
        "gate", repository.sweep, "--base", "main", *QUICK, "--format=json", cwd=tmp_path, expect=1
    )
    verdicts = {cell["problem"]: cell["verdict"] for cell in json.loads(done.stdout)}
    assert verdicts.pop("test_it.test_total") in ("same", "not slower", "borderline")
    assert verdicts == {"test_it.test_newer": "new", "test_it.test_older": "newly failing"}
    sweepstone("gate", repository.sweep, "--base", "main", *QUICK, "--problem=*newer", cwd=tmp_path)


HUNGRY = """
    import tally
    from sweepstone import Problem

    @Problem("hungry").on("python")
    def build(cell):
        if cell.batch_size > tally.FITS:
            raise MemoryError
        return lambda: tally.total(300)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("units", "fits", "verdict"), [(300, 4, "slower"), (300, 2, "smaller batch"), (100, 2, "smaller batch")]
)
def test_under_max_revisions_meet_at_the_size_that_both_fit(repository, tmp_path, units, fits, verdict):
    def set_package(units, fits):
        repository.set_work(units)
        with (repository.folder / "tally/__init__.py").open("a") as file:
            file.write(f"FITS = {fits}\n")

    write(repository.folder, bench_py=HUNGRY, sweep_yaml=SWEEP.replace("squares", "hungry"))
    set_package(100, 4)
    repository.commit("Fit four")
    set_package(units, fits)
    options = ("--batch-size=max", "--memory-limit=1GiB", "--format=json")
    done = sweepstone("gate", repository.sweep, "--base", "main", *QUICK, *options, cwd=tmp_path, expect=1)
    (cell,) = json.loads(done.stdout)
    assert (cell["verdict"], cell["batch_size"], cell["ratio"] > 2) == (verdict, fits, units == 300)


@pytest.mark.slow
def test_a_cell_that_this_host_cannot_run_is_undecided(repository, tmp_path):
    options = ("--batch-size=1,max", "--format=json")
    done = sweepstone("gate", repository.sweep, "--base", "main", *QUICK, *options, cwd=tmp_path, expect=3)
    assert [cell["status"] for cell in json.loads(done.stdout) if cell["verdict"] == "undecided"] == [
        "skipped"
    ]


def test_a_head_that_does_not_build_shows_its_log(repository, tmp_path):
    repository.write({"setup.py": "raise SystemExit('error: no compiler for this')\n"})
    done = sweepstone("gate", repository.sweep, "--base", "main", cwd=tmp_path, expect=1)
    assert "the project does not build at the working tree: error: no compiler for this" in done.stderr
    with open(done.stderr.rpartition("log is ")[2].strip()) as log:
        assert "no compiler for this" in log.read()


@pytest.mark.slow
def test_bisect_follows_a_merge_and_goes_on_after_an_interruption(repository, tmp_path):
    repository.git("switch", "--quiet", "--create", "side")
    repository.commit("Prepare")
    repository.set_work(400)
    slow = repository.commit("Do more")
    repository.git("switch", "--quiet", "main")
    repository.write({"README": "Tally"})
    repository.commit("Describe")
    repository.git("merge", "--quiet", "--no-edit", "side")
    command = (
        "bisect",
        repository.sweep,
        "--good",
        repository.first,
        "--bad",
        "main",
        *QUICK,
        "--format=json",
    )

    with Background(*command, cwd=tmp_path) as first:
        first.wait_for("commits left")
        first.process.send_signal(signal.SIGINT)
        first.finish(expect=130)
    done = sweepstone(*command, cwd=tmp_path)

    assert "Going on with the bisection" in done.stderr
    (found,) = json.loads(done.stdout)
    assert (found["commit"], found["subject"], found["range"]) == (slow, "Do more", [slow])
    assert (table(tmp_path / "results").run_id == found["run_id"]).sum() == 2


@pytest.mark.slow
def test_bisect_names_a_range_around_a_commit_that_does_not_build(repository, tmp_path):
    repository.write({"pyproject.toml": "[broken"})
    broken = repository.commit("Break the build")
    repository.write({"pyproject.toml": PYPROJECT})
    repository.set_work(400)
    slow = repository.commit("Do more")

    done = sweepstone("bisect", repository.sweep, "--good", repository.first, *QUICK, cwd=tmp_path)

    assert f"one of these\n  {broken} Break the build\n    skipped: the project does not build" in done.stdout
    assert f"  {slow} Do more" in done.stdout
    swapped = sweepstone(
        "bisect", repository.sweep, "--good", slow, "--bad", repository.first, cwd=tmp_path, expect=2
    )
    assert "is no ancestor" in swapped.stderr
