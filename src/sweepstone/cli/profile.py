"""`sweepstone profile`."""

import json
import sys
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from sweepstone.cli.console import print_json, print_table
from sweepstone.cli.options import StoreOption
from sweepstone.cli.placement import PoolOption
from sweepstone.cli.verdicts import line, say, several_runs
from sweepstone.errors import InputError, SweepstoneError

if TYPE_CHECKING:
    from sweepstone.analysis.profiles.comparison import Profiles


class ProfileFormat(StrEnum):
    TABLE = "table"
    JSON = "json"
    MARKDOWN = "markdown"
    SPEEDSCOPE = "speedscope"


def profile(
    run: Annotated[str, typer.Argument(help="A run id, a unique prefix of one, `latest` or `previous`.")],
    cell: Annotated[str, typer.Argument(help="A cell id or a unique prefix of one.")],
    other: Annotated[
        str | None, typer.Argument(help="A rival, whose change from CELL is shown.", show_default=False)
    ] = None,
    memory: Annotated[bool, typer.Option("--memory", help="Show memory in place of time.")] = False,
    again: Annotated[bool, typer.Option("--again", help="Do not use a stored profile.")] = False,
    pool: PoolOption = None,
    output_format: Annotated[
        ProfileFormat, typer.Option("--format", case_sensitive=False, help="How to print.")
    ] = ProfileFormat.TABLE,
    store: StoreOption = None,
) -> None:
    """Say where a cell's time or memory goes, or where two cells of a group differ."""
    from sweepstone.report.profiles.tables import obstacles
    from sweepstone.runs.active import stored_cell
    from sweepstone.slowdowns.profiling import profile_now, refuse_unfit, stored_profiles
    from sweepstone.store import Store

    if memory and output_format is ProfileFormat.SPEEDSCOPE:
        raise InputError("--format speedscope is for time. Use --format json with --memory.")
    opened = Store(store)
    origin = opened.resolve(run)
    refuse_unfit(rows := [stored_cell(opened, origin, own) for own in (cell, other) if own is not None])
    if again or not (found := stored_profiles(opened, origin, rows, memory)):
        with several_runs() as carry_out:
            found = profile_now(opened, origin, rows, pool, carry_out)
    else:
        say(f"The profile is from {found.sides[0].row.run_id}. --again makes a new one.")
    reasons = obstacles(found, memory)
    if found.lines is None if memory else not found.views:
        raise SweepstoneError(" ".join(reasons) or "the profiler took no sample.")
    for reason in reasons:
        say(reason)
    _print(found, memory, output_format)


def _print(found: "Profiles", memory: bool, output_format: ProfileFormat) -> None:
    from sweepstone.report import units
    from sweepstone.report.profiles import objects, tables, words
    from sweepstone.report.tables import markdown

    if output_format is ProfileFormat.SPEEDSCOPE:
        print(json.dumps(objects.speedscope(found)))
        return
    if output_format is ProfileFormat.JSON:
        lines = (objects.line_object(own, found.diff) for own in found.lines or ())
        print_json(lines if memory else objects.time_objects(found))
        return
    title = units.workload_label(found.sides[-1].row)
    drawn = [tables.memory_table(found)] if memory else list(tables.time_tables(found))
    closing = "" if memory else words.slowdowns(found)
    if output_format is ProfileFormat.MARKDOWN:
        parts = [markdown.draw(table, comment=True).rstrip() for table in drawn]
        heading, closing = (markdown.escape(text, comment=True) for text in (title, closing))
        sys.stdout.write("\n\n".join(filter(None, [f"### {heading}", *parts, closing])) + "\n")
        return
    line(title, "bold")
    for table in drawn:
        print_table(table)
        line("")
    if closing:
        line(closing, "dim")
