"""Carrying out a run from outside Prefect: find or start a server, run the flow, see it recorded.

Prefect is imported late here, so that the server and the environments get going while it loads.
"""

import gc
import os
import sys
import threading
from contextlib import ExitStack, suppress
from pathlib import Path

from sweepstone.errors import SweepstoneError
from sweepstone.runners.bench import Bench
from sweepstone.runners.launch import Launch
from sweepstone.runners.server_address import TELEMETRY_OFF, Server, running_server
from sweepstone.runners.server_process import TEMPORARY, server_process
from sweepstone.runners.signals import stop_on_signals
from sweepstone.runners.tools import Stopped


def configured_server() -> Server | None:
    """The server named by PREFECT_API_URL, or that of `sweepstone up`, or that of the user's profile."""
    if url := os.environ.get("PREFECT_API_URL"):
        return Server(url)
    if server := running_server():
        return server
    profiles = Path(os.environ.get("PREFECT_HOME", "~/.prefect"), "profiles.toml").expanduser()
    sources = (profiles, Path("prefect.toml"), Path(".env"))
    if "prefect" in sys.modules or "PREFECT_PROFILES_PATH" in os.environ or any(p.exists() for p in sources):
        from prefect.settings import get_current_settings

        if url := get_current_settings().api.url:
            return Server(url)
    return None


def drive(launch: Launch) -> None:
    """Run the launch's pending cells as a flow. An interrupted run returns with `launch.stop` set."""
    os.environ.update(TELEMETRY_OFF)
    with suppress(Stopped), ExitStack() as stack:
        stack.enter_context(stop_on_signals(launch.stop))
        temporary = None
        if not (server := configured_server()):
            if launch.run.pool:
                raise SweepstoneError("--pool needs a server: start `sweepstone up`, or set PREFECT_API_URL.")
            temporary = stack.enter_context(server_process(TEMPORARY))
            server = temporary.server
        bench = None
        if not launch.run.pool:
            bench = stack.enter_context(launch.bench())
            preparing = threading.Thread(target=_prepare_ahead, args=(launch, bench))
            preparing.start()
            stack.callback(preparing.join)
            stack.push(lambda kind, *_: launch.stop.set() if kind else None)

        collecting = gc.isenabled()
        gc.disable()  # A fifth of the import's time.
        try:
            from sweepstone.flows import connection, sweep
        finally:
            gc.freeze()
            stack.callback(gc.unfreeze)
            if collecting:
                gc.enable()

        if temporary:
            temporary.wait_until_ready(launch.stop)
        with connection.connected(server):
            if temporary:
                temporary.give_way(19)
            recorded = sweep.run_launch(launch, bench)
            if temporary and not connection.wait_until_recorded(*recorded, patient=not launch.stop.is_set()):
                launch.listener.notice("Prefect did not record every task run. The store is complete.")


def _prepare_ahead(launch: Launch, bench: Bench) -> None:
    """A failure here is met again, and reported, by the task that it concerns."""
    for framework, device_kind in bench.environments_for(launch.pending()):
        with suppress(SweepstoneError, Stopped):
            if not launch.stop.is_set():
                bench.prepare(framework, device_kind)
    first = next((cell for cell in launch.pending() if not bench.skip_reason(cell)), None)
    if first and not launch.stop.is_set():
        with suppress(SweepstoneError, Stopped):
            bench.warm_up(first)
