"""`lif` in plain PyTorch: a Python loop over time, differentiated by autograd."""

from collections.abc import Callable
from typing import Any

import torch

from sweepstone.harness.cell import Cell
from sweepstone.harness.problems.lif import model
from sweepstone.harness.problems.lif.torch_step import over_time, step_from


class Spike(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, u: Any) -> Any:
        context.save_for_backward(u)
        return (u >= model.THRESHOLD).to(u.dtype)

    @staticmethod
    def backward(context: Any, gradient: Any) -> Any:
        (u,) = context.saved_tensors
        return gradient * (u >= model.WINDOW_START)


def _neurons(current: Any, v: Any) -> tuple[Any, Any]:
    u = torch.add(current, v, alpha=model.DECAY)
    spikes = Spike.apply(u)
    return spikes, u - spikes


def build(cell: Cell) -> Callable[..., Any]:
    run = over_time(cell, _neurons)

    def network(x: Any, weight: Any) -> Any:
        currents = x.bfloat16() @ weight.bfloat16() if cell.precision == "mixed" else x @ weight
        return run(currents, currents.new_zeros(currents.shape[1:]))

    return step_from(cell, network, lambda weight: weight.detach().requires_grad_())
