"""A problem that imports torch and a module beside it. The host needs neither to plan the sweep."""

import numpy as np
import torch
from model import Mlp

from sweepstone import Problem


def inputs(cell, rng):
    width = cell.params["width"]
    weights = [rng.normal(scale=width**-0.5, size=(width, width)) for _ in range(2)]
    return [rng.normal(size=(cell.batch_size, width)), weights]


mlp = Problem(
    "mlp",
    params={"width": 256},
    batch_size=32,
    inputs=inputs,
    reference=lambda cell, x, weights: np.tanh(x @ weights[0]) @ weights[1],
    flops=lambda cell: 4 * cell.batch_size * cell.params["width"] ** 2,
    items=lambda cell: cell.batch_size,
    item_unit="rows",
)


@mlp.on("torch")
def build(cell):
    _, weights = cell.inputs  # Already on the cell's device and in its precision.
    model = Mlp(*weights)

    @torch.no_grad()
    def step(x, weights):
        return model(x)

    return step
