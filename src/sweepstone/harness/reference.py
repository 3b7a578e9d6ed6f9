"""Seeded inputs, and the float64 reference with its cache."""

import dataclasses
import hashlib
import itertools
import json
import os
import pickle
import random
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from sweepstone.harness.cell import Cell, canonical
from sweepstone.harness.problem import Problem
from sweepstone.harness.trees import leaves, map_leaves

#: Cells that differ only in these share a reference, unless the problem looked at them to compute it.
_INCIDENTAL = ("base", "device", "framework", "precision", "threads", "variant")


def make_inputs(problem: Problem, cell: Cell) -> tuple[Any, ...]:
    if problem.inputs is None:
        return ()
    random.seed(cell.seed)
    np.random.seed(cell.seed % 2**32)
    inputs = problem.inputs(cell, np.random.default_rng(cell.seed))
    return tuple(inputs) if isinstance(inputs, list | tuple) else (inputs,)


def fingerprint(inputs: tuple[Any, ...]) -> str:
    """Tells one draw of the inputs from another, without reading gigabytes."""
    digest = hashlib.sha256()
    for leaf in leaves(inputs):
        if isinstance(leaf, np.ndarray) and leaf.dtype != object:
            digest.update(repr(leaf.shape).encode() + leaf.flat[:: max(1, leaf.size // 4096)].tobytes())
        elif isinstance(leaf, int | float | str | np.generic):
            digest.update(repr(leaf).encode())
    return digest.hexdigest()


class References:
    """A folder of computed references. Its owner gives each version of a problem's code another folder."""

    def __init__(self, folder: Path, cell: Cell) -> None:
        self.folder, self.cell = folder, cell

    def find(self) -> Path | None:
        for count in range(len(_INCIDENTAL) + 1):
            for read in itertools.combinations(_INCIDENTAL, count):
                if (path := self._path(read)).exists():
                    return path
        return None

    def compute(self, problem: Problem) -> Any:
        assert problem.reference is not None
        read: set[str] = set()
        cell = _watched(self.cell, read)
        inputs = make_inputs(problem, cell)
        drawn = fingerprint(inputs)
        expected = problem.reference(cell, *map_leaves(_widen, inputs))
        self._save(self._path(tuple(name for name in _INCIDENTAL if name in read)), drawn, expected)
        return expected

    def get(self, problem: Problem, drawn: str) -> Any:
        """The reference for the inputs with this fingerprint."""
        if path := self.find():
            # Another NumPy may draw other inputs or write another format. Computing again is always right.
            with suppress(Exception), path.open("rb") as file:
                if pickle.load(file) == drawn:
                    os.utime(path)
                    return pickle.load(file)
        return self.compute(problem)

    def _path(self, read: tuple[str, ...]) -> Path:
        cell = self.cell
        key = [
            cell.problem,
            canonical(cell.params),
            cell.batch_size,
            cell.seed,
            [(n, getattr(cell, n)) for n in read],
        ]
        return (
            self.folder
            / f"{hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()[:24]}.pickle"
        )

    def _save(self, path: Path, drawn: str, expected: Any) -> None:
        partial = path.with_suffix(f".{os.urandom(4).hex()}.partial")
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with partial.open("wb") as file:
                pickle.dump(drawn, file)
                pickle.dump(expected, file, protocol=5)
            partial.replace(path)
        except (OSError, pickle.PicklingError):
            with suppress(OSError):
                partial.unlink()


def _widen(leaf: Any) -> Any:
    is_float = isinstance(leaf, np.ndarray | np.floating) and leaf.dtype.kind == "f"
    return leaf.astype(np.float64, copy=False) if is_float else leaf


def _watched(cell: Cell, read: set[str]) -> Cell:
    """A copy of the cell that notes which of its fields are read."""

    class WatchedCell(Cell):
        def __getattribute__(self, name: str) -> Any:
            read.add(name)
            return super().__getattribute__(name)

    return WatchedCell(**{field.name: getattr(cell, field.name) for field in dataclasses.fields(cell)})
