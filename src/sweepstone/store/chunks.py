"""The parquet files of a run. Each is written once, and its name says which cells it holds.

A writer numbers its cells, and a chunk is called `run-RUN.WRITER-FIRST-LAST.parquet`. Chunks are merged by
writing one with the range of them all, and then removing them. So one within another's range is left over.
"""

import os
import re
import secrets
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from sweepstone.store.layout import WAITING, file_stem, parquet_bytes, read_parquet, replace_file, run_id_of
from sweepstone.store.schema import FORMAT_VERSION, TABLES, conform

_NAME = re.compile(r"(.+)-(\d+)-(\d+)\.parquet")
# A merge is done in memory.
_MERGED_BYTES = 16 * 2**20


class Span(NamedTuple):
    #: The run and its writer.
    prefix: str
    first: int
    last: int

    @property
    def name(self) -> str:
        return f"{self.prefix}-{self.first:06}-{self.last:06}.parquet"


def span_of(path: Path) -> Span:
    """A chunk with another kind of name, such as that of cancelled cells, is never merged."""
    match = _NAME.fullmatch(path.name)
    return Span(match[1], int(match[2]), int(match[3])) if match else Span(path.name, 0, 0)


def new_writer_id() -> str:
    """Sorts by time. Two hosts may add to one run of a bucket, and must not pick one name."""
    return f"{time.time_ns() // 1000}{secrets.token_hex(2)}"


def sorted_out(paths: Iterable[Path]) -> tuple[list[Path], list[Path]]:
    """The chunks that count, in order, and those that are left over."""
    chunks, left_over, reached = [], [], dict[str, int]()
    spans = {path: span_of(path) for path in paths}
    for path, span in sorted(spans.items(), key=lambda item: (item[1].prefix, item[1].first, -item[1].last)):
        if span.last <= reached.get(span.prefix, -1):
            left_over.append(path)
        else:
            reached[span.prefix] = span.last
            chunks.append(path)
    return chunks, left_over


def list_chunks(root: Path, table: str) -> tuple[dict[str, list[Path]], list[Path]]:
    """Each run's chunks in order, the waiting ones among them; and those that are left over."""
    paths: dict[str, Path] = {}
    for folder in (root / WAITING / table, root / table):  # The way that they move, so that none is missed.
        with suppress(FileNotFoundError):
            names = (name for name in os.listdir(folder) if name.startswith("run-"))
            paths |= {name: folder / name for name in names if name.endswith(".parquet")}
    by_run, (chunks, left_over) = defaultdict(list), sorted_out(paths.values())
    for path in chunks:
        by_run[run_id_of(path.name)].append(path)
    return dict(by_run), left_over


def chunks_by_run(root: Path, table: str) -> dict[str, list[Path]]:
    return list_chunks(root, table)[0]


def write_chunk(root: Path, path: Path, rows: pa.Table, after: Callable[[], object] | None = None) -> None:
    replace_file(root, path, parquet_bytes(rows, FORMAT_VERSION), file_stem(run_id_of(path.name)), after)


def batches(paths: Iterable[Path]) -> Iterator[list[Path]]:
    """Chunks that follow each other, in the lots that can become one chunk each."""
    batch, size = list[Path](), 0
    for path in paths:
        size += (own := path.stat().st_size)
        if batch and (size > _MERGED_BYTES or span_of(path).prefix != span_of(batch[0]).prefix):
            yield batch
            batch, size = [], own
        batch.append(path)
    if batch:
        yield batch


def merge(
    root: Path,
    table: str,
    batch: Sequence[Path],
    after: Callable[[], object] | None = None,
    read: Callable[[Path], pa.Table] = read_parquet,
) -> None:
    """Leave the rows of the batch in one chunk of the table. `after` is called before that appears."""
    if len(batch) == 1:
        batch[0].replace(root / table / batch[0].name)
        return
    rows = pa.concat_tables(conform(read(path), TABLES[table]) for path in batch)
    span = span_of(batch[0])._replace(last=span_of(batch[-1]).last)
    write_chunk(root, root / table / span.name, rows.combine_chunks(), after)
    for path in batch:
        path.unlink()
