"""`sweepstone status`, `cancel` and `schedules`."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sweepstone.cli.console import note, out, print_json
from sweepstone.cli.listing import FormatOption, TableOrJson, print_columns
from sweepstone.cli.options import RunArgument, StoreOption
from sweepstone.errors import InputError

if TYPE_CHECKING:
    from sweepstone.store import Store

_SHOWN_RUNS = 5


class Action(StrEnum):
    list = "list"
    pause = "pause"
    resume = "resume"
    delete = "delete"


def _print(found: list[dict[str, Any]], output_format: TableOrJson, nothing: str) -> None:
    from sweepstone.report.units import printable

    if output_format is TableOrJson.json:
        print_json(found)
        return
    for kind in dict.fromkeys(entry["kind"] for entry in found):
        own = [{k: v for k, v in entry.items() if k != "kind"} for entry in found if entry["kind"] == kind]
        out.print(f"{kind.capitalize()}s", style="bold underline")
        print_columns(list(own[0]), [[printable(_text(k, v)) for k, v in entry.items()] for entry in own])
        print()
    if not found:
        print(nothing)


def _text(key: str, value: Any) -> str:
    if value and key in ("since", "next"):
        return f"{value[:10]} {value[11:16]} UTC"
    return "" if value is None else str(value)


def _runs(store: "Store") -> list[dict[str, Any]]:
    from sweepstone.store.writer import is_being_written

    runs, found = store.runs(), []
    for run in (run for run in runs if run in runs[-_SHOWN_RUNS:] or not run.finished_at):
        statuses = store.table("cells", [run.run_id], ["status"])["status"].to_pylist()
        state = "finished" if run.finished_at else f"unfinished: sweepstone run --resume {run.run_id}"
        done = sum(status != "cancelled" for status in statuses)
        found.append(
            {
                "kind": "run",
                "run_id": run.run_id,
                "sweep": run.sweep,
                "cells": f"{done:,} of {run.planned_cells or done:,}",
                "state": "running"
                if not run.finished_at and is_being_written(store.path, run.run_id)
                else state,
            }
        )
    return found[-4 * _SHOWN_RUNS :]


def status(store: StoreOption = None, output_format: FormatOption = TableOrJson.table) -> None:
    """Show the latest and the unfinished runs and, with a server, its workers, queues and schedules."""
    from sweepstone.flows.fleet.services import required_server
    from sweepstone.flows.start import configured_server
    from sweepstone.store import Store

    found = _runs(Store(store))
    if configured_server():
        with required_server():
            from sweepstone.flows.fleet.operating import fleet_status

            found += fleet_status()
    else:
        note("No server is configured, so there are no workers or schedules.", "dim")
    _print(found, output_format, "No runs.")


def cancel(run: RunArgument, store: StoreOption = None) -> None:
    """Stop a run. Its finished cells are kept, and `run --resume` goes on with it."""
    from sweepstone.flows.fleet.services import required_server
    from sweepstone.flows.start import configured_server
    from sweepstone.store import Store
    from sweepstone.store.writer import ask_to_cancel

    opened, names = Store(store), []
    if not run.strip():
        raise InputError("name the run to cancel.")
    if run in ("latest", "previous") or any(other.run_id.startswith(run) for other in opened.runs()):
        run = opened.resolve(run).run_id
        names = [run] * ask_to_cancel(opened.path, run)
    if not names and configured_server():
        with required_server():
            from sweepstone.flows.fleet.operating import cancel_flow_runs

            names = cancel_flow_runs(run)
    if not names:
        raise InputError(f"no run {run} is going on. See `sweepstone status`.")
    print(f"Cancelling {names[0]}.")


def schedules(
    action: Annotated[Action, typer.Argument(case_sensitive=False)] = Action.list,
    name: Annotated[str | None, typer.Argument(help="A deployed sweep's name.")] = None,
    output_format: FormatOption = TableOrJson.table,
) -> None:
    """List the schedules of deployed sweeps, or pause, resume or delete one."""
    from sweepstone.flows.fleet.services import required_server

    if action is not Action.list and not name:
        raise InputError(f"name the schedule to {action}. `sweepstone schedules` lists them.")
    with required_server():
        from sweepstone.flows.fleet import operating

        if name and action is not Action.list:
            operating.change_schedule(name, action)
        _print(operating.schedules(), output_format, "No schedules.")
