"""Does a sweep, or a container, change a cell's time? python benchmarks/disturbance.py

A full sweep runs through Prefect with its temporary server, and its cells are one gemm under many names.
The harness alone measures the same cell before and after it, and the ratio of those two shows the noise.
"""

import argparse
import json
import subprocess
from statistics import median

import pandas as pd
from whole_commands import SWEEPSTONE, Workspace

from sweepstone.monitor.devices import physical_cores
from sweepstone.runners.locks import Lock
from sweepstone.runners.scratch import staged_harness
from sweepstone.runners.venv import ensure_venv

N, CELLS, MIN_TIME_S = 256, 12, 0.25


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--threads", type=int, default=physical_cores())
    arguments = parser.parse_args()
    python = ensure_venv(Lock.of("numpy"))
    job = {"framework": "numpy", "problem": "gemm", "params": {"n": N}, "threads": arguments.threads}

    def alone() -> list[float]:
        jobs = [json.dumps(job | {"measure": {"min_time_s": MIN_TIME_S}})] * CELLS
        command = [str(python), "-m", "sweepstone.harness", *jobs]
        lines = subprocess.check_output(command, env={"PYTHONPATH": str(staged_harness())}).splitlines()
        return [median(json.loads(line)["samples"]["time_s"]) for line in lines]

    with Workspace() as space:
        (space.folder / "copies.py").write_text(
            "from dataclasses import replace\n"
            "from sweepstone.harness.problems.gemm import gemm\n"
            f"for copy in range({CELLS}):\n"
            f"    params = dict.fromkeys('mkn', {N})\n"
            "    replace(gemm, name=f'gemm{copy}', params=params).implementations = gemm.implementations\n"
        )
        problems = [f"gemm{copy}" for copy in range(CELLS)]
        measure = {"repeats": 1, "min_time_s": MIN_TIME_S, "threads": arguments.threads}
        sweep = {
            "matrix": {"framework": "numpy", "problem": problems},
            "problems": ["copies.py"],
            "measure": measure,
        }
        (space.folder / "sweep.yaml").write_text(json.dumps(sweep))

        def swept(runner: str) -> list[float]:
            space.time_s(SWEEPSTONE, "run", "sweep.yaml", "--runner", runner)
            return list(
                pd.read_parquet(space.folder / "results/cells").sort_values("started_at").time_s[-CELLS:]
            )

        times: dict[str, list[float]] = {name: [] for name in ("alone", "venv", "docker", "alone again")}
        for number in range(arguments.rounds):
            times["alone"] += alone()
            for runner in ("venv", "docker")[:: -1 if number % 2 else 1]:
                times[runner] += swept(runner)
            times["alone again"] += alone()

    print("| ratio of times per step | of medians | of lower quartiles |\n|---|--:|--:|")
    for side, over in (("venv", "alone"), ("docker", "venv"), ("alone again", "alone")):
        ratios = (
            pd.Series(times[side]).quantile(q) / pd.Series(times[over]).quantile(q) for q in (0.5, 0.25)
        )
        print(f"| {side} over {over} | {' | '.join(f'{ratio:.3f}' for ratio in ratios)} |")


if __name__ == "__main__":
    main()
