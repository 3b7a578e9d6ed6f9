"""10,000 cells against 1,000, and `plan` on 100,000: python benchmarks/scale.py"""

import time
from contextlib import suppress

import psutil
from whole_commands import SWEEPSTONE, Workspace, write_noop_sweep


def run(space: Workspace, cells: int) -> tuple[float, float]:
    """Seconds per cell, and the peak memory of the command with its server and all its other children."""
    start_s, peak_bytes = time.monotonic(), 0
    process = space.start(SWEEPSTONE, "run", write_noop_sweep(space.folder, cells))
    while process.poll() is None:
        with suppress(psutil.Error):
            root = psutil.Process(process.pid)
            peak_bytes = max(peak_bytes, sum(p.memory_info().rss for p in [root, *root.children()]))
        time.sleep(0.5)
    space.finish(process)
    return (time.monotonic() - start_s) / cells, peak_bytes


def main() -> None:
    with Workspace() as space:
        run(space, 1)  # Creates Prefect's database.
        small, large = run(space, 1000), run(space, 10_000)
        sizes = ",".join(map(str, range(1, 501)))
        options = ("--framework=torch,jax", "--problem=gemm", "--precision=fp32,bf16", f"--param=n={sizes}")
        plan_s = space.time_s(SWEEPSTONE, "plan", *options, "--batch-size", ",".join(map(str, range(1, 51))))
    print("| cells | time per cell | peak memory |\n|---|--:|--:|")
    for name, (time_s, peak_bytes) in (("1,000", small), ("10,000", large)):
        print(f"| {name} | {time_s * 1e3:.1f} ms | {peak_bytes / 2**20:.0f} MiB |")
    print(f"| ratio | {large[0] / small[0]:.2f} | {large[1] / small[1]:.2f} |")
    print(f"\n`plan` lists 100,000 cells in {plan_s:.1f} s.")


if __name__ == "__main__":
    main()
