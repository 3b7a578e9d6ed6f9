"""One flow run in a worker's child process: python -m sweepstone.flows.fleet.execute GRACE_S

The worker holds our standard input open. When it closes, the worker is gone, and the flow has GRACE_S
seconds to wind up.
"""

import os
import runpy
import signal
import sys
import threading
import time


def _follow_worker(lifeline: int, grace_s: float) -> None:
    while os.read(lifeline, 1):
        pass
    if grace_s:
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(grace_s)
    os._exit(1)


def main() -> None:
    lifeline = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    threading.Thread(target=_follow_worker, args=(lifeline, float(sys.argv.pop())), daemon=True).start()
    from sweepstone.flows.connection import flush, quiet

    with quiet():
        runpy.run_module("prefect.engine", run_name="__main__")
        flush()
    os._exit(0)


if __name__ == "__main__":
    main()
