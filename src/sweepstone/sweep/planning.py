"""Putting a plan together from a sweep and its options."""

import dataclasses
import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from sweepstone.errors import InputError, unknown_name
from sweepstone.harness.cell import DEVICES
from sweepstone.paths import CONFIGS
from sweepstone.sweep import scalars, sections, sent_files
from sweepstone.sweep.document import read_document
from sweepstone.sweep.exclusion import Exclusions
from sweepstone.sweep.expansion import Expansion
from sweepstone.sweep.matrix import matrix_spec, read_matrix
from sweepstone.sweep.model import Environment, Plan, PlannedCell, Runner, Settings
from sweepstone.sweep.names import Names
from sweepstone.sweep.nodes import Node, from_python
from sweepstone.sweep.options import AXES, Options, read_options
from sweepstone.sweep.own_problems import add_commands, add_problem_files
from sweepstone.sweep.user_code import user_code

Sweep = str | os.PathLike[str] | Mapping[str, Any] | None

_KEYS = (
    *("name", "matrix", "params", "exclude", "include", "device", "runner", "measure"),
    *("problems", "files", "commands", "environments", "schedule", "pass_env", "notify", "folder"),
)
_MISPLACED = {
    **dict.fromkeys(AXES, "Indent it under `matrix:`."),
    **dict.fromkeys(sections.MEASURE, "Indent it under `measure:`."),
    **dict.fromkeys(("cron", "timezone"), "Indent it under `schedule:`."),
}


@dataclass(frozen=True)
class _Source:
    root: Node
    fields: dict[str, Node]
    folder: Path
    default_name: str

    def __getitem__(self, key: str) -> Node:
        return self.fields.get(key) or Node(None, self.root.place)


@dataclass(frozen=True)
class _Definitions:
    names: Names
    environments: dict[str, Environment]
    problem_files: dict[str, Node]
    modules: list[str]


def bundled_sweeps() -> list[str]:
    return sorted(path.stem for path in CONFIGS.glob("*.yaml"))


def plan_sweep(sweep: Sweep = None, *, folder: str | os.PathLike[str] | None = None, **options: Any) -> Plan:
    """Check a sweep and expand it to its cells. Nothing is installed or measured.

    `sweep` is a file, the name of a bundled sweep, a mapping of a file's shape, or None for options alone.
    `folder` replaces the folder that the sweep's paths start from. Wrong input raises `InputError`.
    """
    chosen = read_options(options)
    source = _open(sweep, folder)
    with _definitions(source) as definitions:
        return _plan(source, chosen, definitions)


def names_in(sweep: Sweep = None) -> Names:
    """The built-in frameworks and problems, with those that a sweep adds."""
    source = _open(sweep, None)
    with _definitions(source) as definitions:
        return definitions.names


def _open(sweep: Sweep, folder: str | os.PathLike[str] | None) -> _Source:
    if sweep is None or isinstance(sweep, Mapping):
        root, start, name = from_python(sweep or {}, "the sweep"), Path(), "adhoc"
    elif isinstance(sweep, str | os.PathLike):
        path, shown = _find(os.fspath(sweep))
        root = read_document(path, shown)
        start, name = (path.parent, path.stem) if path.is_file() else (Path(), "adhoc")  # Or a pipe.
    else:
        raise InputError(f"a sweep is a file, a bundled name or a dict, not {type(sweep).__name__}")
    fields = root.fields("a sweep", _KEYS, _MISPLACED)
    if folder is None and "folder" in fields:
        folder = start / os.path.expanduser(scalars.text(fields["folder"], "folder"))
    return _Source(root, fields, Path(start if folder is None else folder).resolve(), name)


def _find(given: str) -> tuple[Path, str]:
    """The sweep's file, and what messages call it."""
    path = Path(os.path.expanduser(given))
    if os.path.exists(path) and not path.is_dir():
        return path, given
    if given.lower() in bundled_sweeps():
        return CONFIGS / f"{given.lower()}.yaml", f"{given.lower()}.yaml"
    for name in (f"{path}.yaml", f"{path}.yml"):
        if os.path.isfile(name):
            return Path(name), name
    if os.path.isdir(path):
        raise InputError(f"{given!r} is a folder. Name a sweep file.")
    if path.suffix or len(path.parts) > 1:
        raise InputError(f"there is no sweep file {os.path.abspath(path)}")
    nearby = [file.name for file in Path().glob("*.y*ml")]
    raise InputError(unknown_name("sweep", given, [*bundled_sweeps(), *nearby]))


@contextmanager
def _definitions(source: _Source) -> Iterator[_Definitions]:
    """The user's callbacks run inside the block, as their files did."""
    names = Names()
    environments = sections.read_environments(source["environments"])
    names.environments.update(environments)
    problem_files = sent_files.read_problem_files(source["problems"], source.folder)
    sent_files.require_small(problem_files, source.folder)
    with ExitStack() as stack:
        if problem_files:
            stack.enter_context(user_code(source.folder))
        modules = add_problem_files(list(problem_files), source.folder, names)
        add_commands(source["commands"], names)
        yield _Definitions(names, environments, problem_files, sorted(modules))


def _choice(
    key: str, source: _Source, options: Options, valid: tuple[str, ...], **aliases: str
) -> str | None:
    nodes = [found[key] for found in (source.fields, options.values) if key in found]
    return [None, *(scalars.choice(node, key, valid, aliases) for node in nodes)][-1]


def _plan(source: _Source, options: Options, definitions: _Definitions) -> Plan:
    folder, names = source.folder, definitions.names
    named = options.values.get("name") or source.fields.get("name")
    name = scalars.text(named, "name") if named else source.default_name
    device = _choice("device", source, options, ("auto", *DEVICES), gpu="cuda") or "auto"
    runner = cast(Runner | None, _choice("runner", source, options, ("docker", "venv", "local")))
    settings = sections.read_settings(source["measure"], options.values)
    schedule = sections.read_schedule(source["schedule"])
    pass_env, notify = sections.read_pass_env(source["pass_env"]), sections.read_notify(source["notify"])
    files = sent_files.read_files(source["files"], folder)
    sent = {**dict.fromkeys(definitions.modules, source["problems"]), **definitions.problem_files, **files}
    sent_files.require_small(sent, folder)

    matrix = read_matrix(source.fields, source.root, options, names)
    exclusions = Exclusions(source["exclude"], matrix, names)
    cells = Expansion(device, folder).cells(matrix, exclusions)
    exclusions.require_matches()
    if not cells:
        raise source["exclude"].key_error("exclude removes every cell, so there is nothing to run")

    used = [names.environments[framework] for framework in dict.fromkeys(cell.framework for cell in cells)]
    meaning = {
        "device": device,
        # Keys that a stored run may lack count only where they are set, so that it can still be resumed.
        "measure": {
            key: value
            for key, value in dataclasses.asdict(settings).items()
            if key not in ("pairing", "resolution", "budget_s") or value != getattr(Settings, key)
        },
        "environments": {environment.name: _environment_spec(environment) for environment in used},
        "pass_env": pass_env,
        "files": sent_files.digests(sent, folder),
    }
    spec = {
        "name": name,
        "folder": str(folder),
        **matrix_spec(matrix),
        "exclude": exclusions.spec(),
        "device": device,
        "runner": runner,
        "measure": dataclasses.asdict(settings),
        "problems": list(definitions.problem_files),
        "files": sorted(files),
        "commands": {n: [a.value for a in p.command] for n, p in names.problems.items() if p.command},
        "environments": {n: _environment_spec(e) for n, e in definitions.environments.items()},
        "schedule": dataclasses.asdict(schedule) if schedule else None,
        "pass_env": pass_env,
        "notify": notify,
    }
    return Plan(
        name=name,
        cells=cells,
        folder=folder,
        spec=json.loads(json.dumps({key: value for key, value in spec.items() if value})),
        fingerprint=_fingerprint(cells, meaning),
        settings=settings,
        device=device,
        runner=runner,
        environments={environment.name: _located(environment, folder) for environment in used},
        schedule=schedule,
        problem_files=tuple(definitions.problem_files),
        modules=tuple(definitions.modules),
        files=tuple(sorted(files)),
        pass_env=pass_env,
        notify=notify,
    )


def _environment_spec(environment: Environment) -> dict[str, Any]:
    return {key: value for key, value in dataclasses.asdict(environment).items() if value and key != "name"}


def _located(environment: Environment, folder: Path) -> Environment:
    if environment.python is None:
        return environment
    return dataclasses.replace(environment, python=sections.locate_python(environment.python, folder))


def _fingerprint(cells: list[PlannedCell], meaning: Mapping[str, Any]) -> str:
    # An id covers neither a command's arguments nor the defaults, which are in the files or the version.
    identities = sorted(
        cell.cell_id + json.dumps(cell.command) if cell.command else cell.cell_id for cell in cells
    )
    return hashlib.sha256(json.dumps([identities, meaning], sort_keys=True).encode()).hexdigest()[:16]
