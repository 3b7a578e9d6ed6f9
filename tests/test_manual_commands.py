"""The commands on the pages that are no guide from start to end. test_guides.py follows the others."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import typer
from cli_support import sweepstone, table
from project_support import Repository

from sweepstone.cli.app import make_app

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BRIEF = ("--repeats", "3", "--samples", "3", "--warmup", "0", "--threads", "1")


def commands(page, **values):
    """The arguments of each command in the page's blocks. `values` stand in for its made-up words."""
    blocks = re.findall(r"```(?:sh|console)\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)
    lines = re.findall(r"(?m)^(?:\$ )?sweepstone (.*)", "".join(blocks))
    return [[values.get(word, word) for word in shlex.split(line, comments=True)] for line in lines]


@pytest.fixture
def here(tmp_path, monkeypatch, server):
    shutil.copytree(ROOT / "examples/gram", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_every_command_and_option_that_the_manual_names_exists():
    program, seen = typer.main.get_command(make_app([])), 0
    for page in PAGES:
        for name, rest in re.findall(r"(?m)(?:^|\$ |`)sweepstone ([a-z]+)([^`\n#]*)", page.read_text()):
            assert name in program.commands, f"{page.name}: {name}"
            known = {flag for own in program.commands[name].params for flag in own.opts + own.secondary_opts}
            assert set(re.findall(r"(?<= )--?[a-z][\w-]*", rest)) <= known | {"--help"}, (
                f"{page.name}: {rest}"
            )
            seen += 1
    assert seen > 50


@pytest.mark.parametrize("page", ["how-to/gpus.md", "reference/brian.md", "reference/spiking.md"])
def test_the_sweeps_that_take_hours_or_a_gpu_plan(page):
    plans = [sweepstone("plan", *words[1:]).stdout for words in commands(page) if words[0] == "run"]
    assert len(plans) == 2 and all(re.search(r"\d+ cells", plan) for plan in plans)


@pytest.mark.slow
@pytest.mark.timeout(1200)
@pytest.mark.parametrize(
    ("page", "cells"), [("reference/brian.md", 2), ("reference/load.md", 3), ("reference/problems.md", 4)]
)
def test_the_first_run_of_a_reference_page(here, page, cells):
    sweepstone(*commands(page)[0])
    assert list(table("results")["status"]) == ["ok"] * cells


@pytest.mark.slow
@pytest.mark.docker
@pytest.mark.timeout(1800)
def test_own_code_and_what_to_do_with_its_results(here):
    for words in (*commands("how-to/own-problems.md"), *commands("how-to/results.md")):
        sweepstone(*words)
    cells = table("results").query("runner == 'docker' and batch_size == 16").set_index("framework")
    assert cells["check"].to_dict() == {"torch": "passed", "jax": "passed"}
    assert "torch" in (here / "times.tex").read_text() and (here / "figure.pdf").exists()

    (profile,) = commands("how-to/profiles.md", CELL=cells.cell_id["torch"], OTHER=cells.cell_id["jax"])
    assert "under the profiler" in sweepstone(*profile).stdout
    resume, rerun = commands("reference/running.md")
    assert " passed " in sweepstone(*resume).stdout
    assert " passed " in sweepstone(rerun[0], cells.run_id["jax"], cells.cell_id["jax"][:8]).stdout


@pytest.mark.slow
def test_comparing_runs_and_frameworks(here):
    for _ in range(2):
        sweepstone("run", "sweep.yaml", "--framework", "torch,torch:compile", "--batch-size", "16", *BRIEF)
    for words in commands("how-to/compare.md")[:2]:
        assert "gram" in sweepstone(*words).stdout


@pytest.mark.slow
def test_comparing_and_gating_revisions(tmp_path, server):
    project = Repository(tmp_path / "tally")
    project.git("tag", "v1.4", project.commit("Start"))
    project.set_work(300)
    sweepstone("run", "sweep.yaml", "--revision", "main,working-tree", cwd=project.folder)
    assert "slower" in sweepstone(*commands("how-to/compare.md")[2], cwd=project.folder, expect=1).stdout
    project.git("commit", "--all", "--message", "Do more")
    assert "1 slower" in sweepstone(*commands("reference/gate.md")[0], cwd=project.folder, expect=1).stdout


def test_importing(tmp_path):
    (saved := tmp_path / ".benchmarks/Linux-CPython-3.13-64bit").mkdir(parents=True)
    shutil.copy(ROOT / "tests/analysis/fixtures/pytest.json", saved / "0001_main.json")
    sweepstone(*commands("how-to/importing.md")[0], cwd=tmp_path)
    assert set(table(tmp_path / "results")["framework"]) == {"python"}
