"""A Prefect server as a child process, with its database in Sweepstone's own folder."""

import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from time import monotonic

from sweepstone.errors import SweepstoneError
from sweepstone.paths import home_dir
from sweepstone.runners import janitor
from sweepstone.runners.scratch import scratch_folder
from sweepstone.runners.server_address import TELEMETRY_OFF, Server
from sweepstone.runners.tools import Stopped
from sweepstone.runners.variables import redact

START_TIMEOUT_S = 600
_STOP_GRACE_S = 5

# With the defaults, task runs are recorded one by one, and a server that exits loses most of them.
_BATCHED_RECORDING = {
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "100",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_BATCH_SIZE": "300",
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_FLUSH_INTERVAL": "1",
}

# A temporary server only records. It has no UI and schedules nothing.
TEMPORARY = {"PREFECT__SERVER_EPHEMERAL": "1", "PREFECT_SERVER_UI_ENABLED": "false"}


@dataclass(frozen=True)
class ServerProcess:
    server: Server
    process: subprocess.Popen[bytes]
    log: Path

    def wait_until_ready(self, stop: threading.Event) -> None:
        deadline = monotonic() + START_TIMEOUT_S
        while not self.server.is_healthy(timeout_s=0.25):
            if self.process.poll() is not None or monotonic() > deadline:
                last = redact(self.log.read_text(errors="replace")).strip().splitlines()[-3:]
                raise SweepstoneError(f"the Prefect server did not start. {' '.join(last)}")
            if stop.wait(0.05):
                raise Stopped
        # It records one cell while the next is being timed, so it must give way.
        with suppress(OSError):
            os.setpriority(os.PRIO_PGRP, self.process.pid, 19)


@contextmanager
def server_process(
    variables: Mapping[str, str], host: str = "127.0.0.1", port: int = 0, auth_string: str | None = None
) -> Iterator[ServerProcess]:
    """Start a server and return at once. `variables` are its Prefect settings; the user's are not read."""
    try:
        home = home_dir() / "prefect"
        home.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SweepstoneError(f"cannot create {home}: {error.strerror}. SWEEPSTONE_HOME moves it.") from error
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise SweepstoneError(
            f"cannot listen on {host} port {port}: {os.strerror(error.errno or 0)}"
        ) from error
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    auth = {"PREFECT_SERVER_API_AUTH_STRING": auth_string} if auth_string else {}
    settings = {
        "PREFECT_HOME": str(home),
        "PREFECT__SERVER_FINAL": "1",
        **TELEMETRY_OFF,
        **_BATCHED_RECORDING,
    }
    reachable = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    address = f"[{reachable}]" if ":" in reachable else reachable
    server = Server(f"http://{address}:{listener.getsockname()[1]}/api", auth_string)

    with scratch_folder() as folder:
        with listener, (folder / "server.log").open("wb") as log:
            # A process group, not a session: Linux shares the CPU between sessions whatever their priority.
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "sweepstone.flows.server", str(listener.fileno())],
                env={**inherited, **settings, **auth, **variables},
                cwd=home,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[listener.fileno()],
                process_group=0,
            )
        with janitor.guarded("group", process.pid):
            try:
                yield ServerProcess(server, process, folder / "server.log")
            finally:
                with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                    os.killpg(process.pid, signal.SIGTERM)
                    process.wait(_STOP_GRACE_S)
                process.kill()
                process.wait()
