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
