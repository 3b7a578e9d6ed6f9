"""What every torch back end shares: the step around its network, and loops that `torch.compile` can take."""

from collections.abc import Callable
from typing import Any

import torch

from sweepstone.harness.cell import Cell
from sweepstone.harness.phases import phase
from sweepstone.harness.problems.lif import model

# Compiling all 500 steps as one graph takes more than ten minutes.
COMPILED_STEPS = 10

#: `neurons(current, state) -> spikes, state` for one time step.
Neurons = Callable[[Any, Any], tuple[Any, Any]]


def step_of(cell: Cell, network: Callable[[Any], Any], weight: Any, gain: float = 1.0) -> Callable[..., Any]:
    """The step for `network(x) -> spikes`, which holds `gain`·W, transposed like a Linear's, in `weight`."""
    return step_from(cell, lambda x, _: network(x), lambda _: weight, gain, transposed=True)


def step_from(
    cell: Cell,
    network: Callable[[Any, Any], Any],
    parameter: Callable[[Any], Any],
    gain: float = 1.0,
    transposed: bool = False,
) -> Callable[..., Any]:
    def infer(x: Any, weight: Any) -> dict[str, Any]:
        with torch.no_grad(), phase("forward"):
            return {"spikes": network(x, weight)}

    def train(x: Any, weight: Any) -> dict[str, Any]:
        weight = parameter(weight)
        with phase("forward"):
            spikes = network(x, weight)
            # Scaling the loss undoes the gain without another pass over the gradient.
            loss = spikes.sum() * gain
        with phase("backward"):
            (gradient,) = torch.autograd.grad(loss, weight)
        return {"spikes": spikes.detach(), "gradient": gradient.T if transposed else gradient}

    return train if model.is_training(cell) else infer


def over_time(cell: Cell, neurons: Neurons) -> Callable[[Any, Any], Any]:
    """`run(currents, state) -> spikes` over all time steps. The variant `compile` compiles it in chunks."""

    def run(currents: Any, state: Any) -> tuple[Any, Any]:
        spikes = []
        # Indexing instead would make the backward pass fill a whole sequence with zeros at each step.
        for current in currents.unbind():
            spike, state = neurons(current, state)
            spikes.append(spike)
        return torch.stack(spikes), state

    if cell.variant != "compile":
        return lambda currents, state: run(currents, state)[0]
    run_chunk = torch.compile(run, dynamic=False, fullgraph=True)

    def run_chunks(currents: Any, state: Any) -> Any:
        chunks = []
        for chunk in currents.split(COMPILED_STEPS):
            spikes, state = run_chunk(chunk, state)
            chunks.append(spikes)
        return torch.cat(chunks)

    return run_chunks
