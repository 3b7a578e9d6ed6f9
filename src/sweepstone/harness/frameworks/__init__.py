"""The built-in frameworks. Each module here defines `FRAMEWORK`, and imports its library only in a cell."""

import importlib
import pkgutil
from functools import cache

from sweepstone.harness.frameworks.base import Framework


@cache
def builtin_frameworks() -> dict[str, Framework]:
    modules = (
        importlib.import_module(f"{__name__}.{entry.name}") for entry in pkgutil.iter_modules(__path__)
    )
    return {module.FRAMEWORK.name: module.FRAMEWORK for module in modules if hasattr(module, "FRAMEWORK")}


def framework_named(name: str) -> Framework:
    return builtin_frameworks()[name]


@cache
def framework_spellings() -> dict[str, str]:
    """Each built-in framework's name, under that name and its aliases, in lower case."""
    return {word: name for name, known in builtin_frameworks().items() for word in (name, *known.aliases)}
