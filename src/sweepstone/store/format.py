"""The store's format version: creating a store, upgrading an older one and refusing a newer one."""

import json
from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa
from filelock import FileLock

from sweepstone.errors import InputError
from sweepstone.store.layout import (
    SCHEMA_FILE,
    StoreError,
    chunks_by_run,
    parquet_bytes,
    read_parquet,
    replace_file,
    writing,
)
from sweepstone.store.mirror import mirror_of
from sweepstone.store.schema import FORMAT_VERSION, TABLES, conform

MARKER = "store.json"


def stored_version(root: Path, known: int = FORMAT_VERSION) -> int | None:
    """The store's format version, or None where there is no store yet."""
    try:
        version = int(json.loads((root / MARKER).read_bytes())["format_version"])
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise StoreError(f"cannot read the store's format version from {root / MARKER}: {error}") from error
    if version > known:
        raise InputError(
            f"the store {root} has format version {version}, newer than this Sweepstone's ({known}). "
            "Upgrade Sweepstone. The store was not changed."
        )
    return version


def prepare(root: Path, tables: Mapping[str, pa.Schema] = TABLES, version: int = FORMAT_VERSION) -> None:
    """Make the store ready for writing.

    An upgrade gives every chunk the new columns, and the schema file last. So at each moment every file has
    all the columns of the first, which is what pandas and DuckDB require, and an interrupted upgrade resumes.
    """
    if (mirror := mirror_of(root)) and stored_version(root, version) != version:
        mirror.open(lambda name: False)
        if stored_version(root, version) not in (None, version):  # An upgrade rewrites the samples too.
            mirror.fetch(["samples"], lambda name: True)
            _prepare(root, tables, version)
            mirror.send()
    _prepare(root, tables, version)


def _prepare(root: Path, tables: Mapping[str, pa.Schema], version: int) -> None:
    stored_version(root, version)
    with writing(root):
        for folder in (*tables, "runs", "logs", "partial"):
            (root / folder).mkdir(parents=True, exist_ok=True)
        with FileLock(root / "partial" / "store.lock"):
            current = stored_version(root, version) == version
            for name, schema in tables.items():
                if not current:
                    _add_columns(root, name, schema, version)
                if not current or not (root / name / SCHEMA_FILE).exists():
                    replace_file(
                        root, root / name / SCHEMA_FILE, parquet_bytes(schema.empty_table(), version)
                    )
            if not current:
                replace_file(root, root / MARKER, json.dumps({"format_version": version}).encode())


def _add_columns(root: Path, name: str, schema: pa.Schema, version: int) -> None:
    for paths in chunks_by_run(root, name).values():
        for path in paths:
            try:
                table = read_parquet(path)
            except (pa.ArrowException, OSError):
                continue  # Readers report a damaged file.
            if table.column_names != schema.names:
                replace_file(root, path, parquet_bytes(conform(table, schema), version))
