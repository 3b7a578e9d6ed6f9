"""Inputs and results are trees: any nesting of tuples, lists and dicts."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    if isinstance(tree, Mapping):
        return {key: map_leaves(function, item) for key, item in tree.items()}
    if isinstance(tree, list):
        return [map_leaves(function, item) for item in tree]
    if isinstance(tree, tuple):
        items = [map_leaves(function, item) for item in tree]
        return type(tree)(*items) if hasattr(tree, "_fields") else tuple(items)
    return function(tree)


def named_leaves(tree: Any, path: str = "result") -> Iterator[tuple[str, Any]]:
    if isinstance(tree, Mapping):
        for key, item in tree.items():
            yield from named_leaves(item, f"{path}[{key!r}]")
    elif isinstance(tree, list | tuple):
        for index, item in enumerate(tree):
            yield from named_leaves(item, f"{path}[{index}]")
    else:
        yield path, tree


def leaves(tree: Any) -> list[Any]:
    return [leaf for _, leaf in named_leaves(tree)]
