"""`fork` against `spawn`, on 24 small torch cells: python benchmarks/isolation.py

Each side is a whole `sweepstone run`, with its temporary server. `fork` runs before and after `spawn`, and
the ratio of those two runs' times per step shows the noise.
"""

import numpy as np
import pandas as pd
from whole_commands import SWEEPSTONE, Workspace

OPTIONS = "--framework=torch --problem=gemm --param=n=64,96,128,192 --batch-size=1,2,4 --precision=fp32,fp64"


def main() -> None:
    wall_s, cells = {}, {}
    with Workspace() as space:
        run = (SWEEPSTONE, "run", *OPTIONS.split(), "--repeats=3", "--min-time=0.2")
        # Builds the environment, creates Prefect's database and measures the ceilings.
        space.time_s(*run, "--repeats=1", "--samples=1")
        for name in ("fork", "spawn", "fork again"):
            wall_s[name] = space.time_s(*run, "--isolation", name.split()[0], "--store", name)
            cells[name] = pd.read_parquet(space.folder / name / "cells").set_index("cell_id")

    first = cells["fork"]
    print(
        "| side | whole run | over fork | time per step over fork's: median (quartiles) | intervals overlap |"
    )
    print("|---|--:|--:|--:|--:|")
    for name, side in cells.items():
        low, middle, high = np.percentile(side.time_s / first.time_s, [25, 50, 75])
        overlap = (
            (side.time_ci_low_s <= first.time_ci_high_s) & (first.time_ci_low_s <= side.time_ci_high_s)
        ).sum()
        ratio = wall_s[name] / wall_s["fork"]
        agreement = (
            f"{middle:.3f} ({low:.3f}–{high:.3f}) | {overlap} of {len(side)}" if side is not first else " | "
        )
        print(f"| {name} | {wall_s[name]:.0f} s | {ratio:.2f} | {agreement} |")


if __name__ == "__main__":
    main()
