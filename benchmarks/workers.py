"""How much faster a sweep of sleeping cells is on several workers than the time that its cells take.

The workers are processes on this host, each with device locks of its own. One worker would need at least the
sum of the cells' times, so a speed-up over that sum is no more than the one over a single worker.
"""

import argparse
import socket
import time
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
from whole_commands import SWEEPSTONE, Workspace


def wait_for(space: Workspace, text: str, count: int = 1) -> None:
    log, end_s = space.folder / "printed.log", time.monotonic() + 300
    while log.read_text().count(text) < count:
        if time.monotonic() > end_s:
            raise SystemExit(log.read_text()[-3000:])
        time.sleep(0.5)


def write_sweep(folder: Path, cells: int, sleep_s: float) -> Path:
    path = folder / "sleeping.yaml"
    path.write_text(
        f"matrix: {{framework: command, problem: nap, batch_size: {list(range(1, cells + 1))}}}\n"
        # A cell runs its program twice: as a first call, and as a sample.
        f'commands: {{nap: [sleep, "{sleep_s / 2}"]}}\n'
        "measure: {repeats: 1, warmup: 0, samples: 1}\n"
    )
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=8)
    parser.add_argument("--cells", type=int, default=48)
    parser.add_argument("--seconds", type=float, default=60, help="How long each cell sleeps.")
    options = parser.parse_args()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    server = {"PREFECT_API_URL": f"http://127.0.0.1:{port}/api"}
    with Workspace() as space, ExitStack() as stack:

        def serve(*arguments: object, **variables: str) -> None:
            process = space.start(SWEEPSTONE, *arguments, **variables)
            stack.callback(process.wait)
            stack.callback(process.terminate)

        serve("up", "--no-worker", "--port", port)
        wait_for(space, "Sweepstone is up")
        for number in range(options.workers):
            locks = {"SWEEPSTONE_LOCK_DIR": str(space.folder / f"locks-{number}")}
            serve("worker", "--pool=lab", f"--name=worker-{number}", "--runner=local", **server, **locks)
        wait_for(space, "serves the pool", options.workers)
        sweep = write_sweep(space.folder, options.cells, options.seconds)
        time_s = space.time_s(SWEEPSTONE, "run", sweep, "--pool=lab", **server)
        cells = pd.read_parquet(space.folder / "results/cells")
    assert list(cells.status) == ["ok"] * options.cells
    speed_up = options.cells * options.seconds / time_s
    print("| Workers | Cells | Sleep, in all | The whole command | Speed-up | Of the ideal |\n|" + "--:|" * 6)
    print(
        f"| {cells.worker.nunique()} | {options.cells} | {options.cells * options.seconds:,.0f} s "
        f"| {time_s:.0f} s | {speed_up:.2f}× | {speed_up / options.workers:.0%} |"
    )


if __name__ == "__main__":
    main()
