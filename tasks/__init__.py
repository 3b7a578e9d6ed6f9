"""Prefect tasks: prepare an environment, run a cell, aggregate a run."""

from sweepstone.tasks.aggregation import aggregate
from sweepstone.tasks.cell import run_cell
from sweepstone.tasks.environment import prepare_environment

__all__ = ["aggregate", "prepare_environment", "run_cell"]
