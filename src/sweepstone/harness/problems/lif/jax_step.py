"""What every JAX back end shares: the step around its network."""

from collections.abc import Callable
from typing import Any

import jax

from sweepstone.harness.cell import Cell
from sweepstone.harness.phases import phase
from sweepstone.harness.problems.lif import model
from sweepstone.harness.step import Step


def step_of(cell: Cell, network: Callable[[Any, Any], Any]) -> Step:
    """The step for `network(x, weight) -> spikes`: one jitted call, or two where its phases are timed."""
    if not model.is_training(cell):
        infer = jax.jit(lambda x, weight: {"spikes": network(x, weight)})

        def infer_in_phases(x: Any, weight: Any) -> Any:
            with phase("forward"):
                return jax.block_until_ready(infer(x, weight))

        return Step(infer, phased=infer_in_phases)

    def forward(x: Any, weight: Any) -> tuple[Any, Any]:
        return jax.vjp(lambda weight: network(x, weight), weight)  # type: ignore[no-any-return]

    def backward(spikes: Any, pull_back: Any) -> Any:
        return pull_back(jax.numpy.ones_like(spikes))[0]  # The loss is the spikes' sum.

    def train(x: Any, weight: Any) -> dict[str, Any]:
        spikes, pull_back = forward(x, weight)
        return {"spikes": spikes, "gradient": backward(spikes, pull_back)}

    jitted_forward, jitted_backward = jax.jit(forward), jax.jit(backward)

    # A phase waits only for arrays that are still alive when it ends, so each result is bound inside it.
    def train_in_phases(x: Any, weight: Any) -> dict[str, Any]:
        with phase("forward"):
            spikes, pull_back = jitted_forward(x, weight)
        with phase("backward"):
            gradient = jitted_backward(spikes, pull_back)
        return {"spikes": spikes, "gradient": gradient}

    return Step(jax.jit(train), phased=train_in_phases)
