"""Turning the text of a sheet into the values of `cells/`."""

import json
import math
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, NoReturn

import pyarrow as pa

from sweepstone.errors import unknown_name
from sweepstone.harness.cell import PRECISIONS
from sweepstone.store.importing.dates import DateOrder, Dates
from sweepstone.store.importing.formulas import unguard
from sweepstone.store.importing.numbers import Decimal, Numbers
from sweepstone.store.importing.sheet import REQUIRED, LineError, Sheet
from sweepstone.store.records import Row
from sweepstone.store.schema import CELLS, JSON_COLUMNS, STATUSES

# An imported row is unchecked, and these files lie in the store that it came from.
_DROPPED = ("check", "check_error", "log", "trace")
_NUMERIC = {field.name for field in CELLS if field.type in (pa.float64(), pa.int64())}
_FREE_TEXT = ("framework", "problem", "sweep", "run_id", "reason")
_BLANKS = {"na", "n/a", "#n/a", "nan", "null", "none", "<na>", "-", "–", "—"}
_PRECISIONS = {"float64": "fp64", "float32": "fp32", "float16": "fp16", "bfloat16": "bf16"}
# Each run id becomes part of a file name, with up to three characters for each byte.
_MAX_RUN_ID_BYTES = 64


def read_rows(
    path: Path, sheet: Sheet, decimal: Decimal | None, dates: DateOrder | None
) -> tuple[list[tuple[int, Row]], int]:
    """Each measurement with its line, and how many rows were left out because their status is not `ok`."""
    texts = (text for _, fields in sheet.rows for name, text in fields.items() if name in _NUMERIC)
    numbers = Numbers(texts, sheet.separator, decimal)
    moments = Dates((fields.get("started_at", "") for _, fields in sheet.rows), dates)
    readers = {field.name: cache(_reader(field, numbers, moments)) for field in CELLS}
    rows, left_out = [], 0
    for line, fields in sheet.rows:
        row: Row = {}
        for name in sorted(fields, key=lambda name: name != "status"):
            text = fields[name]
            if name in _DROPPED or (name not in _FREE_TEXT and text.casefold() in _BLANKS):
                continue
            try:
                row[name] = readers[name](text)
            except ValueError as error:
                raise LineError(path, line, f"{name} {text[:60]!r} {error}") from None
            if row.get("status", "ok") != "ok":
                left_out += 1
                break
        else:
            if cause := _incomplete(row):
                raise LineError(path, line, cause)
            rows.append((line, row | {"status": "ok", "check": "unchecked"}))
    return rows, left_out


def _incomplete(row: Row) -> str | None:
    if missing := [name for name in REQUIRED if name not in row]:
        return f"it has no {' and no '.join(missing)}. Fill that in, or delete the row."
    low, high = row.get("time_ci_low_s"), row.get("time_ci_high_s")
    if low is not None and high is not None and low > high:
        return f"time_ci_low_s, {low:g}, is above time_ci_high_s, {high:g}."
    return None


def _reader(field: pa.Field, numbers: Numbers, dates: Dates) -> Callable[[str], Any]:
    name = field.name
    special: Mapping[str, Callable[[str], Any]] = {
        "started_at": dates.moment,
        "run_id": _run_id,
        "cell_id": _cell_id,
        "params": _params,
        "status": partial(_choice, "status", STATUSES),
        "precision": lambda text: _choice("precision", PRECISIONS, _PRECISIONS.get(text.lower(), text)),
        "device": lambda text: "cuda" if re.fullmatch(r"gpu|cuda(:\d+)?", text, re.I) else text.lower(),
        "runner": str.lower,
        "problem_version": lambda text: re.sub(r"^(\d+)[.,]0$", r"\1", unguard(text)),
        "flags": lambda text: [str(item) for item in _list(text)],
        "repeat_times_s": _times,
        "repeat_probes_s": _times,
    }
    if name in special:
        return special[name]
    if name in JSON_COLUMNS:
        return lambda text: _dump(_object(text))
    if field.type == pa.int64():
        return lambda text: _signed(numbers.whole(text), positive=name != "peak_device_bytes")
    if field.type == pa.float64():
        seconds = name.endswith("_s") and not name.endswith("_per_s")
        return lambda text: _signed(
            numbers.real(text, seconds), name.startswith("time_") or name == "energy_j"
        )
    return unguard


def _signed(value: float, positive: bool) -> float:
    if positive and value <= 0:
        raise ValueError("must be above 0. A value that was not measured is an empty field.")
    if value < 0:
        raise ValueError("is negative.")
    return value


def _choice(kind: str, choices: Sequence[str], text: str) -> str:
    if text.lower() not in choices:
        raise ValueError(f"is an {unknown_name(kind, text, choices)}")
    return text.lower()


def _run_id(text: str) -> str:
    if len(text.encode()) > _MAX_RUN_ID_BYTES:
        raise ValueError(f"is longer than {_MAX_RUN_ID_BYTES} bytes.")
    if text in ("latest", "previous"):
        raise ValueError("is a word that commands use for another run. Choose another id.")
    return unguard(text)


def _cell_id(text: str) -> str | None:
    """A spreadsheet takes an id such as 12e345678901 for a number and rewrites it. Then it is made anew."""
    return None if re.fullmatch(r"\d([.,]\d+)?E[+-]\d+|\d{6,11}|inf", text) else unguard(text)


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(name)


def _object(text: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text, parse_constant=_refuse_constant), dict):
            return value
    raise ValueError('is not a JSON object such as {"n": 512}.')


def _dump(value: Mapping[str, Any]) -> str:
    text = json.dumps(value, sort_keys=True, ensure_ascii=False)
    return text.encode(errors="replace").decode()  # JSON can spell half a surrogate pair; parquet cannot.


def _params(text: str) -> str:
    if not re.fullmatch(r"(\w+=[^\s,;=]+([\s,;]+|$))+", text):
        try:
            return _dump(_object(text))
        except ValueError:
            raise ValueError('is neither JSON such as {"n": 512}, nor pairs such as n=512 k=3.') from None
    params = dict(re.findall(r"(\w+)=([^\s,;=]+)", text))
    for name, value in params.items():
        with suppress(ValueError):
            params[name] = json.loads(value, parse_constant=_refuse_constant)
    return _dump(params)


def _list(text: str) -> list[Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text), list):
            return value
    return re.findall(r"[^\s,;\[\]'\"]+", text)  # As pandas and DuckDB print a list.


def _times(text: str) -> list[float]:
    with suppress(ValueError, TypeError, OverflowError):
        times = [float(item) for item in _list(text)]
        if text.startswith("[") and all(0 < time_s < math.inf for time_s in times):
            return times
    raise ValueError("is not a list of seconds such as [0.011, 0.012].")
