"""What a parameter's value means. Its default says which type is meant."""

import json
import re
from collections.abc import Hashable, Iterable
from typing import Any

from sweepstone.errors import unknown_name
from sweepstone.harness.cell import canonical
from sweepstone.sweep import scalars
from sweepstone.sweep.names import KnownProblem
from sweepstone.sweep.nodes import Node, shorten, unknown_in

#: Each parameter's values.
Axes = dict[str, list[Any]]

# As in 1_000 and 1e3, but neither the version 1_2 nor the commit 1234e56.
_CLEARLY_A_NUMBER = re.compile(
    r"[-+]?(?:[1-9][0-9]{0,2}(?:_[0-9]{3})+|[0-9]{1,3}(?:\.[0-9]+)?[eE][-+]?[0-9]{1,2})"
)


def identity(value: Any) -> Hashable:
    """Equal for two values that give the same cell id."""
    return value if type(value) is int else json.dumps(canonical(value), sort_keys=True)


def read_axis(node: Node, name: str, owner: KnownProblem) -> list[Any]:
    default = owner.defaults.get(name)
    items = node.items()
    if not items:
        raise node.error(f"{name} is empty. An axis needs at least one value.")
    if isinstance(default, list | tuple) and all(item.is_scalar for item in items):
        items = [Node(items, node.place)]  # No single number could be meant.
    elif not isinstance(default, str) and owner.command is None:
        scalars.refuse_thousands(items)
    values: dict[Hashable, Any] = {}
    for item in items:
        if owner.command is not None:
            value = _for_command(item, name)
        else:
            value = _like(item, default, f"{name} of {owner.name}")
        if choices := owner.problem.choices.get(name):
            value = _among(item, value, choices, name)
        values.setdefault(identity(value), value)
    return list(values.values())


def owners_of(name: str, node: Node, problems: Iterable[KnownProblem]) -> list[KnownProblem]:
    """Those of the problems that have the parameter. There must be one."""
    problems = list(problems)
    if owners := [problem for problem in problems if name in problem.parameters]:
        return owners
    known = {parameter for problem in problems for parameter in problem.parameters}
    names = ", ".join(problem.name for problem in problems)
    if name.lower().replace("-", "_") in ("batch_size", "precision"):
        raise node.key_error(f"{name} is not a parameter. Set it under `matrix`, or with its own option.")
    if not known:
        raise node.key_error(f"unknown parameter {shorten(name)!r}. There are no parameters in {names}.")
    raise node.key_error(unknown_in(names, "parameter", name, known))


def _like(node: Node, default: Any, what: str) -> Any:
    if isinstance(default, bool):
        return scalars.boolean(node, what)
    if isinstance(default, int | float):
        if (number := scalars.number_in(node.value)) is None:
            several = isinstance(node.value, str) and "," in node.value
            raise node.expected(what, "a number, or a list such as [1, 2]" if several else "a number")
        return float(number) if isinstance(default, float) else scalars.whole_if_possible(number)
    if isinstance(default, str):
        if not node.is_scalar or node.value is None:
            raise node.expected(what, "text")
        return scalars.spelling(node.value)
    if isinstance(default, list | tuple):
        if not isinstance(node.value, list):
            raise node.expected(what, "a list")
        alike = default[0] if len({type(item) for item in default}) == 1 else None
        return [_like(item, alike, f"each item of {what}") for item in node.value]
    if isinstance(default, dict):
        if not isinstance(node.value, dict):
            raise node.expected(what, "a mapping")
        return {key: _like(item, default.get(key), f"{key} in {what}") for key, item in node.value.items()}
    return _inferred(node, what)


def _inferred(node: Node, what: str) -> Any:
    """With no type to go by, text becomes something else only where that loses nothing."""
    value = node.value
    if isinstance(value, list):
        return [_inferred(item, what) for item in value]
    if isinstance(value, dict):
        return {key: _inferred(item, what) for key, item in value.items()}
    if node.is_null:
        return None
    if not node.bare:
        if not isinstance(value, str | bool) and scalars.number_in(value) is None:
            raise node.expected(what, "finite")
        return value
    if _CLEARLY_A_NUMBER.fullmatch(value) and (number := scalars.number_in(value)) is not None:
        return scalars.whole_if_possible(number)
    return _same_spelling(value)


def _same_spelling(text: str) -> Any:
    if text in ("true", "false"):
        return text == "true"
    number = scalars.number_in(text)
    return number if number is not None and str(number) == text else text


def _for_command(node: Node, name: str) -> Any:
    if not node.is_scalar or node.value is None or "\0" in str(node.value):
        raise node.expected(f"a value of {name}", "text or a number")
    value = node.value if node.is_null else _inferred(node, name)
    # The program cannot tell "16" from 16, so they are one cell.
    return _same_spelling(value) if isinstance(value, str) else value


def _among(node: Node, value: Any, choices: Iterable[Any], name: str) -> Any:
    choices = list(choices)
    if identity(value) in map(identity, choices):
        return value
    typed = scalars.spelling(node.value).lower()
    if len(alike := [c for c in choices if scalars.spelling(c).lower() == typed]) == 1:
        return alike[0]
    raise node.error(unknown_name(name, shorten(str(value)), map(scalars.spelling, choices)))
