"""Steps whose row could carry a false label, or that could be refused though they are right."""

import ctypes
import re
from pathlib import Path

import numpy as np
from guard_cases import library, problem

spectrum = problem(
    "spectrum",
    inputs=lambda cell, rng: [rng.normal(size=64) + 1j * rng.normal(size=64)],
    reference=lambda cell, z: np.fft.fft(z),
    metrics=lambda cell, result: {"type": str(result.dtype)},
)


@spectrum.on("numpy", "torch", "jax")
def build_spectrum(cell):
    if cell.params["how"] == "widened":
        return lambda z: np.fft.fft(np.asarray(z, np.complex128))
    return library(cell).fft.fft


LAYOUTS = {
    "dense": lambda x: x,
    "every other column": lambda x: x[:, ::2],
    "transposed": lambda x: x.T,
    "broadcast": lambda x: np.broadcast_to(x[0], (8, 8)),
    "reversed": lambda x: x[::-1],
}
strided = problem(
    "strided",
    inputs=lambda cell, rng: [LAYOUTS[cell.params["how"]](rng.normal(size=(8, 8)))],
    reference=lambda cell, x: 2 * x,
)


@strided.on("numpy", "torch", "jax")
def build_strided(cell):
    [x] = cell.inputs
    if cell.base != "jax":
        print("strides", x.stride() if cell.base == "torch" else tuple(s // x.itemsize for s in x.strides))
    return lambda x: 2 * x


def _masked(xp, x, filler):
    return xp.where(x > 0, x, filler)


masked = problem("masked", reference=lambda cell, x: [_masked(np, x, -np.inf), _masked(np, x, np.nan)])


@masked.on("numpy", "torch", "jax")
def build_masked(cell):
    xp, how = library(cell), cell.params["how"]
    fillers = {"right": (-np.inf, np.nan), "other sign": (np.inf, np.nan), "finite": (-np.inf, 0.0)}[how]
    return lambda x: [_masked(xp, x, filler) for filler in fillers]


# These values differ only in digits that every precision but fp64 rounds away.
ranks = problem(
    "ranks",
    inputs=lambda cell, rng: [rng.integers(1, 9, 64) * 1.1 + 1e-11 * rng.random(64)],
    reference=lambda cell, x: np.argsort(x, stable=True),
)


@ranks.on("numpy", "torch", "jax")
def build_ranks(cell):
    xp, sign = library(cell), -1 if cell.params["how"] == "descending" else 1
    return lambda x: xp.argsort(sign * x, stable=True)


threaded = problem("threaded")


@threaded.on("numpy", "torch")
def build_threaded(cell):
    count = int(cell.params["how"])
    if cell.base == "torch":
        library(cell).set_num_threads(count)
    else:  # As threadpoolctl does it.
        path = re.search(r"/\S*libscipy_openblas\S*", Path("/proc/self/maps").read_text())[0]
        ctypes.CDLL(path).scipy_openblas_set_num_threads64_(count)
    return lambda x: 2 * x


layers = problem("layers", inputs=lambda cell, rng: [rng.normal(size=(8, 64))])


@layers.on("torch")
def build_layers(cell):
    import torch

    weight = torch.ones(64, 64)
    second = {
        "dense": lambda x: x @ weight,
        "integer": lambda x: torch._int_mm(x.to(torch.int8), weight.to(torch.int8)).float(),
        "spectral": lambda x: torch.fft.fft(x).real,
    }.get(cell.params["how"])
    if second is None:
        model = torch.nn.Sequential(torch.nn.Linear(64, 64))
        second = torch.ao.quantization.quantize_dynamic(model, {torch.nn.Linear})
    return lambda x: second(x @ weight)
