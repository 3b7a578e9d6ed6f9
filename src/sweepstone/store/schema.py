"""The store's tables, whose columns follow from the records, and the way between the two."""

from collections.abc import Callable, Iterable
from dataclasses import MISSING, fields
from datetime import datetime
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import TypeVar, get_args, get_origin, get_type_hints

import pyarrow as pa

from sweepstone.records.row import PhaseRow, Row, Samples

FORMAT_VERSION = 3

Record = TypeVar("Record", Row, PhaseRow)

_SCALARS = {
    str: pa.string(),
    float: pa.float64(),
    bool: pa.bool_(),
    int: pa.int64(),
    datetime: pa.timestamp("us", tz="UTC"),
}


def _not_null(hint: type) -> type:
    is_union = isinstance(hint, UnionType)
    return next(each for each in get_args(hint) if each is not NoneType) if is_union else hint


def _arrow_type(hint: type) -> pa.DataType:
    if get_origin(hint := _not_null(hint)) is tuple:
        return pa.list_(_arrow_type(get_args(hint)[0]))
    return next(kind for scalar, kind in _SCALARS.items() if issubclass(hint, scalar))


def schema_of(record: type) -> pa.Schema:
    return pa.schema([(name, _arrow_type(hint)) for name, hint in get_type_hints(record).items()])


CELLS, PHASES = schema_of(Row), schema_of(PhaseRow)
SAMPLES = pa.schema(
    [
        *(PHASES.field(name) for name in ("run_id", "cell_id")),
        *((name, _arrow_type(get_args(hint)[0])) for name, hint in get_type_hints(Samples).items()),
    ]
)
TABLES = {"cells": CELLS, "phases": PHASES, "samples": SAMPLES}

JSON_COLUMNS = ("params", "settings", "environment", "metrics", "notes")


def conform(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """The table with exactly the schema's columns. Those that it lacks are null."""
    if table.schema.equals(schema):
        return table.replace_schema_metadata()
    present = set(table.column_names)
    columns = [table[f.name] if f.name in present else pa.nulls(len(table), f.type) for f in schema]
    return pa.Table.from_arrays(columns, schema=schema)


def table_of(records: Iterable[Record], schema: pa.Schema) -> pa.Table:
    return pa.Table.from_struct_array(pa.array([vars(record) for record in records], pa.struct(schema)))


def samples_table(run_id: str, cell_id: str, samples: Samples) -> pa.Table:
    keys = {"run_id": pa.repeat(run_id, len(samples)), "cell_id": pa.repeat(cell_id, len(samples))}
    columns = {name: own if len(own) else pa.nulls(len(samples)) for name, own in vars(samples).items()}
    return pa.Table.from_pydict(keys | columns, SAMPLES)


def _from_arrow(hint: type) -> Callable[..., object] | None:
    """What turns Arrow's value into the field's, where the two differ."""
    if get_origin(hint := _not_null(hint)) is tuple:
        item = _from_arrow(get_args(hint)[0])
        return (lambda items: tuple(map(item, items))) if item else tuple
    return cache(hint) if issubclass(hint, Enum) else None


def records_of(record: type[Record], table: pa.Table) -> list[Record]:
    """A null is the field's default. Column by column, as most columns of a run are wholly null."""
    hints, columns = get_type_hints(record), {}
    for field in fields(record):
        column, default = table[field.name], None if field.default is MISSING else field.default
        if column.null_count == len(table) and field.default is not MISSING:
            continue
        values = column.to_pylist()
        if convert := _from_arrow(hints[field.name]):
            values = [default if value is None else convert(value) for value in values]
        elif default is not None:
            values = [default if value is None else value for value in values]
        columns[field.name] = values
    return [record(**dict(zip(columns, own, strict=True))) for own in zip(*columns.values(), strict=True)]


def samples_of(table: pa.Table) -> dict[str, Samples]:
    names = [field.name for field in fields(Samples)]
    cells = table.group_by("cell_id", use_threads=False).aggregate([(name, "list") for name in names])
    return {
        cell["cell_id"]: Samples(**{name: cell[f"{name}_list"] for name in names})
        for cell in cells.to_pylist()
    }
