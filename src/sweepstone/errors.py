"""Errors that are the user's to fix. They print as a message, without a traceback."""

import difflib
from collections.abc import Callable, Iterable

#: Tells the user what is going on.
Notify = Callable[[str], None]


class SweepstoneError(Exception):
    """Something outside Sweepstone went wrong: a full disk, a stopped engine, a failed install."""

    exit_code = 1


class InputError(SweepstoneError, ValueError):
    """The input is wrong, and nothing ran."""

    exit_code = 2


def unknown_name(kind: str, name: str, valid: Iterable[str]) -> str:
    """A message for a misspelled name, with the nearest valid one."""
    choices = sorted(valid)
    message = f"unknown {kind} {name!r}."
    lowered = {choice.lower(): choice for choice in choices}
    if nearest := difflib.get_close_matches(name.lower(), lowered, n=1, cutoff=0.4):
        message += f" Did you mean {lowered[nearest[0]]!r}?"
    return f"{message} Choose from: {', '.join(choices)}." if choices else message
