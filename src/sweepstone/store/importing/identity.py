"""Giving an imported row the names and the `cell_id` that a measured one would have."""

import json
import unicodedata
from collections import defaultdict
from functools import cached_property
from typing import Any

from sweepstone.harness.catalog import builtin_problems
from sweepstone.harness.cell import canonical, cell_id
from sweepstone.harness.frameworks import builtin_frameworks
from sweepstone.store.reader import Store
from sweepstone.store.records import Row

_GIVEN = ("framework", "variant", "problem", "problem_version", "params", "batch_size", "precision")
# How far back the store is searched for cells of the user's own problems and environments.
_SEARCHED_RUNS = 30


class Identities:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._known: dict[tuple[Any, ...], Row] = {}
        self._frameworks = {
            name: framework
            for framework in builtin_frameworks().values()
            for name in (framework.name, *framework.aliases)
        }

    def complete(self, row: Row) -> Row:
        """Raises ValueError where the row contradicts itself."""
        given = tuple(row.get(name) for name in _GIVEN)
        if given not in self._known:
            self._known[given] = self._identify(dict(zip(_GIVEN, given, strict=True)))
        identity = self._known[given]
        return row | identity | {"cell_id": row.get("cell_id") or identity["cell_id"]}

    def _identify(self, row: Row) -> Row:
        name, _, variant = (part.strip() for part in row["framework"].partition(":"))
        if variant and row["variant"] and variant.lower() != row["variant"].lower():
            raise ValueError(f"framework {row['framework']!r} and variant {row['variant']!r} disagree.")
        row.update(framework=name, variant=variant or row["variant"], precision=row["precision"] or "fp32")
        if framework := self._frameworks.get(_folded(name)):
            variant = row["variant"] or framework.default_variant
            known = variant.lower() in framework.variants
            row.update(framework=framework.name, variant=variant.lower() if known else variant)

        params = changed = json.loads(row["params"] or "{}")
        if problem := builtin_problems().get(_folded(row["problem"])):
            try:
                params = problem.fill_params(params)
                changed = problem.changed_params(params)
            except (TypeError, ValueError, KeyError, ArithmeticError) as error:
                raise ValueError(f"params {row['params']} do not suit {problem.name}: {error}.") from None
            row["problem"] = problem.name
            row["problem_version"] = row["problem_version"] or str(problem.version)
            row["batch_size"] = row["batch_size"] or problem.batch_size
        if not (problem and framework) and (measured := self._measured_cell(row, params, changed)):
            return measured
        row.update(
            variant=row["variant"] or "default",
            problem_version=row["problem_version"] or "1",
            batch_size=row["batch_size"] or 1,
            params=json.dumps(params, sort_keys=True, ensure_ascii=False),
        )
        return row | {"cell_id": _cell_id(row, changed)}

    def _measured_cell(self, row: Row, params: dict[str, Any], changed: dict[str, Any]) -> Row | None:
        """The defaults of a user's problem are not known here, but a measured cell of it shows them."""
        stated = [name for name in _GIVEN if name != "params" and row[name] is not None]
        alike = [
            cell
            for cell in self._measured[row["framework"], row["problem"]].values()
            if all(cell[name] == row[name] for name in stated)
        ]
        # Either the row states every parameter, or just those that differ from their defaults.
        found = [
            cell
            for cell in alike
            if canonical(json.loads(cell["params"] or "{}")) == canonical(params)
            or cell["cell_id"] == _cell_id(cell, changed)
        ]
        return found[0] if len(found) == 1 else None

    @cached_property
    def _measured(self) -> dict[tuple[str, str], dict[str, Row]]:
        runs = [run.run_id for run in self._store.runs() if run.kind == "run"][-_SEARCHED_RUNS:]
        columns = ["cell_id", *_GIVEN]
        cells: dict[tuple[str, str], dict[str, Row]] = defaultdict(dict)
        for cell in self._store.table("cells", runs, columns).group_by(columns).aggregate([]).to_pylist():
            cells[cell["framework"], cell["problem"]][cell["cell_id"]] = cell
        return cells


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).lower()


def _cell_id(row: Row, changed: dict[str, Any]) -> str:
    return cell_id(
        row["framework"],
        row["variant"],
        row["problem"],
        row["problem_version"],
        row["batch_size"],
        row["precision"],
        changed,
    )
