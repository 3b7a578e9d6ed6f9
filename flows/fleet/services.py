"""What `up`, `worker` and `deploy` do."""

import asyncio
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from sweepstone.errors import InputError, Notify, SweepstoneError
from sweepstone.flows.server.address import TELEMETRY_OFF, Server, announced
from sweepstone.flows.server.process import server_process
from sweepstone.flows.server.same_origin import is_loopback
from sweepstone.flows.start import configured_server
from sweepstone.paths import home_dir
from sweepstone.runners.rows import host_name
from sweepstone.stopping import Stopped, stop_on_signals
from sweepstone.store.format import prepare
from sweepstone.sweep.model import Plan, Runner, Schedule

if TYPE_CHECKING:
    from sweepstone.flows.fleet.worker import FlowWorker


def _server_settings(port: int, database_url: str | None) -> dict[str, str]:
    settings = {
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home_dir() / "prefect" / "ui"),
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": f"http://127.0.0.1:{port}",
        # In memory, a restart would leak the slots of any concurrency limit that the user adds.
        "PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE": "prefect.server.concurrency.lease_storage.filesystem",
        "PREFECT_SERVER_DATABASE_TIMEOUT": "60",
    }
    if database_url:
        scheme, separator, rest = database_url.partition("://")
        if not separator or scheme not in ("postgres", "postgresql", "postgresql+asyncpg"):
            raise InputError("the database must be given as postgresql://USER:PASSWORD@HOST/NAME.")
        settings["PREFECT_SERVER_DATABASE_CONNECTION_URL"] = f"postgresql+asyncpg://{rest}"
    # The user's own server settings have the last word.
    return settings | {
        name: value for name, value in os.environ.items() if name.startswith("PREFECT_SERVER_")
    }


def up(
    store: Path,
    host: str,
    port: int,
    database_url: str | None,
    with_worker: bool,
    runner: Runner | None,
    notify: Notify,
) -> None:
    os.environ.update(TELEMETRY_OFF)
    auth_string = os.environ.get("PREFECT_SERVER_API_AUTH_STRING") or os.environ.get(
        "PREFECT_API_AUTH_STRING"
    )
    if not is_loopback(host) and not auth_string:
        raise InputError(
            f"whoever reaches the server can run code on the workers, so {host} needs a password. "
            "Set PREFECT_API_AUTH_STRING=USER:PASSWORD here and on each worker."
        )
    settings = _server_settings(port, database_url) | TELEMETRY_OFF
    prepare(store)
    stop = threading.Event()
    with (
        suppress(Stopped),
        stop_on_signals(stop),
        announced() as announce,
        server_process(settings, host, port, auth_string) as process,
    ):
        notify("Starting the Prefect server")
        from sweepstone.flows.fleet.control_worker import ControlWorker
        from sweepstone.flows.fleet.roster import DEFAULT_POOL
        from sweepstone.flows.fleet.shard_worker import shard_workers

        process.wait_until_ready(stop)
        process.keep_alive(stop, notify)

        def ready() -> None:
            if with_worker:
                process.give_way(10)  # Any lower, and it could not answer while a cell takes every core.
            announce(process.server)
            print(f"Sweepstone is up at {process.server.api_url.removesuffix('/api')}", flush=True)
            reachable = (
                process.server.api_url.replace("127.0.0.1", host_name()) if host == "0.0.0.0" else None
            )
            notify(f"Results go to {store}.")
            notify(f"Workers join with PREFECT_API_URL={reachable or process.server.api_url}")

        def workers() -> "list[FlowWorker]":
            local = shard_workers(DEFAULT_POOL, host_name(), runner, notify) if with_worker else []
            return [*local, ControlWorker(store, notify)]

        _serve(process.server, workers, stop, ready)


def _serve(
    server: Server,
    workers: Callable[[], "list[FlowWorker]"],
    stop: threading.Event,
    ready: Callable[[], None],
) -> None:
    from prefect.settings import PREFECT_CLIENT_MAX_RETRIES, temporary_settings

    from sweepstone.flows.connection import connected
    from sweepstone.flows.fleet.worker import serve_all

    with connected(server), temporary_settings({PREFECT_CLIENT_MAX_RETRIES: 2}):
        asyncio.run(serve_all(workers(), stop, ready))


def _required_server() -> Server:
    os.environ.update(TELEMETRY_OFF)
    if not (server := configured_server()):
        raise SweepstoneError(
            "there is no server. Start `sweepstone up`, or set PREFECT_API_URL to its address."
        )
    return server


def work(pool: str | None, name: str | None, runner: Runner | None, notify: Notify) -> None:
    server, stop = _required_server(), threading.Event()
    with stop_on_signals(stop):
        from sweepstone.flows.fleet.roster import DEFAULT_POOL, checked_name
        from sweepstone.flows.fleet.shard_worker import shard_workers

        names = checked_name("pool", pool or DEFAULT_POOL), checked_name("worker", name or host_name())
        _serve(server, lambda: shard_workers(*names, runner, notify), stop, lambda: None)


def deploy(plan: Plan, pool: str | None, schedule: Schedule | None, notify: Notify) -> str:
    """Returns a sentence on what was deployed."""
    server = _required_server()
    from prefect.client.orchestration import get_client

    from sweepstone.flows.connection import connected
    from sweepstone.flows.fleet.deployments import deploy_sweep
    from sweepstone.flows.fleet.roster import checked_name, largest_pool, live_members

    with connected(server), get_client(sync_client=True) as client:
        pool = checked_name("pool", pool or largest_pool(client))
        name = deploy_sweep(client, plan, pool, schedule)
        if not live_members(client, pool):
            notify(
                f"The pool {pool} has no live worker yet. Start one with `sweepstone worker --pool {pool}`."
            )
    when = f'at "{schedule.cron}" in {schedule.timezone}' if schedule else "when it is started in the UI"
    return f"Deployed {name}: {len(plan.cells):,} cells on the pool {pool}, {when}."
