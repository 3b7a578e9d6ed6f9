"""Steps that would be timed wrongly, each beside a correct twin. The parameter `how` picks one."""

import collections
import functools
import io
import itertools
import multiprocessing
import os
import subprocess
import threading
import time
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from sweepstone import Problem, Step

#: What the work of most steps here takes. Skipping it is some hundred times quicker.
WORK_S = 0.01


def problem(name, inputs=lambda cell, rng: [rng.normal(size=64)], **options):
    return Problem(name, params={"how": ""}, inputs=inputs, **options)


def library(cell):
    if cell.base == "jax":
        import jax.numpy

        return jax.numpy
    return __import__(cell.base)


def work(x):
    time.sleep(WORK_S)
    return 2 * x


def share_a_core(*inputs):
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    with subprocess.Popen(["timeout", "0.1", "sh", "-c", "while :; do :; done"]) as rival:
        while rival.poll() is None:
            pass
    os.sched_setaffinity(0, cores)


def content(x):
    return np.asarray(x).tobytes()


def cached(key, hand_out=lambda answer: answer):
    answers = {}

    def step(x):
        if key(x) not in answers:
            answers[key(x)] = x, work(x)  # Holding x keeps its id from being used again.
        return hand_out(answers[key(x)][1])

    return answers, step


doubling = problem("doubling", reference=lambda cell, x: 2 * x)
unchecked = problem("unchecked")
fixed = problem("fixed", inputs=lambda cell, rng: [np.arange(64.0)], reference=lambda cell, x: 2 * x)


@doubling.on("numpy", "torch", "jax")
@unchecked.on("numpy")
@fixed.on("numpy")
def build_doubling(cell):
    how, xp = cell.params["how"], library(cell)
    if how == "cleared before each call":
        answers, step = cached(id)
        return Step(step, before=answers.clear)
    if how.endswith("after a wait for a core"):
        step = cached(content, lambda answer: answer + 0)[1] if "by content" in how else work
        return Step(step, before=share_a_core)
    if how == "into one buffer":
        buffer = xp.zeros(64, dtype=cell.dtype)
        return lambda x: xp.add(work(x), 0, out=buffer)
    if how.startswith("closed over"):
        held = cell.inputs[0] + 0 if how.endswith("a copy") else cell.inputs[0]
        return lambda _: work(held)
    if how == "computed in build":
        answer = work(cell.inputs[0])
        return lambda _: answer
    if how == "folded by the compiler":
        import jax

        held = cell.inputs[0]
        return jax.jit(lambda _: 2 * held)
    return {
        "right": work,
        "by identity": cached(id)[1],
        "by identity, copied": cached(id, lambda answer: answer + 0)[1],
        "by content": cached(content)[1],
        "by content, copied": cached(content, lambda answer: answer + 0)[1],
        "by shape": cached(lambda x: x.shape, lambda answer: answer + 0)[1],
    }[how]


# The first draw is quick, and all others are slow.
varying = problem(
    "varying", inputs=lambda cell, rng: [np.full(64, float(cell.seed))], reference=lambda cell, x: 2 * x
)


@varying.on("numpy", "torch", "jax")
def build_varying(cell):
    return lambda x: work(x) if x[0] else 2 * x


selecting = problem("selecting", reference=lambda cell, x: np.sum(x[x > 0]))
selecting.on("jax")(lambda cell: lambda x: x[x > 0].sum())

layer = problem(
    "layer", inputs=lambda cell, rng: list(rng.normal(size=(2, 64))), reference=lambda c, x, w: x * w
)


@layer.on("numpy", "torch", "jax")
def build_layer(cell):
    if cell.params["how"] == "prepared in build":
        weight = cell.inputs[1] + 0
        return lambda x, _: x * weight
    prepared = {}
    return lambda x, w: x * prepared.setdefault("weight", w + 0)


counting = problem("counting", inputs=None, reference=lambda cell: 10**6)


@counting.on("numpy")
def build_counting(cell):
    def count(n=1000):
        time.sleep(WORK_S)
        return n * n

    step = functools.cache(count) if "cached" in cell.params["how"] else count
    return Step(step, before=share_a_core) if "wait for a core" in cell.params["how"] else step


def _nested(cell, rng):
    return [{"deep": [(rng.normal(size=64),)]}]


changing = problem("changing", inputs=_nested, reference=lambda cell, tree: 2 * tree["deep"][0][0])


@changing.on("numpy", "torch", "jax")
def build_changing(cell):
    def in_place(tree):
        x = tree["deep"][0][0]
        x *= 2
        return x

    def reshaping(tree):
        return 2 * tree["deep"][0][0].unsqueeze_(0)[0]

    if cell.params["how"] == "donated":
        import jax

        return jax.jit(lambda tree: 2 * tree["deep"][0][0], donate_argnums=0)
    return {
        "right": lambda tree: 2 * tree["deep"][0][0],
        "in place": in_place,
        "closed over": lambda _: in_place(cell.inputs[0]),
        "popped": lambda tree: 2 * tree["deep"].pop()[0],
        "reshaped": reshaping,
    }[cell.params["how"]]


HOLDERS = {
    "list": (lambda: [3, 1, 2], lambda held: held.pop(0)),
    "set": (lambda: {3}, lambda held: held.pop()),
    "deque": (lambda: collections.deque([3]), lambda held: held.pop()),
    "bytearray": (lambda: bytearray([3]), lambda held: held.pop()),
    "stream": (lambda: io.BytesIO(b"\3"), lambda held: sum(held.read())),
    "object": (lambda: types.SimpleNamespace(items=[3]), lambda held: held.items.pop()),
    "iterator": (lambda: iter([3]), sum),
    "endless iterator": (lambda: itertools.cycle([3]), next),
}
holding = problem(
    "holding", lambda cell, rng: [HOLDERS[cell.params["how"]][0]()], reference=lambda cell, _: 3
)
holding.on("numpy")(lambda cell: HOLDERS[cell.params["how"]][1])

descending = problem("descending", reference=lambda cell, w: 0.8 * w)
training = problem("training")


@descending.on("torch")
@training.on("torch")
def build_descending(cell):
    import torch

    how, weight = cell.params["how"], cell.inputs[0].requires_grad_()
    optimiser = torch.optim.SGD([weight], lr=0.1, momentum=0.9 if "momentum" in how else 0)

    def step(w):
        w.square().sum().backward()
        optimiser.step()
        return w.detach()

    return Step(step, before=optimiser.zero_grad, stateful="stateful" in how)


@training.on("numpy")
def build_late(cell):
    """Changes its input from the third call on, and prints what it finds."""
    calls = itertools.count()

    def step(x):
        print("changed" if x[0] == 7 else "fresh")
        if next(calls) >= 2:
            x[0] = 7

    return Step(step, stateful=cell.params["how"] == "stateful")


prepared = problem("prepared", reference=lambda cell, x: 2 * x)


@prepared.on("numpy", "torch", "jax")
def build_prepared(cell):
    waiting = []

    def before(x):
        time.sleep(10 * WORK_S)
        waiting.append(x)

    return Step(lambda x: 2 * waiting.pop(), before=before)


class Later:
    def __init__(self, x):
        self.x = x

    def __array__(self, dtype=None, copy=None):
        return np.asarray(self.value())

    def value(self):
        return work(self.x)


class Done(Later):
    def value(self):
        return self.x


class Unevaluated:
    def __init__(self, x):
        self.x = x

    value = Later.value


deferring = problem("deferring", reference=lambda cell, x: 2 * x)
reading = problem(
    "reading",
    reference=lambda cell, x: 2 * x,
    check=lambda cell, result, expected: bool(np.allclose(result.value(), expected)),
)


def check_on_a_shared_core(cell, result, expected):
    share_a_core()
    return reading.check(cell, result, expected)


crowded = problem("crowded", reference=lambda cell, x: 2 * x, check=check_on_a_shared_core)
leaving = problem("leaving")


@deferring.on("numpy", "torch", "jax")
@reading.on("numpy")
@crowded.on("numpy")
def build_deferring(cell):
    return {"lazy": Later, "by a method": Unevaluated, "done": lambda x: Done(work(x))}[cell.params["how"]]


@leaving.on("numpy")
def build_leaving(cell):
    how, pool = cell.params["how"], ThreadPoolExecutor(64)

    def in_a_thread(x):
        (thread := threading.Thread(target=time.sleep, args=[0.1])).start()
        return thread.join() if "joined" in how else None

    def in_a_process(x):
        process = subprocess.Popen(["sleep", "0.1"])
        return process.wait() if "joined" in how else None

    def filling(x):
        result = np.zeros_like(x)
        future = pool.submit(lambda: np.copyto(result, work(x)))
        return (future.result() if "joined" in how else None), result

    def promising(x):
        future = pool.submit(time.sleep, 0.1)
        return future.result() if "joined" in how else future

    barrier = threading.Barrier(8)  # Workers that are there already, so that a call starts none.
    list(pool.map(lambda _: barrier.wait(), range(8)))
    return {"thread": in_a_thread, "process": in_a_process, "pool": filling, "future": promising}[
        how.split()[0]
    ]


def square(n):
    return n * n


pooled = problem("pooled", inputs=None, reference=lambda cell: [0, 1, 4])


@pooled.on("numpy")
def build_pooled(cell):
    pool = multiprocessing.get_context(cell.params["how"]).Pool(1)
    return lambda: pool.map(square, range(3))


forking = problem("forking", inputs=None)


@forking.on("numpy")
def build_forking(cell):
    """Four children of a process that holds 96 MiB, which they share or each write to."""
    hoard = np.ones(96 * 2**17)

    def child():
        if cell.params["how"] == "written":
            hoard[:] = 2
        time.sleep(60)

    for _ in range(4):
        multiprocessing.get_context("fork").Process(target=child).start()
    time.sleep(1.5 if cell.params["how"] == "shared" else 30)
    return lambda: None
