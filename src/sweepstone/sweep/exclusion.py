"""A sweep's `exclude`: which cells of the matrix it removes."""

import itertools
import math
from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

from sweepstone.errors import InputError
from sweepstone.sweep.limits import MAX_VALUES
from sweepstone.sweep.matrix import Block, Matrix, entry_owners, split_entry
from sweepstone.sweep.names import KnownProblem, Names, Target, batch_sizes, precisions
from sweepstone.sweep.nodes import Node
from sweepstone.sweep.parameters import Axes, identity, read_axis


@dataclass(eq=False)
class _Rule:
    entry: Node
    #: The values that it matches for `framework`, `batch_size` and `precision`, where it names them.
    axes: dict[str, list[Any]]
    #: The problems that it can match, each with the parameter values that it matches.
    problems: dict[KnownProblem, Axes]
    matched: set[KnownProblem]


class Exclusions:
    """Rules are looked up, not tried in turn, so a long list costs no more per cell than a short one."""

    def __init__(self, node: Node, matrix: Matrix, names: Names) -> None:
        self.matrix = matrix
        candidates = list(dict.fromkeys(matrix.main.problems + matrix.written.problems))
        self.rules = [_read_rule(entry, candidates, names) for entry in node.items()]
        # Problem → the axes and parameters that a rule names → their values → the rules.
        self.index: dict[KnownProblem, dict[Any, dict[tuple[Hashable, ...], list[_Rule]]]] = defaultdict(dict)
        combinations = 0
        for rule in self.rules:
            for problem, params in rule.problems.items():
                values = [*rule.axes.values(), *([identity(v) for v in axis] for axis in params.values())]
                combinations += math.prod(map(len, values))
                if combinations > MAX_VALUES:
                    raise rule.entry.error(f"exclude names more than {MAX_VALUES:,} combinations")
                table = self.index[problem].setdefault((tuple(rule.axes), tuple(params)), {})
                for key in itertools.product(*values):
                    table.setdefault(key, []).append(rule)

    def removes(
        self,
        problem: KnownProblem,
        target: Target,
        batch_size: int,
        precision: str,
        params: Mapping[str, Any],
    ) -> bool:
        if problem not in self.index:
            return False
        cell = {"framework": target, "batch_size": batch_size, "precision": precision}
        removed = False
        for (axes, named), table in self.index[problem].items():
            key = (*(cell[axis] for axis in axes), *(identity(params.get(name)) for name in named))
            for rule in table.get(key, ()):
                rule.matched.add(problem)
                removed = True
        return removed

    def require_matches(self) -> None:
        """After the expansion. A rule may go unused only because options took its cells away."""
        for rule in self.rules:
            if rule.matched:
                continue
            why = _mismatch(rule, self.matrix.written)
            if why is None and not _same_axes(self.matrix):
                continue
            raise rule.entry.error(f"this exclude matches no cell of the matrix{f': {why}' if why else ''}")

    def spec(self) -> list[dict[str, Any]]:
        entries = []
        for rule in self.rules:
            axes = dict(rule.axes)
            if "framework" in axes:
                axes["framework"] = [f"{target.framework}:{target.variant}" for target in axes["framework"]]
            for problem, params in rule.problems.items():
                if problem in rule.matched:
                    entries.append(
                        {**axes, "problem": [problem.name], **({"params": params} if params else {})}
                    )
        return entries


def _read_rule(entry: Node, candidates: list[KnownProblem], names: Names) -> _Rule:
    fields, given = split_entry(entry, "exclude")
    axes: dict[str, list[Any]] = {}
    if "framework" in fields:
        axes["framework"] = names.targets(fields["framework"], any_variant=True)
    if "batch_size" in fields:
        axes["batch_size"] = batch_sizes(fields["batch_size"])
    if "precision" in fields:
        axes["precision"] = precisions(fields["precision"])
    named = names.problem_axis(fields["problem"]) if "problem" in fields else candidates
    problems: dict[KnownProblem, Axes] = {problem: {} for problem in named}
    for name, node in given.items():
        # Two problems may give one name different types. The value has to suit one of them.
        typed, refusals = {}, []
        for problem in entry_owners(name, node, named):
            try:
                typed[problem] = read_axis(node, name, problem)
            except InputError as refusal:
                refusals.append(refusal)
        if not typed:
            raise refusals[0]
        problems = {p: {**params, name: typed[p]} for p, params in problems.items() if p in typed}
    return _Rule(entry, axes, problems, set())


def _same_axes(matrix: Matrix) -> bool:
    def axes(block: Block) -> list[Any]:
        params = [block.axes(problem) for problem in block.problems]
        return [block.targets, block.problems, block.batch_sizes, block.precisions, params]

    return axes(matrix.main) == axes(matrix.written)


def _mismatch(rule: _Rule, block: Block) -> str | None:
    """Why a rule matches nothing in a block, found without expanding the block."""
    why = "it has no such problem"
    for problem in block.problems:
        if problem not in rule.problems:
            continue
        offered: dict[str, list[Any]] = {
            "framework": block.targets,
            "batch_size": block.batch_sizes or [problem.problem.batch_size],
            "precision": block.precisions or ["fp32"],
        }
        absent = [axis for axis, values in rule.axes.items() if set(values).isdisjoint(offered[axis])]
        axes = block.axes(problem)
        for name, values in rule.problems[problem].items():
            derived = name not in axes and callable(problem.problem.params.get(name))
            present = set(map(identity, axes.get(name, [problem.defaults.get(name)])))
            if not derived and present.isdisjoint(map(identity, values)):
                absent.append(name)
        if not absent:
            return None
        why = f"it has no such {absent[0]}"
    return why
