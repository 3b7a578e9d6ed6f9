"""Finding the table in a file that a spreadsheet or a script saved: its encoding, separator and header."""

import codecs
import csv
import io
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from sweepstone.errors import InputError
from sweepstone.store.schema import CELLS

REQUIRED = ("framework", "problem", "started_at", "time_s")

_SEPARATORS = ",;\t|"
_HEADER_WITHIN_ROWS = 100
# The csv module's own limit is 128 KiB, which a problem's metrics can pass.
_FIELD_LIMIT = 2**30
# Marks of no width go, and a no-break space becomes a space: names that look equal should be equal.
_INVISIBLE = str.maketrans("\xa0", " ", "\ufeff\u200b\u200e\u200f\u2060")


class LineError(InputError):
    def __init__(self, path: Path, line: int, cause: str) -> None:
        super().__init__(f"{path}, line {line}: {cause} Nothing was imported.")


@dataclass(frozen=True)
class Sheet:
    separator: str
    #: Each row's first line in the file, and its non-empty fields by column of `cells/`.
    rows: list[tuple[int, dict[str, str]]]
    #: Headings that name no column.
    ignored: list[str]


def read_sheet(path: Path) -> Sheet:
    text = _decode(path)
    csv.field_size_limit(max(csv.field_size_limit(), _FIELD_LIMIT))
    separator, header_line, headings = _find_header(path, text)
    columns = [_column(heading) for heading in headings]
    for name in columns:
        if name and columns.count(name) > 1:
            raise LineError(path, header_line, f"the column {name} is there twice. Remove one.")
    rows = []
    for line, fields in _records(path, text, separator):
        if line <= header_line or fields == headings or _is_decoration(fields):
            continue
        if any(fields[len(columns) :]):
            raise LineError(
                path,
                line,
                f"it has {len(fields)} fields, but the header has {len(columns)}. "
                f"Put a value that contains {separator!r} in double quotes.",
            )
        rows.append(
            (line, {name: field for name, field in zip(columns, fields, strict=False) if name and field})
        )
    if not rows:
        raise LineError(path, header_line, "no row follows the header.")
    ignored = [heading for heading, name in zip(headings, columns, strict=True) if heading and not name]
    return Sheet(separator, rows, ignored)


def _decode(path: Path) -> str:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}.") from error
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1", b"\x1f\x8b")):
        raise InputError(
            f"{path} is a workbook, an archive or a parquet file. Save it as CSV, and import that."
        )
    encodings = ["utf-8-sig", "cp1252", "latin-1"]
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encodings.insert(0, "utf-16")
    elif data[:200].count(0) > len(data[:200]) / 3:
        encodings.insert(0, "utf-16-le" if data[0] else "utf-16-be")
    for encoding in encodings:
        try:
            text = data.decode(encoding)
            break
        except UnicodeDecodeError:
            continue
    if not text.strip():
        raise InputError(f"{path} is empty.")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise LineError(path, line, "it holds a NUL byte, so the file is damaged or is not text.")
    return unicodedata.normalize("NFC", text.translate(_INVISIBLE))


def _records(path: Path, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    # Lenient parsing reads `"a" ,b`, but would let an unclosed quote swallow every later row unnoticed.
    end = "\0"
    reader = csv.reader(io.StringIO(f"{text}\n{end}", newline=""), delimiter=separator, skipinitialspace=True)
    line = 1
    for fields in reader:
        if fields == [end]:
            return
        if fields and fields[-1].endswith(end):
            raise LineError(path, line, "a double quote opens here and never closes.")
        yield line, [field.strip() for field in fields]
        line = reader.line_num + 1


def _squeezed(heading: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", heading).casefold())


_COLUMNS = {_squeezed(name): name for name in CELLS.names}


def _column(heading: str) -> str | None:
    """`Started At`, `startedAt` and `Time (s)` name columns too. `Times` does not: it states no unit."""
    name = _COLUMNS.get(_squeezed(heading))
    return None if name == "time_s" and heading.istitle() and heading.isalpha() else name


def _find_header(path: Path, text: str) -> tuple[str, int, list[str]]:
    best: tuple[int, str, int, list[str]] = (0, ",", 1, [])
    for separator in _SEPARATORS:
        try:
            for line, fields in islice(_records(path, text, separator), _HEADER_WITHIN_ROWS):
                names = {_column(field) for field in fields}
                if (score := len(names.intersection(REQUIRED))) == len(REQUIRED):
                    return separator, line, fields
                if score > best[0]:
                    best = (score, separator, line, fields)
        except LineError:
            continue  # With the wrong separator, quotes pair up wrongly.
    score, _, line, fields = best
    needed = f"{', '.join(REQUIRED[:-1])} and {REQUIRED[-1]} (seconds per step)"
    if not score:
        raise InputError(f"{path} has no header row. It needs one with the columns {needed}.")
    missing = [name for name in REQUIRED if name not in map(_column, fields)]
    found = ", ".join(repr(field) for field in fields if field)
    raise LineError(path, line, f"the header lacks {', '.join(missing)}. It needs {needed}, and has {found}.")


def _is_decoration(fields: list[str]) -> bool:
    """An empty row, a ruled line, a comment, or the mark that ends a DOS file."""
    if all(not field.strip("-=_: \x1a") for field in fields):
        return True
    return fields[0].startswith("#") and sum(map(bool, fields)) < len(REQUIRED)
