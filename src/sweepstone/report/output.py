"""Writing a file that a user named. An older one stays whole until the new one is."""

import os
from pathlib import Path

from sweepstone.errors import InputError, SweepstoneError


def write_output(output: Path, data: bytes, what: str) -> None:
    if output.is_dir():
        raise InputError(f"{output} is a folder. Name a file for {what}.")
    partial = output.with_name(f".{output.name}.{os.getpid()}.partial")
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.write_bytes(data)
            partial.replace(output)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise SweepstoneError(f"cannot write {what} to {output}: {error.strerror or error}") from error
