"""Who is in a pool, and with what devices. Each worker describes itself in a Prefect variable."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import VariableCreate
from prefect.exceptions import ObjectNotFound

from sweepstone.errors import InputError
from sweepstone.flows.fleet.client import PAGE
from sweepstone.hashes import short_hash
from sweepstone.schedule.shards import Hardware

#: The pool whose one worker, in `sweepstone up`, conducts scheduled runs and those from the UI.
CONTROL_POOL = "sweepstone-control"
DEFAULT_POOL = "default"

_PREFIX = "sweepstone_worker_"


def checked_name(kind: str, name: str) -> str:
    if (
        not re.fullmatch(r"\w[\w.@ -]{0,99}", name)
        or name.lower().startswith("prefect")
        or name == CONTROL_POOL
    ):
        raise InputError(
            f"{name!r} cannot name a {kind}. "
            "Use letters, digits, dots and dashes, and do not start with `prefect`."
        )
    return name


@dataclass(frozen=True)
class Member:
    pool: str
    name: str
    hardware: Hardware
    slots: int

    @property
    def _variable(self) -> str:
        return _PREFIX + short_hash(self.pool, self.name)

    def join(self, client: SyncPrefectClient) -> None:
        self.leave(client)
        client.create_variable(VariableCreate(name=self._variable, value=asdict(self), tags=["sweepstone"]))

    def leave(self, client: SyncPrefectClient) -> None:
        with suppress(ObjectNotFound):
            client.delete_variable_by_name(self._variable)


def live_members(client: SyncPrefectClient, pool: str | None = None) -> list[Member]:
    """Those that have not left, and whose heartbeats the server still hears."""
    members: list[Member] = []
    query = {"variables": {"name": {"like_": _PREFIX}}, "limit": PAGE}
    while len(members) % PAGE == 0:
        page = client.request("POST", "/variables/filter", json=query | {"offset": len(members)}).json()
        members += [Member(**v["value"] | {"hardware": Hardware(**v["value"]["hardware"])}) for v in page]
        if not page:
            break
    live = []
    for name in {member.pool for member in members if pool in (None, member.pool)}:
        with suppress(ObjectNotFound):
            client.read_work_pool(name)
            online = {
                worker.name for worker in client.read_workers_for_work_pool(name) if worker.status == "ONLINE"
            }
            live += [member for member in members if member.pool == name and member.name in online]
    return live


def slots_by_hardware(members: Sequence[Member]) -> Counter[Hardware]:
    slots: Counter[Hardware] = Counter()
    for member in members:
        slots[member.hardware] += member.slots
    return slots


def largest_pool(client: SyncPrefectClient) -> str:
    """The pool for a launch that names none: the one with the most GPUs, or else the most slots."""
    members = live_members(client)

    def size(pool: str) -> tuple[int, int]:
        own = [member for member in members if member.pool == pool]
        return sum(member.slots for member in own if member.hardware.gpu), sum(member.slots for member in own)

    return max(sorted({member.pool for member in members}), key=size, default=DEFAULT_POOL)
