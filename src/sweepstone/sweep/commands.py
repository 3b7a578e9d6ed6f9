"""A sweep's `commands`, and their placeholders."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from sweepstone.harness.command import command_problem
from sweepstone.sweep.names import KnownProblem
from sweepstone.sweep.nodes import Node, unknown
from sweepstone.sweep.values import spelling

BUILT_IN = ("batch_size", "precision")

# Only braces around a bare name are touched, so awk programs and JSON pass as they are.
_NAME = r"[^\W\d][\w-]*"
_BRACES = re.compile(rf"\{{\{{(?P<escaped>{_NAME})\}}\}}|(?<!\$)\{{(?P<name>{_NAME})\}}")


def read_command(name: str, node: Node) -> KnownProblem:
    if not isinstance(node.value, list) or not node.value:
        raise node.error(
            f"the command {name} must be a list of arguments, such as [gzip, -c, data.bin]. "
            'No shell reads it; to have one, write [sh, -c, "…"].'
        )
    for item in node.value:
        if not item.is_scalar or "\0" in str(item.value):
            raise item.expected("an argument", "text (put quotes around one with braces or a colon)")
    arguments = [Node(spelling(item.value), item.place) for item in node.value]
    if not arguments[0].value.strip():
        raise arguments[0].expected("a command's first argument", "its program")
    named = [name for argument in arguments for _, name in _BRACES.findall(argument.value)]
    problem = command_problem(name, [argument.value for argument in arguments])
    return KnownProblem(
        problem, dict.fromkeys(p for p in named if p and p not in BUILT_IN), command=arguments
    )


def require_values(command: list[Node], parameters: Iterable[str]) -> None:
    known = [*BUILT_IN, *parameters]
    for argument in command:
        for _, name in _BRACES.findall(argument.value):
            if name and name not in known:
                advice = f"Give it values under `params`, or write {{{{{name}}}}} for the text {{{name}}}."
                raise argument.error(f"{unknown('placeholder', name, known)} {advice}")
        for name in re.findall(rf"\$\{{({_NAME})\}}", argument.value):
            if name in known:
                advice = f"Write {{{name}}} for the sweep's value, or ${{{{{name}}}}} for a shell's variable."
                raise argument.error(f"${{{name}}} is ambiguous. {advice}")


def fill(command: list[Node], values: Mapping[str, Any]) -> tuple[str, ...]:
    def replacement(found: re.Match[str]) -> str:
        return spelling(values[found["name"]]) if found["name"] else f"{{{found['escaped']}}}"

    return tuple(_BRACES.sub(replacement, argument.value) for argument in command)
