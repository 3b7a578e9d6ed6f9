"""Does taking turns change a cell's time? python benchmarks/turns.py

One short repeat of a cell is measured in turns with a twin that has data of its own, and twice alone. The
three go in random order, many times over, and ratios are taken within each such round. The second repeat
alone is the control.
"""

import argparse
import tempfile
from pathlib import Path
from random import Random

import numpy as np
from scipy.stats import bootstrap

from sweepstone.runners.host import Host
from sweepstone.sweep import plan_sweep

PROBLEMS = """
import numpy as np
from sweepstone import Problem

work = Problem("work", params={"kind": "loop", "kib": 0})

@work.on("numpy")
def build(cell):
    if cell.params["kind"] == "loop":
        return lambda: sum(i * i for i in range(20_000))
    values = np.ones(cell.params["kib"] * 128)
    if cell.params["kind"] == "scan":
        return lambda: float(values.max())
    places = np.random.default_rng(0).permutation(len(values) // 8).astype(np.int32) * 8
    return lambda: float(values.take(places).sum())

@work.on("torch")
def build_torch(cell):
    import torch

    a = torch.ones(384, 384)
    return lambda: a @ a
"""


def cache_kib(level: int) -> int:
    folders = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*")
    return max(
        int((f / "size").read_text().strip("K\n")) for f in folders if int((f / "level").read_text()) == level
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=60)
    parser.add_argument("--only", default="", help="a part of the name of the steps to run")
    options = parser.parse_args()
    second, third = cache_kib(2), cache_kib(3)
    steps = {
        "A Python loop": ("numpy", "loop", 0),
        "A scan of 3/4 of the L2 cache": ("numpy", "scan", second * 3 // 4),
        "A scan of 1/4 of the L3 cache": ("numpy", "scan", third // 4),
        "A scan of 3/4 of the L3 cache": ("numpy", "scan", third * 3 // 4),
        "Random reads in 1/4 of the L3 cache": ("numpy", "gather", third // 4),
        "A torch product on all cores": ("torch", "product", 0),
    }
    print("| Step | Time | In turns, over alone | Alone again, over alone (control) |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "work.py").write_text(PROBLEMS)
        for name, (base, kind, kib) in steps.items():
            if options.only not in name:
                continue
            sweep = {
                "matrix": {"framework": [base, "twin"], "problem": "work"},
                "params": {"work": {"kind": kind, "kib": kib}},
                "environments": {"twin": {"base": base}},
                "problems": ["work.py"],
                "device": "cpu",
                "measure": {"repeats": 1, "min_time_s": 0.1},
            }
            plan, random = plan_sweep(sweep, folder=folder), Random(0)
            groups = {"turns": plan.cells, "alone": plan.cells[:1], "again": plan.cells[:1]}
            times = {side: [] for side in groups}
            with Host(plan) as host:
                for _ in range(options.rounds):
                    for side in random.sample(list(groups), len(groups)):
                        times[side].append(host.measure(groups[side])[0].row["time_s"])
            texts = []
            for side in ("turns", "again"):
                ratios = np.divide(times[side], times["alone"])
                low, high = bootstrap([ratios], np.median, method="percentile", rng=0).confidence_interval
                texts.append(f"{np.median(ratios):.3f} ({low:.3f}–{high:.3f})")
            print(f"| {name} | {1e3 * np.median(times['alone']):.3g} ms | {' | '.join(texts)} |", flush=True)


if __name__ == "__main__":
    main()
