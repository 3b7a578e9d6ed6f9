"""Importing a CSV file, as a spreadsheet or a script saved it."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

import chardet
import clevercsv

from sweepstone.errors import InputError
from sweepstone.store.importing.dates import DateOrder, Dates
from sweepstone.store.importing.fields import NUMERIC, REQUIRED, row_reader
from sweepstone.store.importing.importer import Imported, LineError, import_rows
from sweepstone.store.importing.numbers import Decimal, Numbers
from sweepstone.store.reader import Store
from sweepstone.store.schema import CELLS

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "latin-1")
_SEPARATORS = ",;\t|"
_SEPARATOR = re.compile(f"[{_SEPARATORS}]")
_HEADER_WITHIN_ROWS = 100
_COLUMNS = {name.replace("_", ""): name for name in CELLS.names}
# Marks of no width go, and a no-break space becomes a space: names that look equal should be equal.
_INVISIBLE = str.maketrans("\xa0", " ", "\ufeff\u200b\u200e\u200f\u2060")


def import_csv(
    store: Store, path: Path, decimal: Decimal | None = None, dates: DateOrder | None = None
) -> Imported:
    """Raises InputError, and leaves the store as it was, if any row cannot be read."""
    separator, records = _records(path, _text(path))
    header_line, headings = _header(path, records)
    columns = [_column(heading) for heading in headings]
    if twice := [name for name in columns if name and columns.count(name) > 1]:
        raise LineError(path, header_line, f"the column {twice[0]} is there twice. Remove one.")
    texts = {}
    for line, fields in records.items():
        if line <= header_line or fields == headings or _is_decoration(fields):
            continue
        if any(fields[len(columns) :]):
            cause = f"it has {len(fields)} fields, but the header has {len(columns)}."
            raise LineError(path, line, f"{cause} Put a value that contains {separator!r} in double quotes.")
        texts[line] = {name: field for name, field in zip(columns, fields, strict=False) if name and field}
    if not texts:
        raise LineError(path, header_line, "no row follows the header.")
    numbers = (text for row in texts.values() for name, text in row.items() if name in NUMERIC)
    moments = (row.get("started_at", "") for row in texts.values())
    read = row_reader(Numbers(numbers, separator, decimal), Dates(moments, dates))
    ignored = [heading for heading in headings if heading and not _column(heading)]
    return import_rows(store, path, texts, read, ignored)


def _text(path: Path) -> str:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}.") from error
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1", b"\x1f\x8b")):
        raise InputError(
            f"{path} is a workbook, an archive or a parquet file. Save it as CSV, and import that."
        )
    found = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS, prefer_superset=True)
    try:
        text = data.decode(found["encoding"] or "utf-8")
    except UnicodeDecodeError:
        raise InputError(f"{path} is damaged or is not text. Save it as CSV in UTF-8.") from None
    if not text.strip():
        raise InputError(f"{path} is empty.")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise LineError(path, line, "it holds a NUL byte, so the file is damaged or is not text.")
    return unicodedata.normalize("NFC", text.translate(_INVISIBLE))


def _records(path: Path, text: str) -> tuple[str, dict[int, list[str]]]:
    """The separator, and each row's fields by its first line."""
    # Only the header shows the dialect: titles and decimal commas would mislead.
    top = islice(io.StringIO(text, newline=""), _HEADER_WITHIN_ROWS)
    header = min(top, key=lambda line: (len(_missing(_SEPARATOR.split(line))), line[0] == "#"), default="")
    dialect = clevercsv.Detector().detect(header, delimiters=list(_SEPARATORS))
    separator = (dialect and dialect.delimiter) or ","
    csv.field_size_limit(max(csv.field_size_limit(), len(text) + 2))  # Metrics can pass the usual 128 KiB.
    # Lenient parsing reads `"a" ,b`, but lets an unclosed quote swallow every later row, and this last one.
    reader = csv.reader(io.StringIO(f"{text}\n\0", newline=""), delimiter=separator, skipinitialspace=True)
    records, line = {}, 1
    for fields in reader:
        records[line], line = [field.strip() for field in fields], reader.line_num + 1
    line, fields = records.popitem()
    if fields != ["\0"]:
        raise LineError(path, line, "a double quote opens here and never closes.")
    return separator, records


def _header(path: Path, records: dict[int, list[str]]) -> tuple[int, list[str]]:
    line, headings = min(islice(records.items(), _HEADER_WITHIN_ROWS), key=lambda row: len(_missing(row[1])))
    needed = f"{', '.join(REQUIRED[:-1])} and {REQUIRED[-1]} (seconds per step)"
    if len(missing := _missing(headings)) == len(REQUIRED):
        raise InputError(f"{path} has no header row. It needs one with the columns {needed}.")
    if missing:
        found = ", ".join(repr(heading) for heading in headings if heading)
        raise LineError(
            path, line, f"the header lacks {', '.join(missing)}. It needs {needed}, and has {found}."
        )
    return line, headings


def _missing(headings: Iterable[str]) -> list[str]:
    return [name for name in REQUIRED if name not in map(_column, headings)]


def _column(heading: str) -> str | None:
    """`Started At`, `startedAt` and `Time (s)` name columns too. `Times` does not: it states no unit."""
    name = _COLUMNS.get(re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", heading).casefold()))
    return None if name == "time_s" and heading.istitle() and heading.isalpha() else name


def _is_decoration(fields: list[str]) -> bool:
    """An empty row, a ruled line, a comment, or the mark that ends a DOS file."""
    if all(not field.strip("-=_: \x1a") for field in fields):
        return True
    return fields[0].startswith("#") and sum(map(bool, fields)) < len(REQUIRED)
