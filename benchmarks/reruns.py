"""How often the interval of `time_s` holds another run's: python benchmarks/reruns.py

One small sweep runs several times at default settings, and each run is held against every other.
"""

import argparse
import shutil
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
from pairing import PROBLEM
from whole_commands import SWEEPSTONE, Workspace

SWEEP = """
matrix: {framework: [numpy, twin], problem: twin}
params: {twin: {kind: [python, parse, sort, stream], size: 2}}
problems: [twin.py]
environments: {twin: {base: numpy}}
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=6)
    options = parser.parse_args()
    with Workspace() as space:
        shutil.copy(Path(__file__).with_name("pairing_steps.py"), space.folder)
        (space.folder / "twin.py").write_text(PROBLEM)
        (space.folder / "sweep.yaml").write_text(SWEEP)
        for _ in range(options.runs):
            space.time_s(SWEEPSTONE, "run", "sweep.yaml")
        cells = pd.read_parquet(space.folder / "results" / "cells")
    pairs = [pair for _, runs in cells.groupby("cell_id") for pair in permutations(runs.itertuples(), 2)]
    held = sum(own.time_ci_low_s <= other.time_s <= own.time_ci_high_s for own, other in pairs)
    margin = np.median(np.sqrt(cells.time_ci_high_s / cells.time_ci_low_s) - 1)
    usual, far = np.expm1(np.percentile([abs(np.log(b.time_s / a.time_s)) for a, b in pairs], [50, 95]))
    print(f"Held: {held} of {len(pairs)} ({held / len(pairs):.0%}). Median interval: ±{margin:.1%}.")
    print(f"Two runs lay {usual:.1%} apart at the median, and {far:.1%} at the 95th percentile.")


if __name__ == "__main__":
    main()
