"""What a single value means: a name, a number, a time, a size."""

import math
import re
from collections.abc import Iterable, Mapping
from itertools import pairwise

from sweepstone.errors import unknown_name
from sweepstone.sweep.nodes import Node, shorten

#: The store's integers have 64 bits.
LARGEST = 2**63 - 1

_DIGITS = r"[0-9]+(?:_[0-9]+)*"
_INTEGER = re.compile(rf"[-+]?{_DIGITS}")
_REAL = re.compile(rf"[-+]?(?:{_DIGITS}(?:\.(?:{_DIGITS})?)?|\.{_DIGITS})(?:[eE][-+]?[0-9]+)?")
_WITH_UNIT = re.compile(r"(.*[0-9.])\s*([a-z]*)")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_LONGEST_NUMBER = 100
_BOOLS = {"true": True, "yes": True, "on": True, "1": True} | dict.fromkeys(
    ("false", "no", "off", "0"), False
)
_SECONDS = {"": 1, "s": 1, "sec": 1, "ms": 1e-3, "m": 60, "min": 60, "h": 3600}
# A lone letter is binary, as in Docker and Slurm.
_BYTES = {"": 1, "b": 1} | {
    letter + suffix: base**power
    for power, letter in enumerate("kmgt", 1)
    for suffix, base in (("", 1024), ("i", 1024), ("ib", 1024), ("b", 1000))
}


def number_in(value: object) -> int | float | None:
    """The finite number that a value is or spells."""
    if isinstance(value, str):
        spelled = value.strip()
        if len(spelled) > _LONGEST_NUMBER or not _REAL.fullmatch(spelled):
            return None
        value = int(spelled) if _INTEGER.fullmatch(spelled) else float(spelled)
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return value if abs(value) < 1e308 and math.isfinite(value) else None


def whole_if_possible(number: int | float) -> int | float:
    return (
        int(number) if isinstance(number, float) and number.is_integer() and abs(number) < 2**53 else number
    )


def spelling(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def text(node: Node, what: str) -> str:
    if not node.is_scalar or node.value is None or not (found := spelling(node.value).strip()):
        raise node.expected(what, "text")
    if _CONTROL.search(found):
        raise node.expected(what, "one line of printable text")
    return found


def whole(node: Node, what: str, least: int, most: int = LARGEST, alternative: str = "") -> int:
    number = number_in(node.value)
    if number is None or number != int(number) or number < least:
        raise node.expected(what, f"{alternative}a whole number of at least {least}")
    if number > most:
        raise node.expected(what, f"{most:,} at most")
    return int(number)


def boolean(node: Node, what: str) -> bool:
    found = _BOOLS.get(spelling(node.value).strip().lower()) if node.is_scalar else None
    if found is None:
        raise node.expected(what, "true or false")
    return found


def _quantity(node: Node, units: Mapping[str, float]) -> float | None:
    found = _WITH_UNIT.fullmatch(spelling(node.value).strip().lower()[:200]) if node.is_scalar else None
    if not found or found[2] not in units or (number := number_in(found[1])) is None:
        return None
    return number_in(number * units[found[2]])


def seconds(node: Node, what: str, *, zero: bool) -> float:
    found = _quantity(node, _SECONDS)
    if found is None or found < 0 or (found == 0 and not zero):
        bound = "" if zero else " above 0"
        raise node.expected(what, f"a time{bound}, such as 0.5 (seconds), 200ms or 10min")
    return float(found)


def size_bytes(node: Node, what: str) -> int:
    found = _quantity(node, _BYTES)
    # A small bare number was meant in some larger unit, and nothing says which.
    if found is None or not 2**20 <= found <= LARGEST:
        raise node.expected(what, "a size of at least 1MiB, such as 512MiB or 16GiB")
    return int(found)


def choice(node: Node, kind: str, valid: Iterable[str], aliases: Mapping[str, str] | None = None) -> str:
    """One of the valid names, in any case, or another spelling of one."""
    given, names = text(node, kind), list(valid)
    if given in names:
        return given
    spellings = {**(aliases or {}), **{name.lower(): name for name in names}}
    if given.lower() not in spellings:
        raise node.error(unknown_name(kind, shorten(given), names))
    return spellings[given.lower()]


def split_commas(node: Node) -> list[Node]:
    if not isinstance(node.value, str) or "," not in node.value:
        return [node]
    return [Node(part.strip(), node.place, bare=True) for part in node.value.split(",") if part.strip()]


def axis(node: Node, what: str) -> list[Node]:
    """The values of an axis: a list, a single value, or text with commas."""
    values = [part for item in node.items() for part in split_commas(item)]
    if not values:
        raise node.error(f"{what} is empty. An axis needs at least one value.")
    return values


def refuse_thousands(values: list[Node]) -> None:
    """`1,024` would otherwise be the two values 1 and 24."""
    for first, second in pairwise(values):
        if (
            second.bare
            and re.fullmatch("0[0-9]{2}", second.value)
            and re.fullmatch("[1-9][0-9]{0,2}", str(first.value))
        ):
            joined = f"{first.value}{second.value}"
            raise second.error(
                f"commas separate values, so {first.value},{second.value} is ambiguous. Write {joined}, "
                "or leave out the leading zero."
            )
