"""The options of every command that takes a sweep. They stay text here, and `plan_sweep` reads them."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

SweepArgument = Annotated[
    str | None,
    typer.Argument(
        help="A sweep file or a bundled name. Leave it out to use options alone.", show_default=False
    ),
]

_CELLS, _MEASURE = "Cells (lists are comma-separated)", "Measurement"

_LISTS = {
    "framework": ("NAMES", "Frameworks, each as NAME, NAME:VARIANT or NAME:all."),
    "problem": ("NAMES", "Problems. See: sweepstone list"),
    "batch_size": ("SIZES", "Batch sizes. Default: each problem's own."),
    "precision": ("NAMES", "Of fp64, fp32, tf32, fp16, bf16 and mixed. Default: fp32."),
    "param": ("NAME=VALUES", "A parameter, as n=256,512 or gemm.n=256. Repeatable."),
}
_SINGLE = {
    "device": ("NAME", "auto, cpu or cuda. Default: auto."),
    "runner": ("NAME", "venv, docker or local. Default: venv."),
    "repeats": ("N", "Processes per cell, or auto. Default: auto."),
    "pairing": ("NAME", "How rivals share the device: auto, turns, rounds or none. Default: auto."),
    "resolution": ("PERCENT", "With --repeats auto, stop once each ratio is known this well. Default: 1%."),
    "budget": ("SECONDS", "With --repeats auto, stop once each cell has sampled this long. Default: 4."),
    "samples": ("N", "An exact count per repeat, or auto."),
    "warmup": ("N", "An exact count of warm-up steps, or auto."),
    "min_time": ("SECONDS", "The least sampling time per repeat. Default: 0.5 with a count of repeats."),
    "timeout": ("SECONDS", "The most time per repeat. Default: 600."),
    "threads": ("N", "Default: the physical cores that the cell may use."),
    "isolation": ("NAME", "fork or spawn. Default: fork."),
    "seed": ("N", "Seeds the inputs. Default: 0."),
    "memory_limit": ("SIZE", "Host memory per repeat, such as 16GiB."),
    "name": ("TEXT", "The sweep's name in the store."),
}


def _parameter(name: str, kind: Any, flag: str, **settings: Any) -> inspect.Parameter:
    annotation = Annotated[kind, typer.Option(flag, show_default=False, **settings)]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _shared() -> list[inspect.Parameter]:
    groups = ((_LISTS, list[str] | None, _CELLS), (_SINGLE, str | None, _MEASURE))
    profile = {"help": "Add a profile pass to each cell.", "rich_help_panel": _MEASURE}
    return [
        *(
            _parameter(
                name, kind, f"--{name.replace('_', '-')}", metavar=form, help=text, rich_help_panel=panel
            )
            for options, kind, panel in groups
            for name, (form, text) in options.items()
        ),
        _parameter("profile", bool | None, "--profile/--no-profile", **profile),
    ]


def sweep_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the shared options to a command. Its argument `options` gets those that were given."""
    shared = _shared()
    signature = inspect.signature(command, eval_str=True)
    own = [p.replace(kind=p.KEYWORD_ONLY) for p in signature.parameters.values() if p.name != "options"]

    @functools.wraps(command)
    def with_options(**arguments: Any) -> None:
        given = {parameter.name: arguments.pop(parameter.name, None) for parameter in shared}
        command(
            **arguments, options={name: value for name, value in given.items() if value not in (None, [])}
        )

    with_options.__signature__ = signature.replace(parameters=own + shared)  # type: ignore[attr-defined]
    with_options.__annotations__ = {parameter.name: parameter.annotation for parameter in own + shared}
    return with_options
