"""The list of commands, and what every command does with an error."""

import gc
import importlib
import io
import os
import sys
import warnings
from typing import Annotated

import typer

import sweepstone
from sweepstone.cli.console import note
from sweepstone.errors import SweepstoneError

#: Each command's module in this package, and its function there. A module imports what is slow inside it.
COMMANDS = {
    "run": "run:run",
    "plan": "plan:plan",
    "list": "listing:listing",
    "schema": "schema:schema",
    "results": "results:results",
    "table": "table:table",
    "plot": "plot:plot",
    "export": "export:export",
    "rerun": "run:rerun",
    "build": "build:build",
    "doctor": "doctor:doctor",
    "compare": "compare:compare",
    "gate": "gate:gate",
    "bisect": "bisect:bisect",
    "check": "check:check",
    "explain": "explain:explain",
    "profile": "profile:profile",
    "report": "report:report",
    "import": "importing:importing",
    "up": "fleet:up",
    "worker": "fleet:worker",
    "deploy": "fleet:deploy",
    "status": "operating:status",
    "cancel": "operating:cancel",
    "schedules": "operating:schedules",
    "prune": "prune:prune",
}


def _print_version(asked: bool) -> None:
    if asked:
        print(f"sweepstone {sweepstone.__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Checked benchmark sweeps. Start with: sweepstone run quickstart"""


def make_app(arguments: list[str]) -> typer.Typer:
    """With only the command that the arguments name, if they name one."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_root)
    for name in arguments[:1] if arguments and arguments[0] in COMMANDS else COMMANDS:
        module, _, function = COMMANDS[name].partition(":")
        app.command(name)(getattr(importlib.import_module(f"sweepstone.cli.{module}"), function))
    return app


def _with_hyphens(argument: str) -> str:
    """`--batch_size` means `--batch-size`."""
    option, equals, value = argument.partition("=")
    return option.replace("_", "-") + equals + value if argument.startswith("--") else argument


def main() -> None:
    arguments = [_with_hyphens(argument) for argument in sys.argv[1:]]
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")  # An ASCII terminal has no µ.
    warnings.showwarning = lambda message, *_, **__: note(f"Warning: {message}", "yellow")
    gc.set_threshold(20_000)  # Loading Prefect and pandas makes many objects, and little garbage.
    try:
        make_app(arguments)(arguments, prog_name="sweepstone")
    except SweepstoneError as error:
        note(f"Error: {error}", "red")
        sys.exit(error.exit_code)
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:  # As after `| head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    finally:
        gc.freeze()  # Nor need Python search them once more as it exits.
