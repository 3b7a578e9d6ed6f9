"""Small cells of the dense problems. Sizes differ from each other, so that swapped axes are noticed."""

TINY = {
    "conv2d": {"size": 9, "channels": 5, "filters": 7, "stride": 2},
    "attention": {"seq": 12, "heads": 2, "dim": 8, "causal": True},
    "lstm": {"seq": 6, "hidden": 16},
    "resnet50": {"size": 33},
    "bert": {"seq": 6, "layers": 2, "dim": 32, "heads": 2},
    "decoder": {"prompt": 5, "tokens": 3, "layers": 2, "dim": 32, "heads": 2, "vocab": 300},
}
CASES = [
    (problem, mode)
    for problem in TINY
    for mode in ((None,) if problem == "decoder" else ("inference", "training"))
]


def request(framework, problem, mode=None, params=None, **fields):
    """The batch holds one example twice, and two others once."""
    params = {**(TINY[problem] if params is None else params), **({"mode": mode} if mode else {})}
    return {"framework": framework, "problem": problem, "params": params, "batch_size": 4, **fields}


def phases_of(outcome):
    """The name and items of each phase in the first step that was timed."""
    return [(call["name"], call["items"]) for call in outcome["phases"]["calls"] if call["step"] == 0]
