"""A run's cells as the page's script needs them, and the fastest framework of each problem."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sweepstone.analysis.changes import read_phases
from sweepstone.analysis.standings import Ratios
from sweepstone.harness.cell import canonical
from sweepstone.harness.frameworks import builtin_frameworks
from sweepstone.report.findings import rerun_command
from sweepstone.report.ranking import plus_minus, times_as_long
from sweepstone.report.units import seconds, workload_label
from sweepstone.repository import short_revision
from sweepstone.store import Row, Run, Store
from sweepstone.store.records import json_object

_COPIED = (
    *("cell_id", "framework", "variant", "problem", "problem_version", "batch_size", "precision", "device"),
    *("device_name", "threads", "status", "reason", "check", "check_error", "flags", "repeats"),
    *("time_s", "time_ci_low_s", "time_ci_high_s", "phase_inflation", "items_per_s", "item_unit"),
    *(
        "gflop_per_s",
        "energy_j",
        "gflop_per_joule",
        "items_per_joule",
        "peak_host_bytes",
        "peak_device_bytes",
    ),
)
# Of parameters that change together, as gemm's n, m and k do, one of these stands for all.
_SIZE_NAMES = ("n", "size")


@dataclass(frozen=True)
class Winner:
    problem: str
    framework: str
    name: str
    #: Of the workloads that two or more frameworks ran.
    won: int
    contested: int
    #: The largest workload that it won.
    workload: str
    time: str
    margin: str


def entrant_names(rows: Sequence[Row]) -> list[str]:
    """What a bar or a line is called: the framework, with its variant and device where those tell apart."""
    variants, devices = defaultdict(set), defaultdict(set)
    for row in rows:
        variants[row["framework"]].add(row["variant"])
        if row["status"] == "ok":
            devices[row["device"]].add(row["device_name"])
    names, revisions = [], {row.get("revision") for row in rows}
    for row in rows:
        name, builtin = row["framework"], builtin_frameworks().get(row["framework"])
        plain = len(variants[name]) == 1 and row["variant"] == (
            builtin.default_variant if builtin else "default"
        )
        if not plain:
            name += f":{row['variant']}"
        if len(revisions) > 1 and row.get("revision"):
            name += f"@{short_revision(row['revision'])}"
        if len(devices.get(row["device"], ())) > 1 and row["device_name"]:
            name += f" ({row['device_name']})"
        elif len(devices) > 1 and row["device"]:
            name += f" ({row['device'].upper()})"
        names.append(name)
    return names


def _params(row: Row) -> dict[str, Any]:
    return dict(canonical(json_object(row["params"])))


def _axes(rows: Sequence[Row]) -> list[str]:
    """The parameters that vary among one problem's cells, less those that merely follow another."""
    settings = [{name: json.dumps(value) for name, value in _params(row).items()} for row in rows]
    names = sorted({name for params in settings for name in params}, key=lambda n: (n not in _SIZE_NAMES, n))
    axes: list[str] = []

    def distinct(*chosen: str) -> int:
        return len({tuple(params.get(name) for name in chosen) for params in settings})

    for name in names:
        if distinct(name) > 1 and not any(
            distinct(axis) == distinct(name) == distinct(axis, name) for axis in axes
        ):
            axes.append(name)
    return axes


def _by_problem(rows: Sequence[Row]) -> dict[str, list[Row]]:
    problems = defaultdict(list)
    for row in rows:
        problems[row["problem"]].append(row)
    return problems


def _standings(rows: Sequence[Row], ratios: Ratios) -> dict[str, dict[str, Any]]:
    """Each paired cell against the best of its group and, for the charts, the best in its precision."""
    found: dict[str, dict[str, Any]] = defaultdict(dict)
    for name, columns in (
        ("in_group", ["baseline_cell_id"]),
        ("in_workload", ["baseline_cell_id", "precision"]),
    ):
        rivals = defaultdict(list)
        for row in (row for row in rows if row["baseline_cell_id"]):
            rivals[tuple(row[column] for column in columns)].append(row)
        for first, *rest in (ratios.standings(own) for own in rivals.values() if len(own) > 1):
            for standing in (first, *rest):
                found[standing.row["cell_id"]][name] = {
                    "best": first.row["cell_id"],
                    "ratio": standing.ratio.value,
                    "low": standing.ratio.low,
                    "high": standing.ratio.high,
                    "text": f"{times_as_long(standing.ratio)} {plus_minus(standing.ratio)}".strip(),
                    "tied": standing.tied,
                }
    return found


def page_cells(store: Store, run: Run, rows: Sequence[Row], ratios: Ratios) -> list[dict[str, Any]]:
    axes = {problem: _axes(own) for problem, own in _by_problem(rows).items()}
    phases = read_phases(store, [(run.run_id, row["cell_id"]) for row in rows])
    standings = _standings(rows, ratios)
    return [
        {name: row[name] for name in _COPIED if row[name] is not None}
        | standings.get(row["cell_id"], {})
        | {
            "name": name,
            "params": _params(row),
            "axes": axes[row["problem"]],
            "workload": workload_label(row),
            "phases": list(phases.get((run.run_id, row["cell_id"]), {}).items()),
            "rerun": rerun_command(run, row),
        }
        for row, name in zip(rows, entrant_names(rows), strict=True)
    ]


def winners(rows: Sequence[Row], ratios: Ratios) -> list[Winner]:
    """Times are only ever ranked within one workload: the same parameters, batch size and precision."""
    named = [
        row | {"name": name} for row, name in zip(rows, entrant_names(rows), strict=True) if row["time_s"]
    ]
    found = []
    for problem, own in _by_problem(named).items():
        workloads = defaultdict(list)
        for row in sorted(own, key=lambda row: row["time_s"]):
            params = json.dumps(_params(row), sort_keys=True)
            workloads[params, row["problem_version"], row["batch_size"], row["precision"]].append(row)
        contested = [[s.row for s in ratios.standings(own)] for own in workloads.values() if len(own) > 1]
        rankings = sorted(contested or workloads.values(), key=lambda ranking: -ranking[0]["time_s"])
        name, won = Counter(ranking[0]["name"] for ranking in rankings).most_common(1)[0]
        first, *rest = next(ranking for ranking in rankings if ranking[0]["name"] == name)
        found.append(
            Winner(
                problem,
                first["framework"],
                name,
                won if contested else 0,
                len(contested),
                workload_label(first),
                seconds(first["time_s"]),
                _margin(first, rest[0], ratios) if rest else "nothing else ran it",
            )
        )
    return found


def _margin(first: Row, second: Row, ratios: Ratios) -> str:
    paired, ratio = ratios.paired(second, first), ratios.between(second, first)
    text = f"{ratio.value:,.{2 if ratio.value < 10 else 0}f}× as fast as {second['name']}"
    doubts = []
    if ratio.low is None:
        doubts.append("no interval")
    elif paired:
        doubts.append(f"{plus_minus(ratio)}{', tied' * ratio.includes_one}")
    elif first["time_ci_high_s"] >= second["time_ci_low_s"]:
        doubts.append("intervals overlap")
    if first["check"] != "passed":
        doubts.append("unchecked")
    return f"{text} ({', '.join(doubts)})" if doubts else text
