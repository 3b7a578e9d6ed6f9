"""From axes to cells."""

import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sweepstone.errors import InputError
from sweepstone.harness.catalog import describe_error
from sweepstone.harness.cell import Cell, cell_id
from sweepstone.harness.problem import Skip
from sweepstone.harness.support import devices_for, why_not_on, why_unsupported
from sweepstone.sweep import commands
from sweepstone.sweep.exclusion import Exclusions
from sweepstone.sweep.matrix import Block, Matrix
from sweepstone.sweep.model import PlannedCell
from sweepstone.sweep.names import KnownProblem, Target
from sweepstone.sweep.nodes import shorten


class Expansion:
    def __init__(self, device: str, folder: Path) -> None:
        self.device, self.folder = device, folder

    def cells(self, matrix: Matrix, exclusions: Exclusions) -> list[PlannedCell]:
        groups: dict[tuple[str, str], dict[str, PlannedCell]] = {}
        for block in (matrix.main, *matrix.included):
            for target in block.targets:
                groups.setdefault((target.framework, target.variant), {})
            for problem in block.problems:
                for cell in self._cells_of(block, problem, exclusions if block is matrix.main else None):
                    groups[cell.framework, cell.variant].setdefault(cell.cell_id, cell)
        order = {name: index for index, name in enumerate(dict.fromkeys(name for name, _ in groups))}
        return [
            cell for key in sorted(groups, key=lambda key: order[key[0]]) for cell in groups[key].values()
        ]

    def _cells_of(
        self, block: Block, known: KnownProblem, exclusions: Exclusions | None
    ) -> Iterator[PlannedCell]:
        problem, axes = known.problem, block.axes(known)
        version = str(problem.version)
        columns = [
            (precision, target, target.label, *self._support(known, target, precision))
            for precision in block.precisions or ["fp32"]
            for target in block.targets
        ]
        for values in itertools.product(*axes.values()):
            given = dict(zip(axes, values, strict=True))
            shown = "".join(f" {name}={_shown(value)}" for name, value in given.items())
            try:
                params = problem.fill_params(given)
                changed = problem.changed_params(params)
            except Exception as error:
                raise self._refusal(error, block, known, shown) from None
            for batch_size in block.batch_sizes or [problem.batch_size]:
                for precision, target, label, devices, reason in columns:
                    if exclusions and exclusions.removes(known, target, batch_size, precision, params):
                        continue
                    framework, variant, base = target
                    if problem.validate is not None and reason is None:
                        cell = Cell(framework, variant, problem.name, params, batch_size, precision, base)
                        reason = self._validate(cell, block, known, shown)
                    command = None
                    if known.command is not None:
                        filling = {**params, "batch_size": batch_size, "precision": precision}
                        command = commands.fill(known.command, filling)
                    yield PlannedCell(
                        cell_id(framework, variant, problem.name, version, batch_size, precision, changed),
                        framework,
                        base,
                        variant,
                        problem.name,
                        version,
                        params,
                        batch_size,
                        precision,
                        name=f"{label} {problem.name}{shown} b{batch_size} {precision}",
                        devices=devices,
                        skip_reason=reason,
                        has_reference=problem.reference is not None,
                        problem_file=known.file,
                        command=command,
                    )

    def _support(
        self, known: KnownProblem, target: Target, precision: str
    ) -> tuple[tuple[str, ...], str | None]:
        combination = (known.problem, target.framework, target.base, target.variant, precision)
        if reason := why_unsupported(*combination):
            return (), reason
        devices = devices_for(*combination)
        if not devices:
            return (), f"{target.label} has no device for {known.name} in {precision}"
        if self.device == "auto":
            return devices, None
        return devices, why_not_on(self.device, devices, target.label, precision)

    def _validate(self, cell: Cell, block: Block, known: KnownProblem, shown: str) -> str | None:
        """The reason to skip the cell, if the problem gives one."""
        assert known.problem.validate is not None
        try:
            known.problem.validate(cell)
        except Skip as skip:
            return str(skip) or f"{known.name} skips this cell"
        except Exception as error:
            raise self._refusal(error, block, known, shown) from None
        return None

    def _refusal(self, error: Exception, block: Block, known: KnownProblem, shown: str) -> InputError:
        cause = str(error) if isinstance(error, ValueError) else describe_error(error, [self.folder])
        given = block.params.get(known, {})
        blamed = [given[word] for word in re.findall(r"\w+", cause) if word in given] or list(given.values())
        return InputError(f"{blamed[0].place if blamed else block.place}: {known.name}{shown}: {cause}")


def _shown(value: Any) -> str:
    if isinstance(value, str) and value.isprintable() and value and " " not in value:
        return shorten(value)
    return (
        str(value)
        if type(value) is int
        else shorten(json.dumps(value, separators=(",", ":"), ensure_ascii=False))
    )
