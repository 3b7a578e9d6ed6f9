"""`sweepstone import`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from sweepstone.cli.console import note, out
from sweepstone.cli.options import StoreOption


class Decimal(StrEnum):
    POINT = "point"
    COMMA = "comma"


class DateOrder(StrEnum):
    DAY_FIRST = "day-first"
    MONTH_FIRST = "month-first"


def importing(
    file: Annotated[
        Path, typer.Argument(help="A CSV file with the columns framework, problem, started_at and time_s.")
    ],
    decimal: Annotated[
        Decimal | None, typer.Option(help="The decimal mark, if the file leaves 1,234 open to doubt.")
    ] = None,
    dates: Annotated[
        DateOrder | None,
        typer.Option(help="The order of dates, if the file leaves 01/02/2026 open to doubt."),
    ] = None,
    store: StoreOption = None,
) -> None:
    """Add earlier results from a CSV file to the store."""
    from sweepstone.report.findings import counted
    from sweepstone.store import Store
    from sweepstone.store.importing.csv_file import import_csv

    result = import_csv(
        Store(store), file, decimal.value if decimal else None, dates.value if dates else None
    )
    for warning in result.warnings:
        note(f"Warning: {warning}", "yellow")
    message = f"Imported {counted(result.added, 'row')}"
    if result.runs:
        span = result.runs[0] if len(result.runs) == 1 else f"{result.runs[0]} to {result.runs[-1]}"
        message += f" into {counted(len(result.runs), 'run')} ({span})"
    out.print(
        f"{message}; {result.known:,} already there." if result.known else f"{message}.", soft_wrap=True
    )
