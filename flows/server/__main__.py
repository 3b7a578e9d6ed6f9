"""Prefect's server, on a socket that the parent process has opened: python -m sweepstone.flows.server FD"""

import asyncio
import gc
import os
import socket
import sys
from importlib import metadata
from pathlib import Path

from filelock import FileLock

from sweepstone.flows.server.busy_database import RetryWhenBusy
from sweepstone.flows.server.reports import WithReports
from sweepstone.flows.server.same_origin import SameOriginOnly


def _migrate_sqlite(home: Path) -> None:
    """Once per Prefect version, and one process at a time: two first runs may start together."""
    from prefect.server.database import provide_database_interface

    async def migrate() -> None:
        database = provide_database_interface()
        await database.create_db()
        await (await database.engine()).dispose()

    done, creating = home / f"migrated-{metadata.version('prefect')}", home / "creating"
    with FileLock(home / "migrate.lock"):
        if creating.exists() or not (home / "prefect.db").exists():
            creating.touch()
            for leftover in (*home.glob("prefect.db*"), *home.glob("migrated-*"), home / "memo_store.toml"):
                leftover.unlink(missing_ok=True)
        if not done.exists():
            asyncio.run(migrate())
            done.touch()
            creating.unlink(missing_ok=True)


def main() -> None:
    listener = socket.socket(fileno=int(sys.argv[1]))
    own_database = "PREFECT_SERVER_DATABASE_CONNECTION_URL" not in os.environ
    if own_database:
        os.environ["PREFECT_SERVER_DATABASE_MIGRATE_ON_START"] = "false"
    gc.disable()  # What starting makes is there to stay, and searching it for garbage is a fifth of the time.
    import uvicorn
    from prefect.server.api.server import create_app

    if own_database:
        _migrate_sqlite(Path(os.environ["PREFECT_HOME"]))
    is_temporary = "SWEEPSTONE_TEMPORARY_SERVER" in os.environ
    # Runs that go on side by side each have a temporary server, and those share one database.
    api = RetryWhenBusy(create_app(ephemeral=is_temporary, final=True))
    password = os.environ["PREFECT_SERVER_API_AUTH_STRING"]
    app = SameOriginOnly(api if is_temporary else WithReports(api, password))
    config = uvicorn.Config(
        app, log_level="warning", lifespan="on", timeout_graceful_shutdown=2, timeout_keep_alive=30
    )
    gc.freeze()
    gc.enable()
    uvicorn.Server(config).run([listener])
    os._exit(0)


if __name__ == "__main__":
    main()
