"""From a sweep file and options to the cells that it means."""

from sweepstone.sweep.model import Environment, Plan, PlannedCell, Runner, Schedule, Settings
from sweepstone.sweep.planning import bundled_sweeps, names_in, plan_sweep
from sweepstone.sweep.sweep_file import sweep_schema

__all__ = [
    "Environment",
    "Plan",
    "PlannedCell",
    "Runner",
    "Schedule",
    "Settings",
    "bundled_sweeps",
    "names_in",
    "plan_sweep",
    "sweep_schema",
]
