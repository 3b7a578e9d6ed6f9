"""A sweep's `commands`, and their placeholders."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from sweepstone.errors import unknown_name
from sweepstone.harness.command import command_problem
from sweepstone.sweep.names import KnownProblem
from sweepstone.sweep.nodes import Node
from sweepstone.sweep.scalars import spelling

BUILT_IN = ("batch_size", "precision")

# Only braces around a bare name are touched, so awk programs and JSON pass as they are.
_NAME = r"[^\W\d][\w-]*"
_BRACES = re.compile(rf"\{{\{{(?P<escaped>{_NAME})\}}\}}|(?<!\$)\{{(?P<name>{_NAME})\}}")
_SHELL_VARIABLE = re.compile(rf"\$\{{({_NAME})\}}")


def read_command(name: str, node: Node) -> KnownProblem:
    if not isinstance(node.value, list) or not node.value:
        raise node.error(
            f"the command {name} must be a list of arguments, such as [gzip, -c, data.bin]. "
            'No shell reads it; to have one, write [sh, -c, "…"].'
        )
    arguments = []
    for item in node.value:
        if isinstance(item.value, dict):
            raise item.error('put quotes around an argument with braces or a colon, as in "{batch_size}"')
        if not item.is_scalar or item.value is None or "\0" in str(item.value):
            raise item.expected("an argument", "text")
        arguments.append(Node(spelling(item.value), item.place))
    if not arguments[0].value.strip():
        raise arguments[0].expected("a command's first argument", "its program")
    named = dict.fromkeys(found for argument in arguments for found in _placeholders(argument))
    problem = command_problem(name, [argument.value for argument in arguments])
    return KnownProblem(problem, {}, [p for p in named if p not in BUILT_IN], command=arguments)


def _placeholders(argument: Node) -> list[str]:
    return [found["name"] for found in _BRACES.finditer(argument.value) if found["name"]]


def require_values(command: list[Node], parameters: Iterable[str]) -> None:
    known = [*BUILT_IN, *parameters]
    for argument in command:
        for name in _placeholders(argument):
            if name not in known:
                raise argument.error(
                    f"{unknown_name('placeholder', name, known)} Give it values under `params`, "
                    f"or write {{{{{name}}}}} for the text {{{name}}}."
                )
        for name in _SHELL_VARIABLE.findall(argument.value):
            if name in known:
                raise argument.error(
                    f"${{{name}}} is ambiguous. Write {{{name}}} for the sweep's value, "
                    f"or ${{{{{name}}}}} for a shell's variable."
                )


def fill(command: list[Node], values: Mapping[str, Any]) -> tuple[str, ...]:
    def replacement(found: re.Match[str]) -> str:
        return spelling(values[found["name"]]) if found["name"] else f"{{{found['escaped']}}}"

    return tuple(_BRACES.sub(replacement, argument.value) for argument in command)
