"""Which code a cell of a project really runs."""

import json
import os

import pytest
from cli_support import sweepstone, table
from project_support import PYPROJECT, SWEEP, Repository, wheel_with
from run_support import COSTLY_RUNNERS, measure_sweep

from sweepstone.errors import InputError
from sweepstone.sweep import plan_sweep

EXTENSION = {
    "pyproject.toml": '[build-system]\nrequires = ["setuptools", "setuptools-scm"]\n'
    '[project]\nname = "tally"\ndynamic = ["version"]\n'
    'dependencies = ["numpy", "six"]\n[tool.setuptools_scm]\n',
    "setup.py": "from setuptools import Extension, setup\n"
    "setup(package_dir={'': 'src'}, packages=['tally'], ext_modules=[Extension('tally.fast', ['fast.c'])])\n",
    "src/tally/__init__.py": "import six\nfrom .fast import UNITS\n"
    "total = lambda n: sum(i * i for i in range(n))\n",
    "fast.c": """#include <Python.h>
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "fast", NULL, -1, NULL};
PyMODINIT_FUNC PyInit_fast(void) {
    PyObject *module = PyModule_Create(&definition);
    PyModule_AddIntConstant(module, "UNITS", 7);
    return module;
}
""",
}


@pytest.fixture
def repository(tmp_path):
    made = Repository(tmp_path / "a project")
    made.first = made.commit("First")
    return made


def metric(cells, name):
    assert set(cells.status) == {"ok"}, list(cells.reason)
    return [json.loads(text)[name] for text in cells.metrics]


@pytest.mark.parametrize("runner", COSTLY_RUNNERS)
def test_each_revision_runs_its_own_code_and_the_checkout_stays_as_it_is(repository, tmp_path, runner):
    repository.git("tag", "v1")
    repository.set_work(2)
    second = repository.commit("Second")
    repository.write({"tally/extra.py": "UNITS = 3\n"})
    with (repository.folder / "tally/__init__.py").open("a") as file:
        file.write("from .extra import UNITS\n")
    before = repository.contents()

    cells = measure_sweep(repository.sweep, tmp_path / "s", revision="v1,main,working-tree", runner=runner)

    assert metric(cells, "units") == [100, 2, 3]
    assert not any(str(repository.folder) in file for file in metric(cells, "file"))
    assert list(cells.revision) == ["v1", "main", "working-tree"]
    assert list(cells.commit[:2]) == [repository.first, second]
    assert cells.commit.nunique() == cells.cell_id.nunique() == 3
    assert set(cells.check) == {"passed"}
    assert cells.precision.isna().all()
    assert repository.contents() == before


@pytest.mark.parametrize("runner", COSTLY_RUNNERS)
@pytest.mark.slow
def test_a_compiled_project_gets_only_what_the_environment_lacks(repository, tmp_path, runner):
    repository.git("rm", "-rq", "tally")
    repository.write(
        EXTENSION
        | {
            "bench.py": "import sys; sys.path.insert(0, 'src')\n"
            + (repository.folder / "bench.py").read_text()
        }
    )
    repository.commit("Compile")
    repository.git("tag", "v2.5")

    cells = measure_sweep(repository.sweep, tmp_path / "s", runner=runner)

    assert metric(cells, "units") == [7]
    assert json.loads(cells.environment.iloc[0])["packages"]["tally"] == "2.5"
    installed = os.listdir(os.path.dirname(os.path.dirname(metric(cells, "file")[0])))
    assert "six.py" in installed
    assert "numpy" not in installed


@pytest.mark.slow
def test_a_command_runs_the_revisions_programs(repository, tmp_path):
    repository.set_work(5)
    sweep = {
        "matrix": {"framework": "command", "problem": ["script", "inline"], "revision": ["main", "."]},
        "commands": {"script": ["tally"], "inline": ["python", "-c", "import tally; tally.main()"]},
        "project": ".",
        "folder": str(repository.folder),
    }
    cells = measure_sweep(sweep, tmp_path / "s")
    logs = [(tmp_path / "s" / log).read_text() for log in cells.log]
    assert [log.partition("units ")[2].split()[0] for log in logs] == ["100", "5", "100", "5"]


@pytest.mark.slow
def test_a_module_that_only_the_head_has_is_not_lent_to_the_base(repository, tmp_path):
    bench = (repository.folder / "bench.py").read_text()
    repository.write(
        {
            "pyproject.toml": PYPROJECT + 'py-modules = ["newer"]\n',
            "newer.py": "",
            "bench.py": "import newer\n" + bench,
        }
    )
    cells = measure_sweep(repository.sweep, tmp_path / "s", revision="main,working-tree")
    assert list(cells.status) == ["error", "ok"]
    assert "this revision of the project has no module 'newer'" in cells.reason.iloc[0]


@pytest.mark.slow
def test_a_url_follows_its_branch_and_keeps_one_series(repository, tmp_path):
    repository.write({"sweep.yaml": SWEEP.replace("project: .", f"project: {repository.folder.as_uri()}")})
    first = measure_sweep(repository.sweep, tmp_path / "s")
    repository.set_work(4)
    second_commit = repository.commit("Second")
    second = measure_sweep(repository.sweep, tmp_path / "s")
    assert metric(first, "units") + metric(second, "units") == [100, 4]
    assert list(first.cell_id) == list(second.cell_id)
    assert list(second.commit) == [second_commit]


def test_a_store_in_the_checkout_is_no_change_to_it(repository):
    measure_sweep(repository.sweep, repository.folder / "results")
    assert plan_sweep(repository.sweep).project.commits == {"working-tree": repository.first}


def test_a_stored_sweep_keeps_its_commits_when_the_branch_moves(repository):
    plan = plan_sweep(repository.sweep, revision="main,working-tree")
    repository.set_work(4)
    repository.commit("Second")
    again = plan_sweep(plan.spec)
    assert (again.fingerprint, again.cells, again.project) == (plan.fingerprint, plan.cells, plan.project)
    assert plan_sweep(repository.sweep, revision="main,working-tree").fingerprint != plan.fingerprint


@pytest.mark.slow
def test_a_shallow_clone_builds_and_says_what_it_lacks(repository, tmp_path):
    repository.commit("Second")
    repository.git("clone", "--quiet", "--depth=1", repository.folder.as_uri(), tmp_path / "shallow")
    assert metric(measure_sweep(tmp_path / "shallow/sweep.yaml", tmp_path / "s"), "units") == [100]
    with pytest.raises(InputError, match=r"no revision 'HEAD~1'\. The clone is shallow"):
        plan_sweep(tmp_path / "shallow/sweep.yaml", revision="HEAD~1")


@pytest.mark.parametrize("revision", ["mian", "--all", "main..main", "^main", "main:bench.py"])
def test_what_is_not_one_commit_is_refused(repository, revision):
    with pytest.raises(InputError, match=r"sweep\.yaml:3:10: the project .* has no revision"):
        plan_sweep(repository.sweep, revision=revision)


def test_a_project_must_be_a_repository_and_revisions_need_one(tmp_path):
    sweep = {"matrix": {"framework": "numpy", "problem": "gemm"}}
    with pytest.raises(InputError, match="is not a git repository"):
        plan_sweep(sweep | {"project": str(tmp_path)})
    with pytest.raises(InputError, match="--revision: revisions need a project"):
        plan_sweep(sweep, revision="main")


def test_an_environment_cannot_take_a_built_in_name():
    with pytest.raises(InputError, match="'python' belongs to a built-in framework"):
        plan_sweep({"environments": {"python": {"base": "numpy"}}}, framework="python", problem="gemm")


@pytest.mark.parametrize(
    ("kind", "runner"),
    [
        ("branch", "venv"),
        *(pytest.param(kind, "venv", marks=pytest.mark.slow) for kind in ("folder", "wheel")),
        pytest.param("branch", "docker", marks=[pytest.mark.docker, pytest.mark.slow]),
    ],
)
@pytest.mark.slow
def test_a_requirement_that_has_moved_is_installed_again(repository, tmp_path, kind, runner):
    wheel = tmp_path / "tally-1.0-py3-none-any.whl"
    address = {
        "branch": f"git+{repository.folder.as_uri()}@main",
        "folder": repository.folder.as_uri(),
        "wheel": wheel.name,
    }
    (tmp_path / "bench.py").write_text((repository.folder / "bench.py").read_text())
    sweep = {
        "matrix": {"framework": "mine", "problem": "squares"},
        "problems": "bench.py",
        "environments": {"mine": {"base": "python", "requirements": f"tally @ {address[kind]}"}},
        "folder": str(tmp_path),
    }
    for units in (2, 3):
        repository.set_work(units)
        repository.commit("Move")
        wheel_with(wheel, units)
        before = repository.contents()
        assert metric(measure_sweep(sweep, tmp_path / "s", runner=runner), "units") == [units]
        assert repository.contents() == before


@pytest.mark.slow
def test_rerun_uses_the_files_and_the_commit_that_the_run_had(repository, tmp_path, server):
    quick = ("--repeats", "1", "--samples", "2")
    sweepstone("run", repository.sweep, "--revision", "main", *quick, cwd=tmp_path)
    (old,) = table(tmp_path / "results").itertuples()
    repository.set_work(4)
    repository.write({"bench.py": "raise SystemExit\n"})
    repository.commit("Second")

    done = sweepstone("rerun", "latest", old.cell_id, cwd=tmp_path)

    assert "bench.py changed since" in done.stderr
    cells = table(tmp_path / "results")
    assert metric(cells, "units") == [100, 100]
    assert set(cells.commit) == {repository.first}
    assert SWEEP.encode() in {path.read_bytes() for path in (tmp_path / "results/files").iterdir()}
