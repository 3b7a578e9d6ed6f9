"""The options of every command that takes a sweep. They stay text here, and `plan_sweep` reads them."""

import inspect
from typing import Annotated

import typer
from pydantic.json_schema import JsonSchemaValue

from sweepstone.cli.option_groups import Command, with_group
from sweepstone.sweep.file.options import OPTIONS, option_schemas

SweepArgument = Annotated[
    str | None,
    typer.Argument(
        help="A sweep file or a bundled name. Leave it out to use options alone.", show_default=False
    ),
]

_CELLS, _MEASURE = "Cells (lists are comma-separated)", "Measurement"
_PARAM = {"description": "A parameter, as n=256,512 or gemm.n=256. Repeatable."}
_LIMIT = {"description": "A bound that the pick must meet, as 'latency_p99_s<=50ms', in quotes. Repeatable."}


def _help(schema: JsonSchemaValue) -> str:
    default = schema.get("default")
    if default in (None, []) or "Default:" in schema["description"] or isinstance(default, bool):
        return str(schema["description"])
    return f"{schema['description']} Default: {format(default, 'g' if isinstance(default, float) else '')}."


def _metavar(key: str, schema: JsonSchemaValue) -> str:
    first = schema.get("anyOf", [schema])[0]
    if key in OPTIONS["matrix"]:
        return "LIST"
    if key == "limit":
        return "COMPARISON"
    if "enum" in first:
        return "|".join(first["enum"])
    return "SECONDS" if key.endswith("_s") else "N" if "minimum" in first else "VALUE"


def _option(key: str, schema: JsonSchemaValue) -> inspect.Parameter:
    name, is_list = key.removesuffix("_s"), key in (*OPTIONS["matrix"], "param", "limit")
    flag = name.replace("_", "-")
    kind: object = list[str] | None if is_list else str | None
    flags, metavar = f"--{flag}", "NAME=VALUES" if key == "param" else _metavar(key, schema)
    if schema.get("anyOf", [schema])[0].get("type") == "boolean":
        kind, flags, metavar = bool | None, f"--{flag}/--no-{flag}", ""
    panel = _CELLS if is_list else _MEASURE
    option = typer.Option(
        flags, metavar=metavar, help=_help(schema), show_default=False, rich_help_panel=panel
    )
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind, option]
    )


def _given(**options: object) -> dict[str, object]:
    return {name: value for name, value in options.items() if value not in (None, [])}


def sweep_options(command: Command) -> Command:
    """Add the shared options to a command. Its argument `options` gets those that were given."""
    schemas = option_schemas() | {"param": _PARAM, "limit": _LIMIT}
    return with_group(command, "options", (_option(key, schema) for key, schema in schemas.items()), _given)
