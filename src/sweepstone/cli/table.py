"""`sweepstone table`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from sweepstone.cli.console import note, out
from sweepstone.cli.options import MethodOption, RunArgument, StoreOption, WhereOption
from sweepstone.errors import InputError


class Format(StrEnum):
    table = "table"
    markdown = "markdown"
    csv = "csv"
    latex = "latex"


_SUFFIXES = {".txt": Format.table, ".md": Format.markdown, ".csv": Format.csv, ".tex": Format.latex}


def table(
    run: RunArgument = "latest",
    rows: Annotated[list[str] | None, typer.Option("--rows", help="Axes or parameters, with commas.")] = None,
    columns: Annotated[list[str] | None, typer.Option("--columns", help="Axes or parameters.")] = None,
    value: Annotated[
        list[str] | None,
        typer.Option(
            "--value",
            help="One or more of time, ratio, throughput, memory, energy, error, speed_up, efficiency, "
            "a metric, phases.NAME or a column.",
            show_default="time",
        ),
    ] = None,
    where: WhereOption = None,
    format: Annotated[
        Format | None, typer.Option("--format", case_sensitive=False, show_default="by the file's ending")
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="The file to write.")] = None,
    method: MethodOption = False,
    store: StoreOption = None,
) -> None:
    """One table of a run, along the axes that you choose."""
    from sweepstone.report import axes, table_formats, units
    from sweepstone.report.method import method as method_of
    from sweepstone.report.output import write_output
    from sweepstone.report.pivot import pivot
    from sweepstone.report.values import values_of
    from sweepstone.store import Store

    if not (format := format or (_SUFFIXES.get(output.suffix.lower()) if output else Format.table)):
        raise InputError(f"{output} ends in none of {', '.join(_SUFFIXES)}. Rename it, or give --format.")
    opened = Store(store)
    found = values_of(opened, measured := opened.resolve(run), where)
    down, across = ([axes.axis_named(name, found.rows) for name in axes.listed(o)] for o in (rows, columns))
    default = ["throughput", "time"] if axes.varies(found.rows, "streams") else ["time"]
    laid_out = pivot(found, [found.named(name) for name in axes.listed(value) or default], down, across)
    paragraph = units.printable(method_of(measured, found.rows)) if method else ""
    if format is Format.table:
        lines = list(table_formats.terminal(laid_out, styled=out.is_terminal and not output))
        if not output:
            out.print(*lines, *(["", paragraph] if method else []), sep="\n", soft_wrap=True)
            return
        text = "\n".join([*(line.plain for line in lines), *(["", paragraph] if method else []), ""])
    elif format is Format.csv:
        text = table_formats.as_csv(laid_out)
        if method:
            note(paragraph)
    else:
        write = table_formats.as_latex if format is Format.latex else table_formats.as_markdown
        text = write(laid_out, paragraph)
    if output:
        write_output(output, text.encode(errors="replace"), "the table")
        note(f"Wrote {output}")
    else:
        sys.stdout.write(text)
