from sweepstone import Problem

gram = Problem(
    "gram",
    params={"n": 512},
    inputs=lambda cell, rng: [rng.normal(size=(cell.batch_size, cell.params["n"]))],
    reference=lambda cell, x: x @ x.T,
)


@gram.on("numpy", "torch", "jax")
def build(cell):
    return lambda x: x @ x.T
