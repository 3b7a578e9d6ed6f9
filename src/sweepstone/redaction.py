"""Keeping secrets out of what is stored and shown."""

import os
import re
from functools import lru_cache

_SECRET_NAME = re.compile(
    r"TOKEN|SECRET|PASSW|CREDENTIAL|AUTH_STRING|(^|_)(API|ACCESS|PRIVATE)?KEY($|_)", re.I
)
_URL_LOGIN = re.compile(r"(?<=://)[^/\s@]{1,512}(?=@)")
# Shorter values, such as `1` or `true`, would blank out ordinary text.
_MIN_SECRET_LENGTH = 6


@lru_cache(maxsize=1)
def _secret_names(names: tuple[str, ...]) -> list[str]:
    return [name for name in names if _SECRET_NAME.search(name)]


def secret_values() -> list[str]:
    values = {os.environ.get(name, "") for name in _secret_names(tuple(os.environ))}
    return sorted((value for value in values if len(value) >= _MIN_SECRET_LENGTH), key=len, reverse=True)


def redact(text: str) -> str:
    """Blank out logins in URLs, and the values of variables whose names mark them as secret."""
    for secret in secret_values():
        text = text.replace(secret, "[hidden]")
    return _URL_LOGIN.sub("[hidden]", text)
