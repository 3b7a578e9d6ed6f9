"""Numbers as people write them. `1,234` is read only where the rest of the file shows what it means."""

import math
import re
import unicodedata
from collections.abc import Iterable
from typing import Literal

Decimal = Literal["point", "comma"]

_MARKS = {"point": ".", "comma": ","}
_SECONDS = {"s": 0, "sec": 0, "seconds": 0, "ms": -3, "us": -6, "ns": -9}

_NUMBER = re.compile(r"([+-]?)([\d.,' ]*\d[.,]?)(?:[eE]([+-]?\d{1,4}))?\s*([^\W\d]*)", re.ASCII)
_EITHER = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_WITH_MARK = {
    ".": re.compile(r"(?:\d*|[1-9]\d{0,2}([,' ])\d{3}(?:\1\d{3})*)(?:\.\d*)?"),
    ",": re.compile(r"(?:\d*|[1-9]\d{0,2}([.' ])\d{3}(?:\1\d{3})*)(?:,\d*)?"),
}


def _split(text: str) -> tuple[str, str, str | None, str] | None:
    """The sign, digits, exponent and unit."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("−", "-").replace("’", "'").replace("μ", "u")
    match = _NUMBER.fullmatch(text)
    return (match[1], match[2].strip(), match[3], match[4]) if match else None


def _possible_marks(digits: str, exponent: str | None) -> list[str]:
    marks = [mark for mark, pattern in _WITH_MARK.items() if pattern.fullmatch(digits)]
    if exponent and len(marks) == 2:  # Nobody groups thousands before an exponent.
        return [mark for mark in marks if mark in digits] or marks
    return marks


class Numbers:
    """Reads the numbers of one file. `chosen` is the user's word on its decimal mark."""

    def __init__(self, texts: Iterable[str], separator: str, chosen: Decimal | None = None) -> None:
        self._mark = _MARKS[chosen] if chosen else None
        # Where commas separate fields and nothing speaks against it, 1.234 is what it seems.
        self._points_by_default = False
        if not chosen:
            parts = filter(None, map(_split, set(texts)))
            possible = (_possible_marks(digits, exponent) for _, digits, exponent, _ in parts)
            shown = {marks[0] for marks in possible if len(marks) == 1}
            self._mark = min(shown) if len(shown) == 1 else None
            self._points_by_default = separator == "," and not shown

    def real(self, text: str, seconds: bool = False) -> float:
        """With `seconds`, the number may carry a unit of time. Raises ValueError with the cause."""
        if not (parts := _split(text)) or not (marks := _possible_marks(parts[1], parts[2])):
            raise ValueError("is not a number.")
        sign, digits, exponent, unit = parts
        if unit and not (seconds and unit in _SECONDS):
            raise ValueError("has a unit that is not read here. Give a plain number, in the column's unit.")
        mark = marks[0]
        if len(marks) == 2 and _EITHER.fullmatch(digits):
            if not self._mark and not (self._points_by_default and "." in digits):
                plain = re.sub("[.,]", "", digits)
                raise ValueError(
                    f"could be {digits.replace(',', '.')} or {plain}. "
                    "Name the decimal mark with --decimal point or --decimal comma."
                )
            mark = self._mark or "."
        plain = re.sub(rf"[^\d{mark}]", "", digits).replace(",", ".")
        value = float(f"{sign}{plain}e{int(exponent or 0) + _SECONDS.get(unit, 0)}")
        if not math.isfinite(value):
            raise ValueError("is too large.")
        return value

    def whole(self, text: str) -> int:
        value = self.real(text)
        if not value.is_integer():
            raise ValueError("is not a whole number.")
        if abs(value) > 2**53:
            raise ValueError("is too large.")
        return int(value)
