"""`lif` with snnTorch's default reset, as a user who trusted the default would write it."""

import dataclasses

from sweepstone.harness.problems.lif import lif

misconfigured = dataclasses.replace(lif, name="misconfigured")


@misconfigured.on("snntorch")
def build(cell):
    import snntorch

    from sweepstone.harness.problems.lif.torch_step import from_rest, linear_of, looped, step_of

    linear = linear_of(cell.inputs[1])
    spikes_of = from_rest(cell, looped(snntorch.Leaky(beta=0.9)))
    return step_of(cell, lambda x: spikes_of(linear(x)), linear.weight)
