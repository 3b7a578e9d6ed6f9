"""The findings of `check` in words, as Markdown and as JSON."""

import json
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sweepstone.analysis.levels import MIN_NIGHTS
from sweepstone.analysis.regressions import Finding, Findings, NewFailure
from sweepstone.analysis.series import METRICS
from sweepstone.report.units import cell_label, printable, quantity, seconds, size
from sweepstone.store import Row, Run
from sweepstone.store.schema import JSON_COLUMNS

# A notification has to stay readable when an upgrade slows every cell.
_MARKDOWN_ENTRIES = 25


@dataclass(frozen=True)
class Entry:
    """One finding, as plain text."""

    cell_id: str
    cell: str
    what: str
    since: str
    changed: str
    #: None for an imported row, which has no sweep to run again.
    rerun: str | None


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def rerun_command(run: Run, row: Row) -> str | None:
    if run.kind == "import":
        return None
    return shlex.join(["sweepstone", "rerun", run.run_id, row["cell_id"]])


def nested(row: Row) -> Row:
    """The row with its JSON columns as objects."""
    row = dict(row)
    for name in JSON_COLUMNS:
        with suppress(TypeError, ValueError):
            row[name] = json.loads(row[name])
    return row


def summary(findings: Findings) -> str:
    counts = [
        counted(len(items), noun)
        for items, noun in (
            (findings.regressions, "regression"),
            (findings.suspects, "suspect"),
            (findings.newly_failing, "newly failing cell"),
        )
        if items
    ]
    sentences = [f"{', '.join(counts)}."] if counts else ["No regressions."] if findings.judged else []
    if findings.judged:
        sentences.append(f"Judged {counted(findings.judged, 'cell')} against earlier nights.")
    if findings.unjudged:
        sentences.append(
            f"Not judged: {counted(findings.unjudged, 'cell')} with fewer than {MIN_NIGHTS} earlier nights "
            "on the same device, runner and thread count."
        )
    return " ".join(sentences) or "The run measured nothing, so nothing was judged."


def sections(findings: Findings) -> dict[str, list[Entry]]:
    """The entries under each heading that has any."""
    run = findings.run
    every = {
        "Regressions": [_entry(run, finding) for finding in findings.regressions],
        "Newly failing": [_failure(run, failure) for failure in findings.newly_failing],
        "Suspects, measured only once": [_entry(run, finding) for finding in findings.suspects],
        "Suspects that a rerun cleared": [_entry(run, finding) for finding in findings.dismissed],
    }
    return {heading: entries for heading, entries in every.items() if entries}


def _amount(metric: str, value: float) -> str:
    if metric == "time_s":
        return seconds(value)
    return quantity(value, "J") if metric == "energy_j" else size(round(value))


def _changed(changes: Sequence[str]) -> str:
    return "; ".join(changes) or "nothing that the store records"


def _entry(run: Run, finding: Finding) -> Entry:
    old, new = (_amount(finding.metric, finding.baseline * ratio) for ratio in (1, finding.ratio))
    interval = f"{finding.ratio_ci_low - 1:+.0%} to {finding.ratio_ci_high - 1:+.0%}"
    nights = counted(finding.nights, "night")
    if finding.state == "regression" and finding.nights == 1:
        nights += " and a rerun"
    return Entry(
        finding.cell_id,
        cell_label(finding.row),
        f"{METRICS[finding.metric]} {finding.ratio - 1:+.0%} ({interval}), {old} → {new}",
        f"began {finding.began.started_at:%Y-%m-%d} in {finding.began.run_id}, {nights}",
        _changed(finding.changes),
        rerun_command(run, finding.row),
    )


def _failure(run: Run, failure: NewFailure) -> Entry:
    row = failure.row
    return Entry(
        failure.cell_id,
        cell_label(row),
        ": ".join(filter(None, (row["status"], row["reason"]))),
        f"last passed {failure.before.started_at:%Y-%m-%d} in {failure.before.run_id}",
        _changed(failure.changes),
        rerun_command(run, row),
    )


def _escaped(text: str) -> str:
    # Entities, since not every dialect of Markdown lets a backslash escape HTML.
    text = printable(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"[\\`*_\[\]|~$@]|:(?=//)|(?<=www)\.", r"\\\g<0>", text)


def findings_markdown(findings: Findings) -> str:
    lines = [f"Run {_escaped(findings.run.run_id)} of {_escaped(findings.run.sweep)}: {summary(findings)}"]
    for heading, entries in sections(findings).items():
        lines += [
            "",
            f"### {heading}",
            "",
            "| Cell | Id | What | When | What changed |",
            "|---|---|---|---|---|",
        ]
        for entry in entries[:_MARKDOWN_ENTRIES]:
            fields = (entry.cell, entry.cell_id, entry.what, entry.since, entry.changed)
            lines.append(f"| {' | '.join(map(_escaped, fields))} |")
        if (more := len(entries) - _MARKDOWN_ENTRIES) > 0:
            lines += ["", f"And {more:,} more, which `sweepstone check` lists."]
    return "\n".join(lines) + "\n"


def findings_json(findings: Findings) -> list[dict[str, Any]]:
    """An object for each confirmed regression, fit for `json.dumps`."""
    return [
        nested(finding.row)
        | {
            "started_at": finding.row["started_at"].isoformat(),
            "metric": finding.metric,
            "baseline": finding.baseline,
            "ratio": finding.ratio,
            "ratio_ci_low": finding.ratio_ci_low,
            "ratio_ci_high": finding.ratio_ci_high,
            "verdict": "slower",
            "began_run_id": finding.began.run_id,
            "began_at": finding.began.started_at.isoformat(),
            "nights": finding.nights,
            "new": finding.new,
            "changes": finding.changes,
        }
        for finding in findings.regressions
    ]
