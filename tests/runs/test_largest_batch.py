"""`batch_size: max` over the revisions of a real project."""

import json
import subprocess
from dataclasses import replace

import pytest
from cli_support import write
from outcome_support import ok_row
from run_support import measure_sweep

from sweepstone.harness.protocol.status import Status
from sweepstone.measuring.largest_batch import at_largest_batch
from sweepstone.records.identity import largest_batch_of
from sweepstone.records.result import CellResult
from sweepstone.records.settings import Settings
from sweepstone.sweep import plan_sweep

PROJECT = """
    [build-system]
    requires = ["setuptools"]
    build-backend = "setuptools.build_meta"
    [project]
    name = "roomy"
    version = "1"
    [tool.setuptools]
    py-modules = ["roomy"]
"""
STEPS = """
    from sweepstone import Problem

    @Problem("limited").on("numpy")
    def build(cell):
        import roomy

        if cell.batch_size > roomy.MOST:
            raise MemoryError
        return lambda: sum(range(1000))
"""


@pytest.mark.slow
def test_revisions_are_paired_at_the_size_that_all_fit_and_a_broken_one_spoils_nothing(tmp_path):
    def git(*arguments):
        who = ("-c", "user.name=test", "-c", "user.email=test@example.org")
        subprocess.run(["git", *who, *arguments], cwd=tmp_path / "project", check=True, capture_output=True)

    for tag, most in {"broken": 0, "base": 4, "head": 2}.items():
        write(tmp_path / "project", pyproject_toml=PROJECT, roomy_py=f"MOST = {most}")
        for command in (["init"], ["add", "."], ["commit", "-m", tag], ["tag", tag]):
            git(*command)
    sweep = """
        matrix: {framework: numpy, problem: limited, batch_size: max, revision: [broken, base, head]}
        project: project
        problems: [steps.py]
        measure: {memory_limit: 1GiB}
    """
    write(tmp_path, steps_py=STEPS, sweep_yaml=sweep)
    cells = measure_sweep(tmp_path / "sweep.yaml", tmp_path / "results", repeats=2).set_index("revision")
    broken, base, head = cells.loc[["broken", "base", "head"]].itertuples()
    assert [row.status for row in (broken, base, head)] == ["oom", "ok", "ok"], list(cells.reason)
    assert [row.batch_size for row in (broken, base, head)] == [1, 2, 2]
    assert [json.loads(row.metrics)["largest_batch_size"] for row in (broken, base, head)] == [None, 4, 2]
    assert (head.pairing, head.baseline_cell_id) == ("turns", base.cell_id) and head.relative_time > 0
    assert json.loads(base.notes)["batch_size"].startswith("it fits 4, and is measured at the size that all")


@pytest.mark.parametrize(("pairing", "together"), [("auto", 2), ("none", 1)])
def test_a_size_that_fits_only_in_its_trial_takes_all_revisions_a_step_back(pairing, together):
    (cell,) = plan_sweep(framework="numpy", problem="gemm", batch_size="max").cells
    cells, settings, counts = [replace(cell, revision=name) for name in "ab"], Settings(pairing=pairing), []

    def measure(cells, rows, given):
        most = {"a": 40, "b": 19 if given is settings else 20}
        counts.append(len(cells))
        return [
            CellResult(
                replace(row, status=Status.OK if cell.batch_size <= most[cell.revision] else Status.OOM)
            )
            for cell, row in zip(cells, rows, strict=True)
        ]

    rows = [result.row for result in at_largest_batch(measure, cells, [ok_row(), ok_row()], settings)]
    assert [(row.batch_size, largest_batch_of(row)) for row in rows] == [(19, 40), (19, 19)]
    assert counts[-1] == together
