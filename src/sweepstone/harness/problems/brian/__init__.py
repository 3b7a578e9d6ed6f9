"""Five spiking networks for Brian2 and Brian2CUDA. The step is the simulation's main loop."""

from sweepstone.harness.problems.brian.models import brunel_hakim, cobahh, cuba, mushroom_body, stdp

__all__ = ["brunel_hakim", "cobahh", "cuba", "mushroom_body", "stdp"]
