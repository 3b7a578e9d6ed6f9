from itertools import pairwise

from sweepstone import Problem

unique = Problem(
    "unique",
    params={"n": 1000},
    inputs=lambda cell, rng: [rng.integers(500, size=cell.params["n"]).tolist()],
    reference=lambda cell, numbers: len(set(numbers)),
    items=lambda cell: cell.params["n"],
)


@unique.on("python:set")
def with_a_set(cell):
    return lambda numbers: len(set(numbers))


@unique.on("python:sort")
def by_sorting(cell):
    def step(numbers):
        ordered = sorted(numbers)
        return 1 + sum(a != b for a, b in pairwise(ordered))

    return step
