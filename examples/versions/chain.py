import opt_einsum

from sweepstone import Problem

chain = Problem(
    "chain",
    params={"n": 64},
    inputs=lambda cell, rng: [rng.normal(size=(cell.params["n"],) * 2) for _ in range(3)],
    reference=lambda cell, a, b, c: a @ b @ c,
)


@chain.on("numpy")  # And so every environment whose base is numpy.
def build(cell):
    return lambda a, b, c: opt_einsum.contract("ij,jk,kl->il", a, b, c)
