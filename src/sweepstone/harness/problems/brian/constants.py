"""What the networks and their checks must agree on."""

STDP_MAX_WEIGHT = 0.01
STDP_INPUTS_PER_NEURON = 1000
#: The mushroom body's inputs and outputs. Only the layer between them grows with `n`.
PROJECTION_NEURONS = EXTRINSIC_CELLS = 100
