"""The three forms of halo_hist, side by side: python benchmarks/halo.py

Each round measures every form once, in a process of its own and with its result checked. `jax:numba` is in
each round twice, so its ratio to itself shows the noise.
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))

from harness_support import assert_passed, measure, median_s

BASELINE = "`jax:numba`"
SIDES = {BASELINE: "jax:numba", "`numba`": "numba", "`jax`": "jax", "`jax:numba` again": "jax:numba"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--n", type=int, default=2_000_000)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()

    times: dict[str, list[float]] = {side: [] for side in SIDES}
    with tempfile.TemporaryDirectory() as references:
        for index in range(options.rounds):
            for side in reversed(SIDES) if index % 2 else SIDES:
                outcome = measure(
                    SIDES[side],
                    "halo_hist",
                    {"min_time_s": 1.0},
                    params={"n": options.n},
                    precision="fp64",
                    threads=options.threads,
                    reference_dir=references,
                    first_repeat=False,
                )
                assert_passed(outcome)
                times[side].append(median_s(outcome))

    print(f"halo_hist, n = {options.n:,}, fp64, threads: {options.threads}, rounds: {options.rounds}\n")
    print(f"| Form | Time (ms) | Speed-up over {BASELINE} | Range over rounds |\n|---|--:|--:|--:|")
    for side, own in times.items():
        ratios = [baseline / time for baseline, time in zip(times[BASELINE], own, strict=True)]
        print(
            f"| {side} | {statistics.median(own) * 1e3:.1f} | {statistics.median(ratios):.2f}× "
            f"| {min(ratios):.2f}–{max(ratios):.2f} |"
        )


if __name__ == "__main__":
    main()
