"""Options, from the command line or from Python. Each replaces a value of the sweep file."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sweepstone.errors import InputError, unknown_name
from sweepstone.sweep.document import parse_document
from sweepstone.sweep.nodes import Node, from_python, shorten
from sweepstone.sweep.scalars import split_commas
from sweepstone.sweep.sections import MEASURE

AXES = ("framework", "problem", "batch_size", "precision")

_SHORT = {"min_time": "min_time_s", "timeout": "timeout_s", "budget": "budget_s"}
_KNOWN = (*AXES, "param", "params", "device", "runner", "name", *MEASURE, *_SHORT)


@dataclass(frozen=True)
class ParamOption:
    #: `name`, or `problem.name`.
    key: str
    values: Node


@dataclass(frozen=True)
class Options:
    #: Under the sweep file's keys.
    values: dict[str, Node]
    params: list[ParamOption]


def read_options(given: Mapping[str, Any]) -> Options:
    values: dict[str, Node] = {}
    params: list[ParamOption] = []
    for name, value in given.items():
        if name not in _KNOWN:
            raise InputError(unknown_name("option", name, _KNOWN))
        if value is None:
            continue
        key = _SHORT.get(name, name)
        node = from_python(value, "--" + name.removesuffix("_s").replace("_", "-"), keep_place=True)
        if name in ("param", "params"):
            params += _from_mapping(node) if isinstance(node.value, dict) else map(_from_text, node.items())
        elif key in values:
            raise InputError(f"give only one of {key.removesuffix('_s')} and {key}")
        else:
            values[key] = node
    return Options(values, params)


def _from_mapping(node: Node) -> list[ParamOption]:
    found = []
    for key, entry in node.value.items():
        nested = entry.value.items() if isinstance(entry.value, dict) else ()
        for name, values in [(f"{key}.{inner}", values) for inner, values in nested] or [(key, entry)]:
            if values.value is not None and values.value != {}:
                found.append(ParamOption(name, Node(values.value, f"params[{name!r}]")))
    return found


def _from_text(node: Node) -> ParamOption:
    key, equals, text = (part.strip() for part in str(node.value).partition("="))
    if not isinstance(node.value, str) or not (key and equals):
        raise node.expected("a parameter", "NAME=VALUES, such as n=256,512 or gemm.n=256")
    place = f"--param {shorten(key)}"
    if text.startswith(("[", "{", '"', "'")):  # A list, a mapping, or text with commas in it.
        values = parse_document(f"[{text}]", place, with_lines=False)
        if len(values.value) == 1 and isinstance(values.value[0].value, list):
            values = values.value[0]
        return ParamOption(key, values)
    return ParamOption(key, Node(split_commas(Node(text, place, bare=True)) if text else [], place))
