"""`sweepstone report`."""

from pathlib import Path
from typing import Annotated

import typer

from sweepstone.cli.console import out
from sweepstone.cli.options import StoreOption


def report(
    run: Annotated[
        str | None,
        typer.Argument(
            help="A run id, a unique prefix of one, `latest` or `previous`.",
            show_default="the latest that is no rerun",
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The file to write.", show_default="report.html in the store"),
    ] = None,
    store: StoreOption = None,
) -> None:
    """Write one HTML file, with charts, that works offline."""
    from sweepstone.report.html import write_report
    from sweepstone.store import Store

    opened = Store(store)
    output = output or opened.path / "report.html"
    write_report(opened, output, opened.resolve(run) if run else None)
    out.print(f"Wrote {output}", soft_wrap=True)
