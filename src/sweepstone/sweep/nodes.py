"""A sweep as it was written: each value keeps its spelling and its place until its meaning is known."""

import os
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any

import numpy as np

from sweepstone.errors import InputError, unknown_name
from sweepstone.sweep.limits import MAX_DEPTH, MAX_VALUES

_NULLS = ("", "~", "null", "Null", "NULL")
_LONGEST_QUOTE = 60


@dataclass(slots=True)
class Node:
    #: Text, a list of nodes or a dict of nodes. From Python also a number, a bool or None.
    value: Any
    #: `file:line:column`, an option, or a path of keys.
    place: str
    #: Text that was typed without quotes, and so may stand for a number, a bool or nothing.
    bare: bool = False
    #: Where its key is, in a mapping.
    key_place: str | None = None

    @property
    def is_null(self) -> bool:
        return self.value is None or (self.bare and self.value in _NULLS)

    @property
    def is_scalar(self) -> bool:
        return not isinstance(self.value, list | dict)

    def error(self, message: str) -> InputError:
        return InputError(f"{self.place}: {message}")

    def key_error(self, message: str) -> InputError:
        return InputError(f"{self.key_place or self.place}: {message}")

    def expected(self, what: str, form: str) -> InputError:
        return self.error(f"{what} must be {form}, not {self.describe()}")

    def describe(self) -> str:
        if not self.is_scalar:
            return "a list" if isinstance(self.value, list) else "a mapping"
        return "empty" if self.value in (None, "") else repr(shorten(str(self.value)))

    def entries(self, what: str) -> dict[str, "Node"]:
        """A mapping's entries under names that the user chose, empty ones included."""
        if self.is_null:
            return {}
        if not isinstance(self.value, dict):
            raise self.expected(what, "a mapping (`key: value`, with a space after the colon)")
        for key, node in self.value.items():
            if ":" in key and node.is_null:
                raise node.key_error(f"{shorten(key)!r} needs a space after its colon")
        return self.value

    def fields(
        self, what: str, known: Sequence[str], elsewhere: Mapping[str, str] | None = None
    ) -> dict[str, "Node"]:
        """A mapping's entries under fixed keys. An empty one counts as omitted."""
        found: dict[str, Node] = {}
        for key, node in self.entries(what).items():
            name = normal_key(key)
            if name not in known:
                if elsewhere and name in elsewhere:
                    raise node.key_error(f"{key!r} does not belong in {what}. {elsewhere[name]}")
                raise node.key_error(unknown_in(what, "key", key, known))
            if name in found:
                raise node.key_error(f"duplicate key {name!r}; it is also at {found[name].key_place}")
            found[name] = node
        return {name: node for name, node in found.items() if not node.is_null}

    def items(self) -> list["Node"]:
        """A list's items. A single value is a list of one."""
        if isinstance(self.value, list):
            return self.value
        return [] if self.is_null else [self]


def normal_key(key: str) -> str:
    return key.strip().lower().replace("-", "_").replace(" ", "_")


def shorten(text: str) -> str:
    return text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "…"


def unknown_in(owner: str, kind: str, name: str, valid: Iterable[str]) -> str:
    """Like `unknown_name`, saying where the name was looked for."""
    start = f"unknown {kind} {shorten(name)!r}"
    return f"{start} in {owner}{unknown_name(kind, shorten(name), valid).removeprefix(start)}"


def from_python(value: Any, place: str, *, keep_place: bool = False) -> Node:
    """Nodes for a Python value. Each is placed by its path of keys, unless `keep_place` is set."""
    count = 0

    def convert(value: Any, path: str, depth: int) -> Node:
        nonlocal count
        count += 1
        here = place if keep_place or not path else path
        if depth > MAX_DEPTH:
            raise InputError(f"{place}: values are nested more than {MAX_DEPTH} levels deep")
        if count > MAX_VALUES:
            raise InputError(f"{place}: there are more than {MAX_VALUES:,} values")
        if isinstance(value, np.generic | np.ndarray):
            value = value.tolist()
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        if value is None or isinstance(value, str | int | float):
            return Node(value, here)
        if isinstance(value, Mapping):
            prefix = f"{path}." if path else ""
            return Node({str(k): convert(v, f"{prefix}{k}", depth + 1) for k, v in value.items()}, here)
        if isinstance(value, Iterable) and not isinstance(value, bytes):
            ordered = sorted(value, key=str) if isinstance(value, Set) else value
            return Node([convert(v, f"{path}[{i}]", depth + 1) for i, v in enumerate(ordered)], here)
        raise InputError(f"{here}: a sweep holds text, numbers, lists and dicts, not {type(value).__name__}")

    return convert(value, "", 0)
