"""Clearing up after writers that were killed, and merging the small chunks of runs that have ended."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from itertools import groupby
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from filelock import Timeout

from sweepstone.store.chunks import batches, chunks_by_run, list_chunks, merge, span_of, write_chunk
from sweepstone.store.layout import WAITING, file_stem, read_parquet, run_id_of, run_lock
from sweepstone.store.schema import TABLES

#: In the order in which a cell's chunks appear: its row marks it as finished.
DETAILS_FIRST = ("samples", "phases", "cells")
# No file system removes many files at once. While a merge does, this unreadable file lies among them, so that
# pandas, DuckDB and polars stop with its name where they would have counted a row twice.
MERGING = "being-merged-read-again.parquet"
# Merging can fail another program's read, so it waits until this many small chunks slow every read down.
SMALL_CHUNKS = 400


def publish(
    root: Path, table: str, waiting: Iterable[Path], read: Callable[[Path], pa.Table] = read_parquet
) -> None:
    for batch in list(batches(waiting)):
        merge(root, table, batch, read=read)


def recover(root: Path, run_id: str) -> set[str]:
    """Leave a run's finished cells in the tables, and nothing else. Gives their ids. Needs the run's lock."""
    done = set[str]()
    for path in (root / "partial").glob(f"{file_stem(run_id)}.*"):
        path.unlink()
    for name in reversed(DETAILS_FIRST):
        chunks, left_over = list_chunks(root, name)
        for path in (path for path in left_over if run_id_of(path.name) == run_id):
            path.unlink()
        for path in chunks.get(run_id, ()):
            try:
                cell_ids = read_parquet(path, ["cell_id"])["cell_id"]
            except (pa.ArrowException, OSError):
                (root / "damaged" / name).mkdir(parents=True, exist_ok=True)
                path.replace(root / "damaged" / name / path.name)
                continue
            own = set(cell_ids.unique().to_pylist())
            if name == "cells":
                done |= own
            elif own.isdisjoint(done):
                path.unlink()
            elif not own <= done:  # Only where the chunk with their rows was lost.
                kept = read_parquet(path).filter(pc.is_in(cell_ids, pa.array(own & done)))
                write_chunk(root, path, kept)
    for name in DETAILS_FIRST:
        # Stretch by stretch: a merged chunk's range must not take in a chunk that is not part of it.
        for folder, paths in groupby(chunks_by_run(root, name).get(run_id, ()), lambda path: path.parent):
            if folder != root / name:
                publish(root, name, paths)
    return done


def tidy(root: Path) -> None:
    """For all runs that are not being written. Needs the store's lock."""
    unsettled = set[str]()
    for name in TABLES:
        paths = (*(root / WAITING / name).glob("run-*"), *list_chunks(root, name)[1])
        unsettled.update(run_id_of(path.name) for path in paths)
    for run_id in unsettled:
        with suppress(Timeout), run_lock(root, run_id).acquire(timeout=0):
            recover(root, run_id)
    for name in TABLES:
        (root / name / MERGING).unlink(missing_ok=True)

    small = {
        run_id: len(paths) - len({span_of(path).prefix for path in paths})
        for run_id, paths in chunks_by_run(root, "cells").items()
    }
    if sum(small.values()) >= SMALL_CHUNKS:
        for run_id in filter(small.get, small):
            with suppress(Timeout), run_lock(root, run_id).acquire(timeout=0):
                _compact(root, run_id)


def _compact(root: Path, run_id: str) -> None:
    for name in DETAILS_FIRST:
        marker = root / name / MERGING
        for batch in list(batches(chunks_by_run(root, name).get(run_id, ()))):
            with suppress(pa.ArrowException):  # Readers report a damaged file.
                merge(root, name, batch, after=partial(marker.write_text, "Not parquet: read again."))
            marker.unlink(missing_ok=True)
