"""Problems that do one thing right or wrong on purpose. They run in the frameworks' environments."""

import itertools
import os
import time
from pathlib import Path

import numpy as np

from sweepstone import PhaseCall, Problem, Step, Timed, phase


def spin(duration_s):
    end = time.monotonic() + duration_s
    while time.monotonic() < end:
        pass


def product(name, **options):
    """x @ y, which every framework computes in the way that `how` names."""
    return Problem(
        name,
        params={"how": "right", "n": 64},
        inputs=lambda cell, rng: list(rng.normal(size=(2, cell.params["n"], cell.params["n"]))),
        reference=lambda cell, x, y: x @ y,
        **options,
    )


def one_element_off(x, y):
    result = x @ y
    result[3, 5] += 0.01
    return result


def leaking(x, y, calls=itertools.count()):  # noqa: B008
    return x @ y * 1.01 ** next(calls)


def nan_in_last_row(x, y):
    result = x @ y
    result[-1, -1] = np.nan
    return result


matmul = product("matmul")
sliced = product(
    "sliced", check=lambda cell, result, expected: np.allclose(result[:2], expected[:2], atol=1e-3)
)


@matmul.on("numpy")
@sliced.on("numpy")
def build_numpy(cell):
    return {
        "right": np.matmul,
        "transposed": lambda x, y: x @ y.T,
        "one element off": one_element_off,
        "half of it": lambda x, y: x[:32] @ y,
        "nothing": lambda x, y: None,
        "in fp16": lambda x, y: (x.astype("f2") @ y.astype("f2")).astype(x.dtype),
        "in fp32": lambda x, y: (x.astype("f4") @ y.astype("f4")).astype(x.dtype),
        "returns fp16": lambda x, y: (x @ y).astype("f2"),
        "returns fp64": lambda x, y: (x @ y).astype("f8"),
        "leaking": leaking,
        "nan": nan_in_last_row,
    }[cell.params["how"]]


@matmul.on("torch")
def build_torch(cell):
    import torch

    def as_tf32(x):
        return ((x.view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32)

    def in_phases(x, y):
        with phase("product"):
            return x @ y

    if cell.params["how"] == "switched to tf32":
        torch.backends.cuda.matmul.fp32_precision = "tf32"
    return {
        "transposed": lambda x, y: x @ y.T,
        "in tf32": lambda x, y: as_tf32(x) @ as_tf32(y),
        "in bf16": lambda x, y: (x.bfloat16() @ y.bfloat16()).to(x.dtype),
        "in fp8": lambda x, y: x.to(torch.float8_e4m3fn).to(x.dtype) @ y,
        "on the cpu": lambda x, y: x.cpu() @ y.cpu(),
        "in phases": in_phases,
    }.get(cell.params["how"], torch.matmul)


@matmul.on("jax")
def build_jax(cell):
    import jax

    right = jax.jit(lambda x, y: x @ y)

    def in_phases(x, y):
        with phase("product"):
            result = right(x, y)
        with phase("nothing"):
            return result

    return {
        "right": right,
        "transposed": jax.jit(lambda x, y: x @ y.T),
        "in fp32": jax.jit(lambda x, y: (x.astype("f4") @ y.astype("f4")).astype(x.dtype)),
        "in a loop": jax.jit(lambda x, y: jax.lax.map(lambda row: row @ y, x)),
        "in phases": in_phases,
    }[cell.params["how"]]


class Box:
    def __init__(self, content):
        self.content = content


unawaited = Problem("unawaited", params={"form": "array"}, inputs=lambda cell, rng: [rng.normal(size=64)])


@unawaited.on("jax")
def build_unawaited(cell):
    """The work takes 50 ms by the wall clock, on JAX's own thread, and the step returns at once."""
    import jax

    def slowly(x):
        time.sleep(0.05)
        return np.asarray(x)

    # JAX runs a program with a callback on the calling thread unless an input is not ready yet.
    busy = jax.jit(lambda x: jax.lax.fori_loop(0, 2000, lambda _, y: jax.numpy.sin(y), x))
    slow = jax.jit(lambda x: jax.pure_callback(slowly, x, x))
    wrap = {"array": lambda y: y, "tree": lambda y: {"a": [cell.inputs[0], (y,)]}, "object": Box}
    return lambda x: wrap[cell.params["form"]](slow(busy(x)))


cores = Problem("cores", inputs=lambda cell, rng: [rng.normal(size=(768, 768))])


@cores.on("jax", "torch", "numpy")
def build_cores(cell):
    """Prints the busiest thread's share of the work. How a pool shares out the rest is up to the kernel."""

    def cpu_ticks():
        stats = {task.name: (task / "stat").read_text() for task in Path("/proc/self/task").iterdir()}
        return {name: sum(map(int, text.rpartition(")")[2].split()[11:13])) for name, text in stats.items()}

    [x] = cell.inputs
    float((x @ x)[0, 0])
    before, start_s = cpu_ticks(), time.process_time()
    while time.process_time() - start_s < 0.5:
        float((x @ x)[0, 0])
    spent = [ticks - before.get(name, 0) for name, ticks in cpu_ticks().items()]
    print(f"busiest thread: {max(spent) / sum(spent)}")
    return lambda x: x


paced = Problem("paced", params={"step_s": 0.0, "first_s": 0.0})


@paced.on("numpy")
def build_paced(cell):
    step_s, calls = cell.params["step_s"], itertools.count()
    if not step_s:
        return lambda: None
    return lambda: spin(step_s + cell.params["first_s"] * (next(calls) == 0))


counted = Problem("counted")


@counted.on("numpy")
def build_counted(cell):
    return lambda: os.write(1, b".") and None


lazy = Problem("lazy", params={"form": "generator"})


@lazy.on("numpy")
def build_lazy(cell):
    def generator():
        yield spin(1e-3)

    async def coroutine():
        spin(1e-3)

    return {"generator": generator, "coroutine": coroutine}[cell.params["form"]]


phased = Problem("phased", items=20)


@phased.on("numpy")
def build_phased(cell):
    with phase("load"):
        spin(2e-3)

    def step():
        with phase("prefill", items=128):
            spin(5e-3)
        with phase("generate"):
            for _ in range(20):
                with phase("decode", items=1):
                    spin(1e-3)

    return step


twofold = product("twofold")


@twofold.on("numpy")
def build_twofold(cell):
    def in_phases(x, y):
        with phase("product"):
            return x @ (y if cell.params["how"] == "right" else y.T)

    return Step(np.matmul, phased=in_phases)


elsewhere = Problem("elsewhere", params={"time_s": 7.0})


@elsewhere.on("numpy")
def build_elsewhere(cell):
    return lambda: Timed(
        1, cell.params["time_s"], [PhaseCall("part", 3.0)], start_s=100.0, peak_host_bytes=123
    )


hungry = Problem(
    "hungry",
    params={"step_mib": 0, "reference_mib": 0},
    reference=lambda cell: float(np.ones(cell.params["reference_mib"] * 2**17 + 1)[0]),
)


@hungry.on("numpy")
def build_hungry(cell):
    return lambda: float(np.ones(cell.params["step_mib"] * 2**17 + 1)[0])


@hungry.on("torch")
def build_hungry_torch(cell):
    import torch

    size = cell.params["step_mib"] * 2**18 + 1
    return lambda: float(torch.ones(size, device=cell.device)[0])


@hungry.on("jax")
def build_hungry_jax(cell):
    import jax.numpy as jnp

    return lambda: float(jnp.ones(cell.params["step_mib"] * 2**18 + 1)[0])


def _noted_reference(cell, x):
    with open(cell.params["ledger"], "a") as file:
        file.write("computed\n")
    return 2 * x


doubled = Problem(
    "doubled",
    params={"ledger": os.devnull},
    inputs=lambda cell, rng: [rng.normal(size=8)],
    reference=_noted_reference,
    metrics=lambda cell, result: {"first": float(result[0])},
)


@doubled.on("numpy", "torch", "jax")
def build_doubled(cell):
    return lambda x: 2 * x


metronome = Problem("metronome", params={"lose_gpu": ""}, flops=1e9, items=4)


@metronome.on("command")  # The one framework that can be given a GPU that does not exist.
def build_metronome(cell):
    """A step that makes up for lost time, so that it takes 1 ms on average on any host."""
    calls, start_s = itertools.count(1), time.monotonic()

    def step():
        call = next(calls)
        if call == 600 and cell.params["lose_gpu"]:
            Path(cell.params["lose_gpu"], "lost").touch()
        spin(start_s + call * 1e-3 - time.monotonic())

    return step


scripted = Problem(
    "scripted", params={"course": "steady", "gflop": 1e-9}, flops=lambda cell: cell.params["gflop"] * 1e9
)


@scripted.on("numpy")
def build_scripted(cell):
    """Reports times that follow a course, whatever the host is doing."""
    calls = itertools.count()
    course = {
        "steady": lambda call: 1.0,
        "rising": lambda call: 1 + 0.01 * call,
        "scattered": lambda call: 1.0 + call % 3,
    }[cell.params["course"]]
    return lambda: time.sleep(0.01) or Timed(None, course(next(calls)))
