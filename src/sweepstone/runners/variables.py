"""Which of the host's environment variables a cell sees, and keeping secrets out of what is stored."""

import os
import re
from collections.abc import Iterable
from functools import lru_cache

# What a cell needs to find programs, libraries and compilers on the host. A container gets none of these.
_HOST_ONLY = (
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "TMPDIR",
    "LD_LIBRARY_PATH",
    "CUDA_HOME",
    "CUDA_PATH",
    "CC",
    "CXX",
)
# These choose NumPy's kernels, and can halve the speed of a product.
_TUNING = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
_EVERYWHERE = ("LANG", "LC_ALL", "TZ", *_TUNING)

_SECRET_NAME = re.compile(
    r"TOKEN|SECRET|PASSW|CREDENTIAL|AUTH_STRING|(^|_)(API|ACCESS|PRIVATE)?KEY($|_)", re.I
)
_URL_LOGIN = re.compile(r"(?<=://)[^/\s@]{1,512}(?=@)")
# Shorter values, such as `1` or `true`, would blank out ordinary text.
_MIN_SECRET_LENGTH = 6


def inherited_tuning() -> str:
    """The host's variables that change every cell's speed, to be stored beside its time."""
    return " ".join(f"{name}={os.environ[name]}" for name in _TUNING if name in os.environ) or "none"


def inherited(extra: Iterable[str], in_container: bool) -> dict[str, str]:
    names = (*_EVERYWHERE, *(() if in_container else _HOST_ONLY), *extra)
    return {name: os.environ[name] for name in names if name in os.environ}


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
