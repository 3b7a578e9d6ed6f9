"""Measuring a sweep in the test's own process, with real runners and without Prefect."""

import pytest
from cli_support import table

from sweepstone.runners.launch import Launch
from sweepstone.sweep import plan_sweep

RUNNERS = ["venv", pytest.param("docker", marks=pytest.mark.docker)]


def measure_sweep(sweep, store, **options):
    """The run's cells, as pandas reads them."""
    options = {"repeats": 1, "samples": 2, "warmup": 0, "threads": 1, **options}
    with Launch.new(plan_sweep(sweep, **options), store) as launch, launch.bench() as bench:
        for cell in launch.cells:
            launch.record(cell, bench.measure(cell))
        launch.writer.finish()
    cells = table(store)
    return cells[cells.run_id == launch.run.run_id]
