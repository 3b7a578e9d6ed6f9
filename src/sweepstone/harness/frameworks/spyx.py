"""Spyx."""

from sweepstone.harness.frameworks.base import Framework, Variant
from sweepstone.harness.frameworks.jax import PRELOAD, JaxAdapter

FRAMEWORK = Framework("spyx", package="spyx", variants={"jit": Variant(JaxAdapter, (*PRELOAD, "spyx"))})
