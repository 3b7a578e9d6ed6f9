"""Running a user's problem files on the host, and leaving the interpreter as it was."""

import builtins
import importlib
import importlib.util
import os
import sys
import sysconfig
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, chdir, contextmanager, redirect_stdout, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

from sweepstone.errors import InputError
from sweepstone.harness.frameworks import builtin_frameworks
from sweepstone.paths import PACKAGE
from sweepstone.sweep.stand_ins import StandIn

_one_at_a_time = threading.Lock()
_inside = ContextVar("inside_user_code", default=False)


@cache
def is_users(filename: str) -> bool:
    """Whether a file is neither Python's, an installed package's nor Sweepstone's."""
    path = Path(filename)
    if not path.is_absolute() or {"site-packages", "dist-packages"} & set(path.parts):
        return False
    return not any(path.is_relative_to(root) for root in (PACKAGE, sysconfig.get_path("stdlib")))


def _needs_stand_in(name: str) -> bool:
    top = name.partition(".")[0]
    if top in ("numpy", "sweepstone", ""):
        return False
    # An installed framework is left alone too: importing it takes seconds and may claim a GPU.
    is_framework = top in builtin_frameworks() and top != "command"
    if top in sys.modules:
        return False
    spec = importlib.util.find_spec(top)
    return spec is None or (is_framework and not (spec.origin and is_users(spec.origin)))


@contextmanager
def _stand_ins() -> Iterator[None]:
    """Stand-ins never enter `sys.modules`, where a real library would take them for the real thing."""
    real_import, real_import_module = builtins.__import__, importlib.import_module
    thread = threading.get_ident()

    def replaced(name: str, importer: Mapping[str, Any] | None) -> bool:
        filename = importer.get("__file__") if importer and threading.get_ident() == thread else None
        return isinstance(filename, str) and is_users(filename) and _needs_stand_in(name)

    def import_(
        name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        if level == 0 and replaced(name, globals or sys._getframe(1).f_globals):
            return StandIn(name if fromlist else name.partition(".")[0])
        return real_import(name, globals, locals, fromlist, level)

    def import_module(name: str, package: str | None = None) -> Any:
        # A library that is first imported now may keep this function for good.
        if builtins.__import__ is import_ and replaced(name, sys._getframe(1).f_globals):
            return StandIn(name)
        return real_import_module(name, package)

    builtins.__import__, importlib.import_module = import_, import_module
    try:
        yield
    finally:
        builtins.__import__, importlib.import_module = real_import, real_import_module


@contextmanager
def _output_to_stderr() -> Iterator[None]:
    """Standard output is kept for results, whether the user's code prints or starts a program that does."""
    with ExitStack() as stack:
        with suppress(OSError, ValueError, AttributeError):  # A closed or missing stream.
            sys.stdout.flush()
            saved = os.dup(1)
            stack.callback(os.close, saved)
            stack.callback(os.dup2, saved, 1)
            os.dup2(2, 1)
        stack.enter_context(redirect_stdout(sys.stderr))
        yield


@contextmanager
def own_modules(names: Iterable[str] = ()) -> Iterator[list[Path]]:
    """Forget the user's modules that the block imports, and list their files when it ends.

    Modules under `names` that are already loaded are set aside meanwhile: they may be stale, or namesakes.
    """
    tops = set(names) - {"__main__"}
    aside = {
        name: sys.modules.pop(name)
        for name, module in list(sys.modules.items())
        if name.partition(".")[0] in tops and _is_users_module(module)
    }
    before = set(sys.modules)
    files: list[Path] = []
    try:
        yield files
    finally:
        new = {name: module for name, module in list(sys.modules.items()) if name not in before}
        for name in [name for name, module in new.items() if _is_users_module(module)]:
            if filename := vars(sys.modules.pop(name)).get("__file__"):
                files.append(Path(os.path.abspath(filename)))
        sys.modules.update(aside)


def _is_users_module(module: Any) -> bool:
    attributes = getattr(module, "__dict__", {})
    if str(attributes.get("__name__")).partition(".")[0] == "sweepstone":
        return False
    places = [attributes["__file__"]] if attributes.get("__file__") else []
    with suppress(KeyError, TypeError):
        places = places or list(attributes["__path__"])
    return any(isinstance(place, str) and is_users(os.path.abspath(place)) for place in places)


@contextmanager
def user_code(folder: Path) -> Iterator[None]:
    """Inside the block the user's code runs in `folder`, as it will in a cell."""
    if _inside.get():
        raise InputError('a problem file starts a sweep. Put that under `if __name__ == "__main__":`')
    with _one_at_a_time, _output_to_stderr(), chdir(folder), own_modules(), _stand_ins():
        path, argv, no_bytecode = list(sys.path), sys.argv, sys.dont_write_bytecode
        sys.argv, sys.dont_write_bytecode = sys.argv[:1], True
        importlib.invalidate_caches()
        _inside.set(True)
        try:
            yield
        finally:
            _inside.set(False)
            sys.path[:], sys.argv, sys.dont_write_bytecode = path, argv, no_bytecode
