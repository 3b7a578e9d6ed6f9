"""The host's own processor."""

from sweepstone.harness.devices import Kind

KIND = Kind("cpu", "the CPU", variables={"JAX_PLATFORMS": "cpu"}, lacks_precisions=("tf32",))
