"""`sweepstone run` and `sweepstone rerun`."""

import signal
from typing import TYPE_CHECKING, Annotated

import typer

from sweepstone.cli.console import note
from sweepstone.cli.options import StoreOption
from sweepstone.cli.placement import PoolOption, slurm_jobs_options
from sweepstone.cli.results import FormatOption, ResultsFormat, print_run
from sweepstone.cli.sweep_options import sweep_options
from sweepstone.harness.api.values import UserValue
from sweepstone.harness.protocol.status import Status
from sweepstone.records.spec import SlurmJobs

if TYPE_CHECKING:
    from sweepstone.runs.active import ActiveRun
    from sweepstone.store import Store

SHOWN_CELLS = 200


@sweep_options
@slurm_jobs_options
def run(
    sweep: Annotated[str | None, typer.Argument(help="A YAML file or a bundled sweep's name.")] = None,
    *,
    options: dict[str, UserValue],
    jobs: SlurmJobs | None,
    resume: Annotated[str | None, typer.Option(metavar="RUN", help="Finish an interrupted run.")] = None,
    pool: PoolOption = None,
    store: StoreOption = None,
    format: FormatOption = ResultsFormat.table,
) -> None:
    """Run a sweep: a YAML file, a bundled name, or options alone."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    from sweepstone.runs.active import open_run

    _carry_out(open_run(sweep, options, store, resume, pool, note, jobs), format)


def rerun(
    run: Annotated[str, typer.Argument(help="A run id, a unique prefix of one, `latest` or `previous`.")],
    cell: Annotated[str, typer.Argument(help="A cell id or a unique prefix of one.")],
    pool: PoolOption = None,
    store: StoreOption = None,
    format: FormatOption = ResultsFormat.table,
) -> None:
    """Run one stored cell again, with the settings it had, as a new run."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    from sweepstone.runs.active import ActiveRun
    from sweepstone.store import Store

    opened = Store(store)
    active = ActiveRun.rerun(opened, origin := opened.resolve(run), cell, pool)
    try:
        _carry_out(active, format)
    finally:
        _say_what_changed(opened, origin.run_id, active.run.run_id)


def _say_what_changed(store: "Store", old_run: str, new_run: str) -> None:
    from sweepstone.analysis.compare.changes import context_changes
    from sweepstone.report.text import printable

    before = {row.cell_id: row for row in store.cells(old_run)}
    for row in store.cells(new_run):
        if changes := context_changes(before[row.cell_id], row):
            note(printable(f"Changed since {old_run}: {'; '.join(changes)}"))


def _carry_out(active: "ActiveRun", format: ResultsFormat) -> None:
    from sweepstone.cli.progress import TerminalProgress
    from sweepstone.flows.start import start_flow
    from sweepstone.report.terminal import store_option
    from sweepstone.store import Store

    interrupted = False
    try:
        with active, TerminalProgress(active) as active.listener:
            count = len(active.pending())
            note(f"Run {active.run.run_id}: {count:,} cell{'s' * (count != 1)} to go")
            start_flow(active)
    except KeyboardInterrupt:
        interrupted = True
    print_run(Store(active.store), active.run, format, SHOWN_CELLS)
    if interrupted or active.stop.is_set():
        if active.statuses[Status.CANCELLED]:
            note(f"Continue with: sweepstone run --resume {active.run.run_id}{store_option(active.store)}")
        raise typer.Exit(130)
    if not active.succeeded:
        if not active.failures:
            note("Nothing was measured.", "red")
        raise typer.Exit(1)
