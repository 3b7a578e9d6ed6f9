"""The problems that a sweep adds: those in its problem files, and its commands."""

import json
import os
import sys
import warnings
from collections.abc import Mapping
from pathlib import Path
from types import CodeType

from sweepstone.errors import InputError, unknown_name
from sweepstone.harness.catalog import builtin_problems, describe_error, load_problem_file
from sweepstone.harness.frameworks import framework_named
from sweepstone.harness.problem import Problem
from sweepstone.sweep import stand_ins
from sweepstone.sweep.commands import read_command
from sweepstone.sweep.names import KnownProblem, Names
from sweepstone.sweep.neighbours import neighbours
from sweepstone.sweep.nodes import Node
from sweepstone.sweep.sections import require_new_name
from sweepstone.sweep.sent_files import relative
from sweepstone.sweep.user_code import own_modules

_STAND_IN_NOTE = "A sweep is planned without its frameworks, so keep what depends on one inside `build`."


def _taken(names: Names) -> dict[str, str]:
    def holder(known: KnownProblem) -> str:
        if known.file:
            return f"a problem in {known.file}"
        return "another command" if known.command else "a built-in problem"

    return {name.lower(): holder(known) for name, known in names.problems.items()}


def add_commands(node: Node, names: Names) -> None:
    taken = _taken(names)
    for name, entry in node.entries("commands").items():
        require_new_name(name, entry, "a command", taken)
        taken[name.lower()] = "another command"
        names.problems[name] = read_command(name, entry)


def add_problem_files(files: list[str], folder: Path, names: Names) -> set[str]:
    """Add the files' problems to `names`, and return the modules that they need. Call it in `user_code`."""
    needs: dict[str, set[str]] = {}
    for file in files:
        problems, modules = _load(file, folder)
        needs[file] = {relative(module, folder) for module in modules} - {file}
        for problem in problems:
            other = names.problems[problem.name].file if problem.name in names.problems else None
            # When one file imports another, a cell loads the importer, which may have added steps.
            if other and file in needs[other]:
                continue
            if other and other in needs[file]:
                del names.problems[problem.name]
            require_new_name(problem.name, Node(None, file), "a problem", _taken(names))
            names.problems[problem.name] = _checked(problem, file, folder, names)
    return set().union(*needs.values()) - set(files)


def _load(file: str, folder: Path) -> tuple[list[Problem], set[Path]]:
    path = Path(os.path.normpath(folder / file))
    modules = neighbours(path)
    beside = [module.relative_to(path.parent) for module in modules if module.is_relative_to(path.parent)]
    built_in = {problem: dict(problem.implementations) for problem in builtin_problems().values()}
    installed = set(sys.path)
    sys.path.insert(0, str(path.parent))
    try:
        with own_modules(module.parts[0].partition(".")[0] for module in beside) as imported:
            problems = load_problem_file(path)
    except (Exception, SystemExit) as error:
        message = describe_error(error, [folder, path.parent])
        if message.startswith(type(error).__name__):
            message = f"{file}: {message}"
        if "StandIn" in message or "stand-in" in message:
            message += f". {_STAND_IN_NOTE}"
        raise InputError(message) from None
    finally:
        changed = [problem.name for problem, before in built_in.items() if problem.implementations != before]
        for problem, before in built_in.items():
            problem.implementations = before
    if changed:
        raise InputError(
            f"{file}: it adds a step to the built-in problem {changed[0]}. "
            f'Make a copy first: mine = dataclasses.replace({changed[0]}, name="my_{changed[0]}")'
        )
    if not problems:
        raise InputError(f'{file}: it creates no problem. Create one at its top level: Problem("name", …)')
    # A package that is merely installed for editing on this host is not the sweep's to send.
    roots = [os.path.abspath(root) for root in {str(path.parent), *(set(sys.path) - installed)}]
    return problems, modules | {module for module in imported if any(map(module.is_relative_to, roots))}


def _checked(problem: Problem, file: str, folder: Path, names: Names) -> KnownProblem:
    def refusal(message: str) -> InputError:
        return InputError(f"{file}: the problem {problem.name}: {message}")

    if not isinstance(problem.params, Mapping) or not all(isinstance(name, str) for name in problem.params):
        raise refusal('params must be a dict of defaults, such as {"n": 512}')
    try:
        defaults = problem.fill_params({})
    except Exception as error:
        raise refusal(f"a default cannot be computed: {describe_error(error, [folder])}") from None
    for name, value in defaults.items():
        try:
            json.dumps(value, allow_nan=False, sort_keys=True)
        except (TypeError, ValueError):
            note = f" {_STAND_IN_NOTE}" if "stand-in" in repr(value) else ""
            raise refusal(
                f"the default of {name} must be text, a finite number, a bool, None, a list or a dict, "
                f"not {value!r}.{note}"
            ) from None
    for name in problem.choices:
        if name not in defaults:
            raise refusal(f"choices names an {unknown_name('parameter', name, defaults)}")
    if type(problem.batch_size) is not int or problem.batch_size < 1:
        raise refusal(f"batch_size must be a whole number of at least 1, not {problem.batch_size!r}")
    version = str(problem.version)
    if "stand-in" in version or stand_ins.VERSION in version:
        raise refusal(f"its version comes from a library. {_STAND_IN_NOTE}")
    _check_targets(problem, file, names)
    return KnownProblem(problem, defaults, list(defaults), file)


def _check_targets(problem: Problem, file: str, names: Names) -> None:
    for target, implementation in problem.implementations.items():
        code = getattr(implementation.build, "__code__", None)
        here = isinstance(code, CodeType) and Path(code.co_filename).name == Path(file).name
        place = f"{file}:{code.co_firstlineno}" if code and here else file
        framework, colon, variant = target.partition(":")
        if framework not in names.environments:
            # Not an error: the file may also serve another sweep, which has such an environment.
            message = unknown_name("framework", framework, names.environments)
            warnings.warn(f"{place}: this step is never used: {message}", stacklevel=1)
        elif colon and variant not in (
            variants := framework_named(names.environments[framework].base).variants
        ):
            raise InputError(f"{place}: {unknown_name(f'{framework} variant', variant, variants)}")
