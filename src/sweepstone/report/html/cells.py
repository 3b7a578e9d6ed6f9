"""A run's cells as the page's script needs them, and the fastest framework of each problem."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sweepstone.analysis.changes import json_object, read_phases
from sweepstone.harness.cell import canonical
from sweepstone.harness.frameworks import builtin_frameworks
from sweepstone.report.findings import rerun_command
from sweepstone.report.units import seconds, workload_label
from sweepstone.store import Row, Run, Store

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
    names = []
    for row in rows:
        name, builtin = row["framework"], builtin_frameworks().get(row["framework"])
        plain = len(variants[name]) == 1 and row["variant"] == (
            builtin.default_variant if builtin else "default"
        )
        if not plain:
            name += f":{row['variant']}"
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


def page_cells(store: Store, run: Run, rows: Sequence[Row]) -> list[dict[str, Any]]:
    axes = {problem: _axes(own) for problem, own in _by_problem(rows).items()}
    phases = read_phases(store, [(run.run_id, row["cell_id"]) for row in rows])
    return [
        {name: row[name] for name in _COPIED if row[name] is not None}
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


def winners(rows: Sequence[Row]) -> list[Winner]:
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
        contested = [ranking for ranking in workloads.values() if len(ranking) > 1]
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
                _margin(first, rest[0]) if rest else "nothing else ran it",
            )
        )
    return found


def _margin(first: Row, second: Row) -> str:
    ratio = second["time_s"] / first["time_s"]
    text = f"{ratio:,.{2 if ratio < 10 else 0}f}× as fast as {second['name']}"
    doubts = []
    if not (first["time_ci_high_s"] and second["time_ci_low_s"]):
        doubts.append("no interval")
    elif first["time_ci_high_s"] >= second["time_ci_low_s"]:
        doubts.append("intervals overlap")
    if first["check"] != "passed":
        doubts.append("unchecked")
    return f"{text} ({', '.join(doubts)})" if doubts else text
