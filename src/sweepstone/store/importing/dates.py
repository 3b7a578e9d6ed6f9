"""Dates as people write them. `01/02/2026` is read only where the rest of the file shows what it means."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Literal

DateOrder = Literal["day-first", "month-first"]

_CLOCK = re.compile(
    r"[T ,]+(\d{1,2})(:\d\d(?::\d\d(?:[.,]\d+)?)?) ?([AP]M)? ?(?:Z|UTC|GMT)? ?([+-]\d\d(?::?\d\d)?)?$", re.I
)
_NUMERIC = re.compile(r"(\d{1,4})([./-]) ?(\d{1,2})\2 ?(\d{1,4})")
_NAMED = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%a %d %b %Y", "%A %B %d %Y")
_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
_UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_YEARS = range(1980, 2200)


def _split(text: str) -> tuple[str, re.Match[str] | None]:
    text = unicodedata.normalize("NFKC", text)
    clock = _CLOCK.search(text)
    return text[: clock.start()] if clock else text, clock


class Dates:
    """Reads the dates of one file. A time with no zone is UTC."""

    def __init__(self, texts: Iterable[str], chosen: DateOrder | None = None) -> None:
        shown: set[DateOrder] = set()
        for text in set(texts):
            if (match := _NUMERIC.fullmatch(_split(text)[0])) and len(match[1]) <= 2:
                if int(match[1]) > 12 >= int(match[3]):
                    shown.add("day-first")
                elif int(match[3]) > 12 >= int(match[1]):
                    shown.add("month-first")
        self._mixed = not chosen and len(shown) == 2
        self._order = chosen or (min(shown) if len(shown) == 1 else None)

    def moment(self, text: str) -> datetime:
        """Raises ValueError with the cause."""
        try:
            moment = self._read(text)
        except OverflowError:
            moment = None
        if moment is None or moment.year not in _YEARS:
            raise ValueError("is not a date. Write it as 2026-01-31, or as 2026-01-31T02:00:00Z.")
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)

    def _read(self, text: str) -> datetime | None:
        if re.fullmatch(r"\d{5}([.,]\d+)?", text):
            days = float(text.replace(",", "."))
            return _SPREADSHEET_EPOCH + timedelta(seconds=round(days * 86_400))
        if re.fullmatch(r"\d{10}([.,]\d+)?|\d{13}", text):
            count = float(text.replace(",", "."))
            return _UNIX_EPOCH + timedelta(seconds=count / 1000 if count > 1e11 else count)
        with suppress(ValueError):
            return datetime.fromisoformat(text)
        day, clock = _split(text)
        if not (iso := self._iso_day(day)):
            return None
        if clock:
            hour = int(clock[1])
            if clock[3] and 1 <= hour <= 12:
                hour = hour % 12 + 12 * (clock[3].upper() == "PM")
            iso += f"T{hour:02}{clock[2]}{clock[4] or ''}"
        with suppress(ValueError):
            return datetime.fromisoformat(iso)
        return None

    def _iso_day(self, text: str) -> str | None:
        if not (match := _NUMERIC.fullmatch(text)):
            words = " ".join(re.split(r"[\s,./-]+", text))
            for layout in _NAMED:
                with suppress(ValueError):
                    return datetime.strptime(words, layout).date().isoformat()
            return None
        first, second, last = int(match[1]), int(match[3]), int(match[4])
        if len(match[1]) == 4:
            return f"{first:04}-{second:02}-{last:02}"
        if len(match[4]) == 2 and match[2] != "-":  # 26-01-05 may as well begin with its year.
            last += 2000
        # No country writes the month first with dots.
        order = self._order or ("day-first" if match[2] == "." or first == second else None)
        if order is None and last in _YEARS and min(first, second) <= 12:
            cause = (
                "is one of several date orders in this file"
                if self._mixed
                else "could begin with the day or the month"
            )
            raise ValueError(f"{cause}. Name the order with --dates day-first or --dates month-first.")
        day, month = (second, first) if order == "month-first" else (first, second)
        return f"{last:04}-{month:02}-{day:02}"
