"""One flow run of `sweepstone worker` or `up`. It ends with its worker, which Prefect's own would not."""

import os
import runpy
import signal
import threading
import time
from contextlib import suppress


def _follow_worker(worker: int, grace_s: float) -> None:
    while os.getppid() == worker:
        time.sleep(0.5)
    if grace_s:
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(grace_s)
    os._exit(1)


if __name__ == "__main__":
    with suppress(PermissionError):
        os.setpgid(0, 0)  # Ctrl-C is for the worker alone.
    followed = int(os.environ["SWEEPSTONE_WORKER_PID"]), float(os.environ["SWEEPSTONE_GRACE_S"])
    threading.Thread(target=_follow_worker, args=followed, daemon=True).start()
    from sweepstone.flows.connection import flush, quiet

    with quiet():
        runpy.run_module("prefect.engine", run_name="__main__")
        flush()
    os._exit(0)
