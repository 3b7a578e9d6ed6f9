"""Sweepstone's flow and task inside a Prefect flow of your own."""

from prefect import flow

from sweepstone.flows import run_sweep
from sweepstone.tasks import run_cell


@flow
def tune():
    cells = run_sweep(framework="numpy", problem="gemm", params={"n": 64}, batch_size=[1, 8], min_time=0.1)
    best = cells.loc[cells["items_per_s"].idxmax(), "batch_size"]
    row = run_cell(framework="numpy", problem="gemm", params={"n": 64}, batch_size=best, precision="fp64")
    print(f"In fp64, batch size {best} is {row['status']}: {row['items_per_s']:.0f} products/s")


if __name__ == "__main__":
    tune()
