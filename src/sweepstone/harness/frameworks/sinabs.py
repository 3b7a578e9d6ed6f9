"""Sinabs. It has no `compile` variant: `torch.compile` cannot trace its spike functions."""

from sweepstone.harness.frameworks.base import Framework, Variant
from sweepstone.harness.frameworks.torch import PRELOAD, TorchAdapter

FRAMEWORK = Framework(
    "sinabs", package="sinabs", variants={"eager": Variant(TorchAdapter, (*PRELOAD, "sinabs.layers"))}
)
