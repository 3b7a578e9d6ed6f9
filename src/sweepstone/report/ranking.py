"""The results table: cells ranked within each group."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from operator import itemgetter

from sweepstone.analysis import standings
from sweepstone.analysis.paired import Estimate
from sweepstone.analysis.standings import Ratios, Standing
from sweepstone.report import units
from sweepstone.store.records import Row


@dataclass(frozen=True)
class Section:
    """One problem with one set of parameters, on one device."""

    title: str
    rows: list[Row]
    #: The text of each row, by heading.
    cells: list[dict[str, str]]


def plus_minus(estimate: Estimate) -> str:
    """Half the interval's width."""
    if math.isinf(margin := estimate.margin):
        return ""
    return f"±{100 * margin:.{1 if margin < 0.1 else 0}f}%" if margin < 1 else "over ±100%"


def times_as_long(ratio: Estimate) -> str:
    """With a further digit where two decimals would round away what is known."""
    return (
        f"{ratio.value:.3f}×"
        if ratio.value < 1.1 and ratio.margin < 0.01
        else f"{units.three_digits(ratio.value)}×"
    )


def _text(row: Row, standing: Standing | None) -> dict[str, str]:
    ok = row["status"] == "ok"
    share = row["ceiling_share"]
    return {
        "batch": str(row["batch_size"] or ""),
        "precision": row["precision"] or "",
        "framework": units.framework_label(row),
        "vs best": times_as_long(standing.ratio) if standing else "",
        "95% CI": plus_minus(standing.ratio) if standing else "",
        "rank": f"{standing.rank}{' tied' * standing.tied}" if standing else "",
        "time": units.seconds(row["time_s"]) if ok else row["status"],
        "time CI": plus_minus(Estimate(row["time_s"], row["time_ci_low_s"], row["time_ci_high_s"])),
        "GFLOP/s": units.three_digits(row["gflop_per_s"]) if row["gflop_per_s"] else "",
        "of peak": f"{share:.0%}" if share else "",
        "rate": "" if row["gflop_per_s"] else units.rate(row["items_per_s"], row["item_unit"]),
        "energy": units.quantity(row["energy_j"], "J"),
        "memory": units.size(
            row["peak_host_bytes" if row["device"] in ("cpu", None) else "peak_device_bytes"]
        ),
        "check": row["check"] if ok else "",
        "cell": row["cell_id"][:8],
        "flags": ", ".join(row["flags"] or ()),
    }


#: The columns that the table and the notes below it read.
COLUMNS = [
    "run_id",
    *standings.COLUMNS,
    "framework",
    "variant",
    "revision",
    "problem",
    "params",
    "batch_size",
    "precision",
    "device",
    "device_name",
    "threads",
    "status",
    "reason",
    "check",
    "flags",
    "notes",
    "log",
    "pairing",
    "stopped_by",
    "gflop_per_s",
    "ceiling_share",
    "items_per_s",
    "item_unit",
    "energy_j",
    "peak_host_bytes",
    "peak_device_bytes",
    "phase_inflation",
    "profile_inflation",
    "trace",
]

TEXT_COLUMNS = ("precision", "framework", "rank", "check", "cell", "flags")


def _naturally(text: str) -> list[tuple[float, str]]:
    """n=512 before n=2048."""
    return [(float(part), "") if part.isdecimal() else (0, part) for part in re.split(r"(\d+)", text)]


def _grouped(rows: Iterable[Row], key: Callable[[Row], object]) -> list[list[Row]]:
    groups: dict[object, list[Row]] = {}
    for row in rows:
        groups.setdefault(key(row), []).append(row)
    return list(groups.values())


def _title(row: Row) -> str:
    where = row["device_name"] or row["device"]
    threads = (
        f", {row['threads']} thread{'s' * (row['threads'] > 1)}"
        if row["threads"] and row["device"] == "cpu"
        else ""
    )
    return units.problem_label(row) + (f" on {where}{threads}" if where else "")


def sections(rows: Sequence[Row], ratios: Ratios) -> list[Section]:
    """Cells that ran. Skipped and cancelled ones are listed apart."""
    ran = [row for row in rows if row["status"] not in ("skipped", "cancelled")]
    found = []
    for alike in _grouped(ran, _title):
        ranked: list[tuple[Row, Standing | None]] = []
        for group in _grouped(
            sorted(alike, key=lambda row: row["batch_size"] or 0), itemgetter("batch_size")
        ):
            timed = [row for row in group if row["time_s"]]
            if len(timed) > 1:
                ranked += ((standing.row, standing) for standing in ratios.standings(timed))
            ranked += ((row, None) for row in group if len(timed) < 2 or not row["time_s"])
        found.append(
            Section(_title(alike[0]), [row for row, _ in ranked], [_text(*entry) for entry in ranked])
        )
    return sorted(found, key=lambda section: _naturally(section.title))


def headings(cells: Sequence[dict[str, str]]) -> list[str]:
    """The columns in which something was measured."""
    return [heading for heading in cells[0] if any(cell[heading] for cell in cells)]
