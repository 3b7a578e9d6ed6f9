"""The results table: frameworks ranked within each problem, batch size and precision."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from sweepstone.harness.cell import PRECISIONS
from sweepstone.report import units
from sweepstone.store.records import Row


@dataclass(frozen=True)
class Section:
    """One problem with one set of parameters, on one device."""

    title: str
    rows: list[Row]
    #: The text of each row, by heading.
    cells: list[dict[str, str]]


def _interval(row: Row) -> str:
    low, high = row["time_ci_low_s"], row["time_ci_high_s"]
    if low is None or high is None:
        return ""
    factor = (high / low) ** 0.5
    return f"±{100 * (factor - 1):.{1 if factor < 1.1 else 0}f}%" if factor < 2 else "over ±100%"


def _text(row: Row, best_s: float | None) -> dict[str, str]:
    ok = row["status"] == "ok"
    share = row["ceiling_share"]
    return {
        "batch": str(row["batch_size"] or ""),
        "precision": row["precision"] or "",
        "framework": units.framework_label(row),
        "time": units.seconds(row["time_s"]) if ok else row["status"],
        "95% CI": _interval(row),
        "vs best": f"{units.three_digits(row['time_s'] / best_s)}×" if ok and best_s else "",
        "GFLOP/s": units.three_digits(row["gflop_per_s"]) if row["gflop_per_s"] else "",
        "of peak": f"{share:.0%}" if share else "",
        "rate": "" if row["gflop_per_s"] else units.rate(row["items_per_s"], row["item_unit"]),
        "energy": units.quantity(row["energy_j"], "J"),
        "memory": units.size(row["peak_device_bytes"] if row["device"] == "cuda" else row["peak_host_bytes"]),
        "check": row["check"] if ok else "",
        "cell": row["cell_id"][:8],
        "flags": ", ".join(row["flags"] or ()),
    }


#: The columns that the table and the notes below it read.
COLUMNS = [
    "run_id",
    "cell_id",
    "framework",
    "variant",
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
    "time_s",
    "time_ci_low_s",
    "time_ci_high_s",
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

TEXT_COLUMNS = ("precision", "framework", "check", "cell", "flags")


def _naturally(text: str) -> list[tuple[float, str]]:
    """n=512 before n=2048."""
    return [(float(part), "") if part.isdecimal() else (0, part) for part in re.split(r"(\d+)", text)]


def _order(row: Row) -> tuple[int, int, float]:
    precision = PRECISIONS.index(row["precision"]) if row["precision"] in PRECISIONS else len(PRECISIONS)
    return row["batch_size"] or 0, precision, row["time_s"] or float("inf")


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


def sections(rows: Sequence[Row]) -> list[Section]:
    """Cells that ran. Skipped and cancelled ones are listed apart."""
    ran = [row for row in rows if row["status"] not in ("skipped", "cancelled")]
    found = []
    for group in _grouped(ran, _title):
        group.sort(key=_order)
        cells = []
        for rivals in _grouped(group, lambda row: (row["batch_size"], row["precision"])):
            best_s = rivals[0]["time_s"] if sum(row["status"] == "ok" for row in rivals) > 1 else None
            cells += [_text(row, best_s) for row in rivals]
        found.append(Section(_title(group[0]), group, cells))
    return sorted(found, key=lambda section: _naturally(section.title))


def headings(cells: Sequence[dict[str, str]]) -> list[str]:
    """The columns in which something was measured."""
    return [heading for heading in cells[0] if any(cell[heading] for cell in cells)]
