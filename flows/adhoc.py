"""The flow behind the UI's form."""

from typing import TYPE_CHECKING, Any, Literal

from prefect import flow
from prefect.client.orchestration import get_client
from prefect.client.schemas.objects import State

from sweepstone.flows.deployed import deployed_run
from sweepstone.flows.fleet.roster import largest_pool
from sweepstone.flows.sweep import conduct
from sweepstone.harness.catalog import builtin_problems
from sweepstone.harness.cell import PRECISIONS
from sweepstone.harness.frameworks import builtin_frameworks
from sweepstone.sweep import plan_sweep

if TYPE_CHECKING:
    Framework = str
    Problem = str
    Precision = str
    BatchSize = int
else:  # Prefect draws a Literal as a list of choices.
    Framework = Literal[
        tuple(
            name if variant == framework.default_variant else f"{name}:{variant}"
            for name, framework in builtin_frameworks().items()
            for variant in framework.variants
            if name != "command"
        )
    ]
    Problem = Literal[tuple(sorted(builtin_problems()))]
    Precision = Literal[PRECISIONS]
    BatchSize = Literal[tuple(2**power for power in range(11))]


@flow(name="sweep", persist_result=False)
def run_adhoc(
    framework: list[Framework] = ["torch", "jax"],  # noqa: B006  (the form's defaults)
    problem: list[Problem] = ["gemm"],  # noqa: B006
    batch_size: list[BatchSize] = [1],  # noqa: B006
    precision: list[Precision] = ["fp32"],  # noqa: B006
    params: str = "",
    device: Literal["auto", "cpu", "cuda"] = "auto",
    repeats: int = 3,
    pool: str = "",
) -> State[Any]:
    """Measure every combination of the choices below.

    Args:
        framework: Frameworks and their variants.
        problem: Built-in problems.
        batch_size: Leave it empty for each problem's default.
        precision: A precision that a framework lacks is skipped.
        params: Problem parameters, with spaces between them, as in `n=256,512 mode=training`.
        device: `cuda` never falls back to the CPU.
        repeats: Processes per cell.
        pool: Leave it empty for the pool with the most GPUs.
    """
    plan = plan_sweep(
        framework=framework,
        problem=problem,
        batch_size=batch_size or None,
        precision=precision or None,
        param=params.split() or None,
        device=device,
        repeats=repeats,
    )
    with get_client(sync_client=True) as client:
        pool = pool.strip() or largest_pool(client)
    with deployed_run(plan, pool) as active:
        return conduct(active)[0]
