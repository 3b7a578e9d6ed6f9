"""A step in three phases, with a check and a metric of its own."""

import numpy as np

from sweepstone import Problem, phase


def check(cell, result):
    """Only the lowest quarter of the frequencies may be left."""
    spectrum = np.abs(np.fft.rfft(result))
    kept = cell.params["n"] // 8
    assert spectrum[:, kept:].max() < 1e-4 * spectrum[:, :kept].mean(), "high frequencies are left"


low_pass = Problem(
    "low_pass",
    params={"n": 65536},
    inputs=lambda cell, rng: [rng.normal(size=(cell.batch_size, cell.params["n"]))],
    check=check,
    metrics=lambda cell, result: {"power": float(np.mean(result**2))},
)


@low_pass.on("numpy", precisions=("fp64", "fp32"), reason="NumPy has no FFT in fp16")
def build(cell):
    def step(signal):
        with phase("forward", items=signal.size):
            spectrum = np.fft.rfft(signal)
        with phase("cut"):
            spectrum[:, cell.params["n"] // 8 :] = 0
        with phase("inverse", items=signal.size):
            return np.fft.irfft(spectrum)

    return step
