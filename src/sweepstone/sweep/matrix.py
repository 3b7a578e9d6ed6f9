"""The axes of a sweep: `matrix`, `params` and `include`, with the options applied."""

import dataclasses
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from sweepstone.errors import InputError, unknown_name
from sweepstone.sweep import commands
from sweepstone.sweep.limits import MAX_CELLS
from sweepstone.sweep.names import KnownProblem, Names, Target, batch_sizes, precisions
from sweepstone.sweep.nodes import Node, normal_key, shorten
from sweepstone.sweep.options import AXES, Options, ParamOption
from sweepstone.sweep.parameters import Axes, owners_of, read_axis


@dataclass(frozen=True)
class Values:
    """The values of one parameter, and where they were set."""

    values: list[Any]
    place: str


#: For each problem, the parameters that are set.
Params = dict[KnownProblem, dict[str, Values]]


@dataclass(frozen=True)
class Block:
    """Every combination of its axes is a cell. An empty axis was omitted."""

    place: str
    targets: list[Target]
    problems: list[KnownProblem]
    batch_sizes: list[int]
    precisions: list[str]
    params: Params = dataclasses.field(default_factory=dict)

    def axes(self, problem: KnownProblem) -> Axes:
        given = self.params.get(problem, {})
        return {name: given[name].values for name in problem.parameters if name in given}

    def size(self) -> int:
        combinations = sum(math.prod(map(len, self.axes(problem).values())) for problem in self.problems)
        return combinations * len(self.targets) * (len(self.batch_sizes) or 1) * (len(self.precisions) or 1)


@dataclass(frozen=True)
class Matrix:
    main: Block
    included: list[Block]
    #: The file's own matrix, before options replaced parts of it.
    written: Block


def read_matrix(top: Mapping[str, Node], origin: Node, options: Options, names: Names) -> Matrix:
    nothing = Node(None, origin.place)
    node = top.get("matrix", nothing)
    hints = dict.fromkeys(("params", "include", "exclude"), "Move it to the top level.")
    params = _read_params(top.get("params", nothing), names)
    written = _block(node.fields("matrix", AXES, hints), node.place, names)
    chosen = _block(options.values, node.place, names)
    main = _filled(chosen, written)
    for axis, values in (("framework", main.targets), ("problem", main.problems)):
        if not values:
            raise node.key_error(f"no {axis} is given. Set `matrix.{axis}` in a sweep file, or --{axis}.")

    entries = [_read_include(entry, main, chosen, names) for entry in top.get("include", nothing).items()]
    included = [block for block in entries if block.targets and block.problems]
    in_use = dict.fromkeys(problem for block in (main, *included) for problem in block.problems)
    replaced = _read_param_options(options.params, list(in_use), names)
    matrix = Matrix(
        dataclasses.replace(main, params=_merged([*params, *in_use], params, replaced)),
        [dataclasses.replace(b, params=_merged(b.problems, params, b.params, replaced)) for b in included],
        dataclasses.replace(_filled(written, chosen), params=params),
    )
    _check(matrix)
    return matrix


def _block(fields: Mapping[str, Node], place: str, names: Names) -> Block:
    return Block(
        place,
        names.targets(fields["framework"]) if "framework" in fields else [],
        names.problem_axis(fields["problem"]) if "problem" in fields else [],
        batch_sizes(fields["batch_size"]) if "batch_size" in fields else [],
        precisions(fields["precision"]) if "precision" in fields else [],
    )


def _filled(block: Block, fallback: Block) -> Block:
    return Block(
        block.place,
        block.targets or fallback.targets,
        block.problems or fallback.problems,
        block.batch_sizes or fallback.batch_sizes,
        block.precisions or fallback.precisions,
    )


def _merged(problems: Iterable[KnownProblem], *layers: Params) -> Params:
    return {p: {name: v for layer in layers for name, v in layer.get(p, {}).items()} for p in problems}


def _values(node: Node, name: str, problem: KnownProblem) -> Values:
    return Values(read_axis(node, name, problem), node.place)


def _declare(name: str, problem: KnownProblem) -> None:
    """A command has whichever parameters the file gives it, since it need not use them all."""
    if problem.command is not None and name not in (*problem.parameters, *commands.BUILT_IN):
        problem.parameters.append(name)


def _read_params(node: Node, names: Names) -> Params:
    params: Params = {}
    for key, entry in node.entries("params").items():
        owners = [problem.name for problem in names.problems.values() if key in problem.parameters]
        if owners and key not in names.problems:
            raise entry.key_error(f"parameters go under their problem, as in `{owners[0]}: {{{key}: …}}`")
        problem = names.problem(Node(key, entry.key_place or entry.place))
        if problem in params:
            raise entry.key_error(f"duplicate key: the parameters of {problem.name} are given twice")
        params[problem] = {}
        for name, values in entry.entries(f"the parameters of {problem.name}").items():
            _declare(name, problem)
            owners_of(name, values, [problem])
            if not values.is_null:
                params[problem][name] = _values(values, name, problem)
    return params


def _read_param_options(options: list[ParamOption], problems: list[KnownProblem], names: Names) -> Params:
    gathered: dict[str, Node] = {}
    for option in options:  # A parameter given twice takes the values of both.
        earlier = gathered.get(option.key)
        both = Node(earlier.items() + option.values.items(), earlier.place) if earlier else option.values
        gathered[option.key] = both
    params: Params = {}
    for key, node in sorted(gathered.items(), key=lambda item: "." in item[0]):
        prefix, _, name = key.rpartition(".")
        owners = problems
        if any(key in problem.parameters for problem in problems):
            name = key
        elif prefix:
            owners = [names.problem(Node(prefix, node.place))]
            if owners[0] not in problems:
                raise node.error(f"{owners[0].name} is not among this sweep's problems")
        for problem in owners_of(name, node, owners):
            params.setdefault(problem, {})[name] = _values(node, name, problem)
    return params


def split_entry(entry: Node, what: str) -> tuple[dict[str, Node], dict[str, Node]]:
    """The axes and the parameters that an entry of `include` or `exclude` names."""
    axes: dict[str, Node] = {}
    params: dict[str, Node] = {}
    for key, node in entry.entries(f"an entry of {what}").items():
        if (name := normal_key(key)) in AXES:
            found, into = {name: node}, axes
        else:
            found, into = node.entries("params") if name == "params" else {key: node}, params
        for name, values in found.items():
            if name in into:
                raise values.key_error(f"duplicate key {name!r}")
            into[name] = values
    axes, params = ({k: node for k, node in part.items() if not node.is_null} for part in (axes, params))
    if not axes and not params:
        raise entry.error(f"this entry of {what} is empty")
    return axes, params


def entry_owners(name: str, node: Node, problems: Iterable[KnownProblem]) -> list[KnownProblem]:
    """Like `owners_of`, for a key that may also be a misspelled axis."""
    problems = list(problems)
    if owners := [problem for problem in problems if name in problem.parameters]:
        return owners
    if name == "variant":
        raise node.key_error("name a variant with its framework, as in `framework: torch:compile`")
    known = {*AXES, *(parameter for problem in problems for parameter in problem.parameters)}
    raise node.key_error(unknown_name("axis or parameter", shorten(name), known))


def _read_include(entry: Node, main: Block, chosen: Block, names: Names) -> Block:
    axes, given = split_entry(entry, "include")
    block = _block(axes, entry.place, names)
    problems = block.problems or main.problems
    params: Params = {}
    for name, node in given.items():
        # --problem may have taken away the problem that an entry without its own was written for.
        candidates = problems if block.problems or not chosen.problems else names.problems.values()
        owners = entry_owners(name, node, candidates)
        if not block.problems:
            problems = [problem for problem in problems if problem in owners]
        for problem in owners:
            if problem in problems:
                params.setdefault(problem, {})[name] = _values(node, name, problem)
    return Block(
        entry.place,
        [t for t in block.targets or main.targets if not chosen.targets or t in chosen.targets],
        [p for p in problems if not chosen.problems or p in chosen.problems],
        chosen.batch_sizes or block.batch_sizes,
        chosen.precisions or block.precisions,
        params,
    )


def _check(matrix: Matrix) -> None:
    blocks = [matrix.main, *matrix.included]
    sizes = [block.size() for block in blocks]
    if (total := sum(sizes)) > MAX_CELLS:
        count = f"{total:,}" if total < 10**18 else "over 10^18"
        raise InputError(
            f"{blocks[sizes.index(max(sizes))].place}: the sweep has {count} cells before `exclude`, "
            f"and the limit is {MAX_CELLS:,}. Split it into several sweeps."
        )
    for block in blocks:
        for problem in block.problems:
            if problem.command is not None:
                commands.require_values(problem.command, block.axes(problem))


def block_spec(block: Block) -> dict[str, Any]:
    axes: dict[str, Any] = {
        "framework": [target.label for target in block.targets],
        "problem": [problem.name for problem in block.problems],
        "batch_size": block.batch_sizes,
        "precision": block.precisions,
    }
    return {name: values for name, values in axes.items() if values}


def matrix_spec(matrix: Matrix) -> dict[str, Any]:
    main = matrix.main
    params = {problem.name: main.axes(problem) for problem in main.params}
    include = []
    for block in matrix.included:
        for problem in block.problems:
            shared = main.params.get(problem, {})
            own = {n: v.values for n, v in block.params[problem].items() if shared.get(n) is not v}
            include.append(
                {**block_spec(block), "problem": [problem.name], **({"params": own} if own else {})}
            )
    return {
        "matrix": block_spec(main),
        "params": {name: axes for name, axes in params.items() if axes},
        "include": include,
    }
