"""The ceiling: `lif` with a hand-written backward pass and as little memory traffic as possible.

It does the same two dense products as every other back end. Between the passes it keeps one byte per neuron
and step, which says whether the surrogate is 0 there, where autograd keeps whole tensors.
"""

from collections.abc import Callable
from typing import Any

import torch

from sweepstone.harness.cell import Cell
from sweepstone.harness.phases import phase
from sweepstone.harness.problems.lif import model

# A chunk of time steps should stay in the cache from its product to its last use, yet have rows enough for
# the product to run at full speed.
CHUNK_BYTES = 2 * 2**20
MIN_CHUNK_ROWS = 1024


class CpuPasses:
    """In place, a chunk of time steps at a time. The buffers are allocated once and hold no state."""

    def __init__(self, x: Any, training: bool) -> None:
        steps, batch_size, n = x.shape
        rows = max(MIN_CHUNK_ROWS, CHUNK_BYTES // (n * x.element_size()))
        length = min(steps, max(1, rows // batch_size))
        self.chunks = [slice(start, min(start + length, steps)) for start in range(0, steps, length)]
        self.values, self.factors = x.new_empty((2, length, batch_size, n))
        self.carried = x.new_empty((batch_size, n))
        # Making a view costs as much as the arithmetic on it.
        self.by_step = list(zip(self.values.unbind(), self.factors.unbind(), strict=True))
        self.below_window = torch.empty_like(x, dtype=torch.uint8) if training else None
        self.threshold, self.window_start = x.new_tensor(model.THRESHOLD), x.new_tensor(model.WINDOW_START)

    def forward(self, x: Any, weight: Any) -> Any:
        spikes, v, threshold = torch.empty_like(x), self.carried.zero_(), self.threshold
        for chunk in self.chunks:
            length = chunk.stop - chunk.start
            potentials, fired = self.values[:length], self.factors[:length]
            torch.mm(x[chunk].flatten(0, 1), weight, out=potentials.flatten(0, 1))
            for u, spike in self.by_step[:length]:
                u.add_(v, alpha=model.DECAY)
                torch.ge(u, threshold, out=spike)
                torch.sub(u, spike, out=v)
            spikes[chunk] = fired
            if self.below_window is not None:
                # Comparing into the same type and then narrowing is quicker than comparing into bytes.
                self.below_window[chunk] = potentials.lt_(self.window_start)
        return spikes

    def backward(self, x: Any) -> Any:
        assert self.below_window is not None
        # Summing the chunks in 16 bits would round at every chunk, so the sum is kept wider.
        narrow = x.element_size() < 4
        gradient = x.new_zeros((x.shape[-1],) * 2, dtype=torch.float32 if narrow else x.dtype)
        self.carried.zero_()
        for chunk in reversed(self.chunks):
            length = chunk.stop - chunk.start
            by_current, below = self.values[:length], self.factors[:length]
            # With σ the surrogate: ∂L/∂u[t] = σ + (1 − σ)·decay·∂L/∂u[t + 1], and `below` is 1 − σ.
            below.copy_(self.below_window[chunk])
            torch.sub(1, below, out=by_current)
            later = self.carried
            for by_u, passes in reversed(self.by_step[:length]):
                later = by_u.addcmul_(passes, later, value=model.DECAY)
            self.carried.copy_(later)
            factors = x[chunk].flatten(0, 1).T, by_current.flatten(0, 1)
            if narrow:
                gradient += torch.mm(*factors)
            else:
                torch.addmm(gradient, *factors, out=gradient)  # The FLOP counter would miss `addmm_`.
        return gradient.to(x.dtype)


def step_of(passes: Any, training: bool) -> Callable[..., Any]:
    def step(x: Any, weight: Any) -> dict[str, Any]:
        with phase("forward"):
            result = {"spikes": passes.forward(x, weight)}
        if training:
            with phase("backward"):
                result["gradient"] = passes.backward(x)
        return result

    return step


def build(cell: Cell) -> Callable[..., Any]:
    x, training = cell.inputs[0], model.is_training(cell)
    if cell.device == "cpu":
        return step_of(CpuPasses(x, training), training)
    from sweepstone.harness.problems.lif.fused_gpu import GpuPasses

    return step_of(GpuPasses(x, training), training)
