"""Measuring a device's ceiling with the matrix product of a cell's own library."""

import dataclasses
from functools import partial

from sweepstone.devices.ceiling import ceiling_for
from sweepstone.errors import SweepstoneError
from sweepstone.harness.cell import Measure
from sweepstone.harness.frameworks import framework_named
from sweepstone.harness.job import Job
from sweepstone.runners.parents import Parents
from sweepstone.runners.rival import Rival


def ceiling_of(parents: Parents, rival: Rival) -> float | None:
    key = rival.key
    library = framework_named(key.base).variants[key.variant].adapter.library
    measure = partial(_gemm_gflop_per_s, parents, rival, library)
    return ceiling_for(
        key.device, rival.cell.precision, key.threads, rival.row["gflop_per_s"], library, measure
    )


def _gemm_gflop_per_s(parents: Parents, rival: Rival, library: str, n: int, precision: str) -> float | None:
    variants = [framework_named(library).default_variant]
    if (library, rival.key.device.kind, precision) == ("torch", "cpu", "fp32"):
        variants.append("fused")  # Its convolutions use this product, which may be twice as fast.
    rates = []
    for variant in variants:
        cell = dataclasses.replace(
            rival.job.cell,
            framework=library,
            base=library,
            variant=variant,
            problem="gemm",
            params=dict.fromkeys("mkn", n),
            batch_size=1,
            precision=precision,
            seed=0,
        )
        references = str(parents.surroundings.references)
        job = Job(cell, Measure(min_time_s=0.15, timeout_s=120), reference_dir=references, first_repeat=False)
        try:
            outcome = parents.get(rival.key).run(job)
        except SweepstoneError:  # The cell itself is measured, and should not be lost over this.
            continue
        if outcome["status"] == "ok":
            rates.append(2 * n**3 / min(outcome["samples"]["time_s"]) / 1e9)
    return max(rates, default=None)
