"""The galaxy model, for JAX to differentiate."""

from typing import Any

import jax.numpy as jnp


def stellar_mass(parameters: Any, x: Any) -> Any:
    c, r, k, a, b = parameters
    return c + r + (x - c) * (a + (b - a) / (1 + jnp.exp(-k * (x - c))))
