"""Run a sweep and read the store. The same lines work in a notebook."""

import sweepstone

cells = sweepstone.run(framework="numpy", problem="gemm", params={"n": [64, 128]}, min_time=0.1)
print(cells[["params", "status", "check", "time_s", "gflop_per_s"]].to_string(index=False))

history = sweepstone.load()
print(f"The store holds {len(history)} cells.")
