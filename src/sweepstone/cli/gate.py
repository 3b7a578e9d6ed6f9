"""`sweepstone gate`."""

import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sweepstone.cli.console import print_json, print_table
from sweepstone.cli.options import StoreOption
from sweepstone.cli.placement import PoolOption, slurm_jobs_options
from sweepstone.cli.sweep_options import sweep_options
from sweepstone.cli.verdicts import (
    VerdictFormat,
    VerdictFormatOption,
    exit_with,
    line,
    min_effect_option,
    say,
    several_runs,
)
from sweepstone.errors import InputError, SweepstoneError
from sweepstone.records.spec import SlurmJobs

if TYPE_CHECKING:
    from sweepstone.analysis.compare.verdicts import Change

_SWEEP = typer.Argument(
    help="A sweep file that has a `project`. Leave it out for this repository's asv or pytest suite.",
    show_default=False,
)


def _seconds(typed: str) -> float:
    from sweepstone.records.spelling.values import seconds_in

    if not (limit_s := seconds_in(typed.strip().lower())) or not 0 < limit_s < threading.TIMEOUT_MAX:
        raise InputError(f"--time-limit is a time above 0, such as 90 (seconds) or 10min, not {typed!r}.")
    return limit_s


_TIME_LIMIT = typer.Option(
    parser=_seconds, metavar="TIME", help="Stop after this long, such as 10min. What is left is undecided."
)


@sweep_options
@slurm_jobs_options
def gate(
    sweep: Annotated[str | None, _SWEEP] = None,
    *,
    options: dict[str, object],
    jobs: SlurmJobs | None,
    base: Annotated[str, typer.Option(metavar="REV", help="The revision to compare against.")],
    head: Annotated[str, typer.Option(metavar="REV", help="The revision to judge.")] = "working-tree",
    min_effect: Annotated[float, min_effect_option("2%")] = 0.02,
    time_limit: Annotated[float | None, _TIME_LIMIT] = None,
    restart: Annotated[bool, typer.Option("--restart", help="Do not take up an interrupted gate.")] = False,
    output_format: VerdictFormatOption = VerdictFormat.TABLE,
    store: StoreOption = None,
    pool: PoolOption = None,
) -> None:
    """Measure two revisions together. Exits with 1 if a cell is worse, and with 3 if one is undecided."""
    from sweepstone.analysis.compare.verdicts import Conclusion
    from sweepstone.analysis.profiles.comparison import StoredProfiles
    from sweepstone.cli.gate_progress import GateProgress
    from sweepstone.flows.start import configured_server
    from sweepstone.report import gate as report
    from sweepstone.report.changes import in_order
    from sweepstone.report.profiles.causes import with_causes
    from sweepstone.slowdowns.gate import Gate, Placement
    from sweepstone.store import Store
    from sweepstone.sweep.discovery.suites import discover_sweep
    from sweepstone.system.paths import store_dir

    if pool and jobs:
        raise InputError("give either --pool or --slurm.")
    if pool and not configured_server():
        raise SweepstoneError("--pool needs a server: start `sweepstone up`, or set PREFECT_API_URL.")
    chosen = sweep or discover_sweep(Path(), say)
    both: Gate | None = None
    is_late, is_cut_short = threading.Event(), False
    try:
        with (
            several_runs(lambda active: GateProgress(active, both)) as carry_out,
            _until(time_limit, is_late),
        ):
            both = Gate(chosen, base, head, options, min_effect, store_dir(store), say, Placement(pool, jobs))
            if not restart:
                both.take_up_unfinished()
            both.run(carry_out, find_causes=True)
    except KeyboardInterrupt:
        is_cut_short = True
        say(f"{'The time is up' if is_late.is_set() else 'Interrupted'}. The same command goes on from here.")
    if both is None:
        raise typer.Exit(int(Conclusion.UNDECIDED) if is_late.is_set() else 130)

    changes = in_order(both.judged())
    if both.first:
        changes = with_causes(StoredProfiles(Store(both.store), both.first.run_id), changes)
    names = [report.named(revision, commit) for revision, commit in both.commits.items()]
    if output_format is VerdictFormat.JSON:
        print_json(map(report.gate_object, changes))
    elif output_format is VerdictFormat.MARKDOWN:
        sys.stdout.write(report.gate_markdown(changes, names[0], names[1], min_effect))
    else:
        print_verdicts(changes, f"Base: {names[0]}   Head: {names[1]}")
        line(report.method(min_effect), "dim")
    if is_cut_short and not is_late.is_set():
        raise typer.Exit(130)
    exit_with(Conclusion.of(change.verdict for change in changes), report.headline(changes), output_format)


@contextmanager
def _until(limit_s: float | None, is_late: threading.Event) -> Iterator[None]:
    """The end of the time is an interruption, which every stage knows how to take."""

    def interrupt() -> None:
        is_late.set()
        os.kill(os.getpid(), signal.SIGTERM)

    timer = threading.Timer(limit_s or threading.TIMEOUT_MAX, interrupt)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def print_verdicts(changes: Sequence["Change"], title: str) -> None:
    from sweepstone.report import gate as report

    line(title, "bold")
    print_table(report.gate_table(changes))
    line("")
    for remark in report.remarks(changes):
        line(remark)
    for change in (change for change in changes if change.causes.lines):
        line(report.cause_heading(change), "bold")
        for text in change.causes.lines:
            line(f"  {text}")
