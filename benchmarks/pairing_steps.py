"""The steps of benchmarks/pairing.py. Each is 100 equal units of work, or 103 for the slower twin."""

import json

import numpy as np

UNITS, MORE_UNITS = 100, 103


def python(size):
    """An interpreter loop."""
    return lambda: sum(i * i for i in range(220 * size))


def parse(size):
    """Many small allocations."""
    text = json.dumps([{"key": index, "name": str(index)} for index in range(30 * size)])
    return lambda: json.loads(text)


def sort(size):
    values = np.random.default_rng(0).normal(size=1_500 * size)
    return lambda: np.sort(values)


def stream(size):
    """Bound by the caches."""
    a, b, out = np.random.default_rng(0).normal(size=(3, 20_000 * size))
    return lambda: np.add(a, b, out=out)


def torch(size):
    import torch

    a, b = torch.ones(2, 64 + 12 * size, 96)
    return lambda: torch.tanh(a @ b.T)


UNIT_OF = {"python": python, "parse": parse, "sort": sort, "stream": stream, "torch": torch}


def jax_step(size, units):
    import jax

    weights = jax.numpy.full((96, 96), 0.01)
    start = jax.numpy.ones((64 + 32 * size, 96))
    run = jax.jit(lambda x, w: jax.lax.fori_loop(0, units, lambda _, y: jax.numpy.tanh(y @ w), x))
    return lambda: run(start, weights)


def step(kind, size, side):
    units = MORE_UNITS if side == "more" else UNITS
    if kind == "jax":
        return jax_step(size, units)
    unit = UNIT_OF[kind](size)

    def work():
        for _ in range(units):
            unit()

    return work
