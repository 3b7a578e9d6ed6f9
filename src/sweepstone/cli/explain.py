"""`sweepstone explain`."""

from typing import TYPE_CHECKING, Annotated

import typer

from sweepstone.cli.console import print_json
from sweepstone.cli.listing import FormatOption, TableOrJson
from sweepstone.cli.options import RunArgument, StoreOption
from sweepstone.cli.placement import PoolOption
from sweepstone.cli.verdicts import line, min_effect_option, say, several_runs

if TYPE_CHECKING:
    from sweepstone.slowdowns.explanation import Explained


def explain(
    run: RunArgument,
    cell: Annotated[str, typer.Argument(help="A cell id or a unique prefix of one.")],
    good: Annotated[
        str | None,
        typer.Option(metavar="RUN", help="The run to hold it against.", show_default="as in check"),
    ] = None,
    min_effect: Annotated[float, min_effect_option("5%")] = 0.05,
    pool: PoolOption = None,
    output_format: FormatOption = TableOrJson.table,
    store: StoreOption = None,
) -> None:
    """Measure a slow cell against its last good night's code, and name the file, package or commit."""
    from sweepstone.report.changes import ratio_keys
    from sweepstone.runs.active import stored_cell
    from sweepstone.slowdowns.explanation import Explanation, last_good_run
    from sweepstone.store import Store

    opened = Store(store)
    row = stored_cell(opened, night := opened.resolve(run), cell)
    before = opened.resolve(good) if good else last_good_run(opened, night, row)
    explanation = Explanation(opened, night, row, before, min_effect, pool, say)
    with several_runs() as carry_out:
        found = explanation.explain(carry_out)
    if output_format is TableOrJson.table:
        _print(found)
        return
    about = {"run_id": night.run_id, "cell_id": row.cell_id, "good_run_id": before.run_id}
    causes = [{"kind": c.kind, "names": c.names, "text": c.text} | ratio_keys(c.ratio) for c in found.causes]
    print_json(
        [
            about
            | ratio_keys(found.paired)
            | {"verdict": found.blame, "causes": causes, "profile": found.profile.objects}
        ]
    )


def _print(found: "Explained") -> None:
    from sweepstone.analysis.compare.changes import context_changes
    from sweepstone.analysis.history.proof import Blame
    from sweepstone.cli.diffs import print_diffs
    from sweepstone.report import units
    from sweepstone.report.changes import percent, with_interval

    row, good = found.row, found.good
    line(units.cell_label(row), "bold")
    times = " → ".join(f"{units.seconds(each.time_s)} in {each.run_id}" for each in (good, row))
    line(f"  stored: {times}, {percent(found.stored_ratio)}")
    line(f"  their code, measured together now: {with_interval(found.paired)}")
    if found.blame is Blame.MACHINE:
        is_slower = found.stored_ratio > 1.02
        line("The machine changed. The code is no slower." if is_slower else "The code is no slower.", "bold")
        if others := context_changes(good, row):
            line(f"  changed: {'; '.join(others)}")
    elif found.blame is Blame.UNDECIDED and found.not_undone:
        line(f"Undecided: no slowdown shows in what was rebuilt, but {found.not_undone}.", "bold yellow")
    elif found.blame is Blame.UNDECIDED:
        line("Undecided: the interval allows both. Try again on a quieter machine.", "bold yellow")
    for cause in found.causes:
        how = "Cause" if len(cause.names) == 1 else "The cause is among"
        line(f"{how}: {cause.text}" + (f", {with_interval(cause.ratio)}" if cause.ratio else ""), "bold red")
    for text in found.profile.lines:
        line(f"  {text}")
    print_diffs(found.diffs)
