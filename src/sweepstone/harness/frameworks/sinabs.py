"""Sinabs."""

from sweepstone.harness.frameworks.base import Framework, Variant
from sweepstone.harness.frameworks.torch import PRELOAD, TorchAdapter, compiled

_PRELOAD = (*PRELOAD, "sinabs.layers")

FRAMEWORK = Framework(
    "sinabs",
    package="sinabs",
    variants={
        "eager": Variant(TorchAdapter, _PRELOAD),
        "compile": Variant(TorchAdapter, (*_PRELOAD, "torch._inductor.compile_fx"), wrap=compiled),
    },
)
