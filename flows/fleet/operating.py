"""What `status`, `cancel`, `schedules` and `prune` ask of the server."""

from datetime import datetime
from typing import Any

from prefect.states import Cancelled, Cancelling

from sweepstone.errors import InputError, unknown_name
from sweepstone.flows.connection import asking, read_all
from sweepstone.flows.fleet.members import live_members, pool_names

_AT_WORK = ["PENDING", "RUNNING", "CANCELLING"]
_ENDED = ["COMPLETED", "FAILED", "CRASHED", "CANCELLED"]


def _flow_runs(flows: list[str], states: list[str], **condition: Any) -> list[dict[str, Any]]:
    condition["state"] = {"type": {"any_": states}}
    return read_all("flow_runs", condition, flows={"name": {"any_": flows}}, sort="EXPECTED_START_TIME_ASC")


def fleet_status() -> list[dict[str, Any]]:
    """Objects of the kinds `flow run`, `worker`, `queue` and `schedule`."""
    runs = _flow_runs(["sweep", "nightly"], _AT_WORK)
    found = [
        {"kind": "flow run", "name": r["name"], "state": r["state_name"], "since": r["start_time"]}
        for r in runs
    ]
    for member in (member for pool in pool_names() for member in live_members(pool)):
        hardware = member.hardware and (member.hardware.gpu or member.hardware.cpu)
        found.append({"kind": "worker", **vars(member), "hardware": hardware or "not yet known"})
    queues: dict[tuple[str, str], dict[str, Any]] = {}
    for shard in _flow_runs(["shard"], ["SCHEDULED", *_AT_WORK]):
        pool, name = shard["work_pool_name"], shard["work_queue_name"]
        queue = queues.setdefault(
            (pool, name), {"kind": "queue", "pool": pool, "name": name, "waiting": 0, "running": 0}
        )
        queue["waiting" if shard["state_type"] == "SCHEDULED" else "running"] += 1
    return [*found, *queues.values(), *schedules()]


def _deployments() -> dict[str, dict[str, Any]]:
    return {
        found["name"]: found for found in read_all("deployments", {}, flows={"name": {"any_": ["nightly"]}})
    }


def schedules() -> list[dict[str, Any]]:
    coming, found = {run["deployment_id"]: run for run in _flow_runs(["nightly"], ["SCHEDULED"])[::-1]}, []
    for name, deployment in _deployments().items():
        for entry in deployment["schedules"]:
            paused, when = deployment["paused"] or not entry["active"], entry["schedule"]
            following = None if paused else coming.get(deployment["id"], {}).get("expected_start_time")
            about = {"name": name, "cron": when.get("cron"), "timezone": when.get("timezone")}
            found.append(
                {"kind": "schedule", **about, "state": "paused" if paused else "active", "next": following}
            )
    return found


def change_schedule(name: str, action: str) -> None:
    """A sweep whose schedule is deleted can still be started in the UI."""
    scheduled = {key: found for key, found in _deployments().items() if found["schedules"]}
    if not (deployment := scheduled.get(name.removeprefix("nightly/"))):
        raise InputError(unknown_name("schedule", name, scheduled))
    with asking() as client:
        for entry in deployment["schedules"]:
            if action == "delete":
                client.delete_deployment_schedule(deployment["id"], entry["id"])
            else:
                client.update_deployment_schedule(deployment["id"], entry["id"], active=action == "resume")
        if action == "resume":
            client.resume_deployment(deployment["id"])


def cancel_flow_runs(run: str) -> list[str]:
    """Those whose name has this run id, or the start of one. Returns their names."""
    named = _flow_runs(["sweep", "nightly"], _AT_WORK, name={"like_": run})
    runs = [found for found in named if found["name"].rpartition(" ")[2].startswith(run)]
    if len({found["name"] for found in runs}) > 1:
        raise InputError(f"{run!r} starts several runs: {', '.join(found['name'] for found in runs)}.")
    for found in runs:
        with asking() as client:  # A second time, it is for one whose process no longer answers.
            client.set_flow_run_state(
                found["id"], Cancelled() if found["state_type"] == "CANCELLING" else Cancelling()
            )
    return [found["name"] for found in runs]


def old_flow_runs(before: datetime) -> list[str]:
    runs = _flow_runs(
        ["sweep", "nightly", "shard"], _ENDED, expected_start_time={"before_": before.isoformat()}
    )
    return [run["id"] for run in runs]


def delete_flow_run(flow_run_id: Any) -> None:
    """Its tasks and logs go with it."""
    with asking() as client:
        client.delete_flow_run(flow_run_id)
