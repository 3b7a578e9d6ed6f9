"""The options that send a run to a pool or to Slurm."""

import inspect
from typing import Annotated

import typer

from sweepstone.cli.option_groups import Command, with_group
from sweepstone.errors import InputError
from sweepstone.harness.api.values import UserValue
from sweepstone.records.spec import SlurmJobs

PoolOption = Annotated[str | None, typer.Option(help="Run on the workers of this pool instead of here.")]


def _for_slurm(metavar: str, text: str) -> object:
    return typer.Option(metavar=metavar, help=text, show_default=False, rich_help_panel="Slurm")


def _jobs(
    slurm: Annotated[str | None, _for_slurm("PARTITION", "Run in jobs of this Slurm partition.")] = None,
    slurm_gpus: Annotated[str | None, _for_slurm("[TYPE:]N", "GPUs for each job.")] = None,
    slurm_time: Annotated[int | None, _for_slurm("MINUTES", "Each job's time limit. Default: 60.")] = None,
    slurm_account: Annotated[str | None, _for_slurm("NAME", "The account to charge.")] = None,
    slurm_cpus: Annotated[int | None, _for_slurm("N", "Cores for each job.")] = None,
    slurm_memory: Annotated[str | None, _for_slurm("SIZE", "Memory for each job, such as 32G.")] = None,
    slurm_jobs: Annotated[int | None, _for_slurm("N", "The most jobs at once. Default: 4.")] = None,
) -> SlurmJobs | None:
    from sweepstone.dispatch.slurm_options import slurm_options

    asked = {
        "gpus": slurm_gpus,
        "time_min": slurm_time,
        "account": slurm_account,
        "cpus": slurm_cpus,
        "memory": slurm_memory,
        "jobs": slurm_jobs,
    }
    given: dict[str, UserValue] = {name: value for name, value in asked.items() if value is not None}
    if given and not slurm:
        raise InputError("the options for Slurm's jobs need --slurm PARTITION.")
    return slurm_options(slurm, **given) if slurm else None


def slurm_jobs_options(command: Command) -> Command:
    """Add Slurm's options to a command. Its argument `jobs` gets what they ask for."""
    return with_group(command, "jobs", inspect.signature(_jobs).parameters.values(), _jobs)
