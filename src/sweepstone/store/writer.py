"""Writing a run. Each cell is on disk when `add` returns."""

import threading
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

import pyarrow as pa
from filelock import Timeout

from sweepstone.errors import InputError
from sweepstone.records.result import CellResult
from sweepstone.records.row import Row, Samples
from sweepstone.records.run import Run
from sweepstone.store.chunks import Span, new_writer_id, write_chunk
from sweepstone.store.claims import Claim
from sweepstone.store.format import prepare
from sweepstone.store.layout import (
    WAITING,
    StoreError,
    file_stem,
    manifest_path,
    read_parquet,
    run_id_of,
    run_lock,
    store_lock,
    writing,
)
from sweepstone.store.layout import is_being_written as is_being_written
from sweepstone.store.manifests import write_manifest
from sweepstone.store.mirror import BucketError, Mirror, mirror_of
from sweepstone.store.schema import CELLS, PHASES, TABLES, samples_table, table_of
from sweepstone.store.sending import Sender
from sweepstone.store.upkeep import DETAILS_FIRST, publish, recover, tidy

# Cells wait until they are this share of those before them, so that 10,000 make about 230 chunks.
_WAITING_SHARE = 1 / 32
_MOST_WAITING = 256


def _cancel_path(root: Path, run_id: str) -> Path:
    return root / "partial" / f"{file_stem(run_id)}.cancel"


def ask_to_cancel(root: Path, run_id: str) -> bool:
    """False if no process on this host is writing the run."""
    if is_going_on := is_being_written(root, run_id):
        with writing(root):
            _cancel_path(root, run_id).touch()
    return is_going_on


class RunWriter:
    """Starts a run, or takes up an unfinished one. Only one writer can hold a run."""

    def __init__(self, root: Path, run: Run) -> None:
        self.root, self.run = root, replace(run, finished_at=None)
        self._stem, self._id, self._mirror = file_stem(run.run_id), new_writer_id(), mirror_of(root)
        self._is_resumed = manifest_path(root, run.run_id).exists()
        self._mutex, self._helper = threading.Lock(), ThreadPoolExecutor(1)
        self._count, self._waiting = 0, {name: list[Path]() for name in TABLES}
        # The waiting chunks of `cells/`, which are small, and too wide to be read back quickly.
        self._kept: dict[Path, pa.Table] = {}
        #: The cells that have their row.
        self.done: set[str] = set()
        prepare(root)
        self._lock = run_lock(root, run.run_id)
        with writing(root):
            try:
                with store_lock(root):
                    self._lock.acquire(timeout=1)  # Asking whether it is held takes it for a moment.
            except Timeout:
                raise InputError(f"the run {run.run_id} is still going on in another process.") from None
            try:
                self._sender = self._begin()
            except BaseException:
                self._lock.release()
                raise

    def _begin(self) -> Sender | None:
        root, mirror, is_import = self.root, self._mirror, self.run.kind == "import"
        claim = Claim(mirror, self.run.run_id) if mirror and not is_import else None
        if mirror and claim and self._is_resumed:
            self._take_over(mirror, claim)
        with store_lock(root):
            for path in (root / "cells").glob(f"{self._stem}.*cancelled.parquet"):
                path.unlink()
            self.done = recover(root, self.run.run_id)
            if not (mirror or is_import):
                tidy(root)
        write_manifest(root, self.run)
        return Sender(mirror, self._stem, claim) if mirror else None

    def _take_over(self, mirror: Mirror, claim: Claim) -> None:
        try:
            claim.take()
            folders = [*(f"{WAITING}/{name}" for name in TABLES), "cells", "phases"]
            mirror.fetch(folders, lambda name: run_id_of(name) == self.run.run_id)
        except BucketError as error:
            mirror.warn(error)

    @property
    def is_cancelled(self) -> bool:
        return _cancel_path(self.root, self.run.run_id).exists()

    def add(self, result: CellResult) -> Row | None:
        """Store a cell, and give its row as it was stored. None if the run has that cell already."""
        with self._mutex:
            if result.row.cell_id in self.done:
                return None
            # Two hosts that cannot reach each other may both measure a cell, and each keeps its own log.
            own = f".{self._id}" if self._mirror and self._is_resumed else ""
            stem = f"logs/{self._stem.removeprefix('run-')}/{result.row.cell_id}{own}"
            row = replace(
                self._in_run(result.row),
                log=f"{stem}.log" if result.log else result.row.log,
                trace=f"{stem}.trace.json.gz" if result.trace else result.row.trace,
                profile=f"{stem}.profile.json.gz" if result.profile else result.row.profile,
            )
            self._count += 1
            # Most of a write is spent outside Python or waiting for the disk, so the tables go side by side.
            details = self._helper.submit(self._add_details, row, result)
            try:
                self._write("cells", table_of([row], CELLS), after=details.result)
            except BaseException:
                wait([details])
                self._drop_unfinished()
                raise
            self.done.add(row.cell_id)
            # Chunks in a bucket are never merged, so they have to be large from the start.
            due = _MOST_WAITING if self._mirror else min(int(self._count * _WAITING_SHARE), _MOST_WAITING)
            if len(self._waiting["cells"]) >= due:
                self._publish()
            self._written()
            return row

    def _add_details(self, row: Row, result: CellResult) -> None:
        log = result.log.encode(errors="replace")
        for name, data in ((row.log, log), (row.trace, result.trace), (row.profile, result.profile)):
            if name and data:
                with writing(self.root):
                    (self.root / name).parent.mkdir(exist_ok=True)
                    (self.root / name).write_bytes(data)
        if result.samples:
            self._write("samples", samples_table(row.run_id, row.cell_id, result.samples))
        if result.phases:
            phases = (replace(phase, run_id=row.run_id, cell_id=row.cell_id) for phase in result.phases)
            self._write("phases", table_of(phases, PHASES))

    def add_rows(self, rows: Iterable[Row], samples: Mapping[str, Samples] | None = None) -> None:
        """Store many rows of `cells/` at once, such as imported ones, with any samples by cell."""
        with self._mutex:
            if not (fresh := self._fresh(rows)):
                return
            self._count += 1
            own = [(cell_id, each) for cell_id, each in (samples or {}).items() if cell_id in fresh and each]
            try:
                if own:
                    self._write("samples", pa.concat_tables(samples_table(self.run.run_id, *o) for o in own))
                self._write("cells", table_of(fresh.values(), CELLS))
            except BaseException:
                self._drop_unfinished()
                raise
            self.done.update(fresh)
            self._publish()
            self._written()

    def cancel(self, rows: Iterable[Row]) -> None:
        """Store the `cancelled` rows of an interrupted run, which resuming removes. Nothing can follow."""
        with self._mutex:
            if fresh := self._fresh(rows):
                self.done.update(fresh)
                path = self.root / "cells" / f"{self._stem}.{self._id}.cancelled.parquet"
                write_chunk(self.root, path, table_of(fresh.values(), CELLS))
            self._publish()

    def finish(self, at: datetime | None = None) -> None:
        with self._mutex:
            self._publish()
        self.run = replace(self.run, finished_at=at or datetime.now(UTC))
        write_manifest(self.root, self.run)

    def discard(self) -> None:
        """Remove a run that has no rows."""
        assert not self.done
        manifest_path(self.root, self.run.run_id).unlink()
        if self._mirror:
            with suppress(BucketError):
                self._mirror.withdraw(f"runs/{self._stem}.json")

    def close(self) -> None:
        self._helper.shutdown()
        try:
            with self._mutex, suppress(StoreError, OSError):  # On a full disk they wait for the next writer.
                self._publish()
                if any((self.root / WAITING).glob(f"*/{self._stem}.*")):
                    recover(self.root, self.run.run_id)
            if self._sender:
                self._sender.close(patient=bool(self.run.finished_at) and self.run.kind != "import")
        finally:
            _cancel_path(self.root, self.run.run_id).unlink(missing_ok=True)
            self._lock.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _in_run(self, row: Row) -> Row:
        return replace(row, run_id=self.run.run_id, sweep=self.run.sweep)

    def _fresh(self, rows: Iterable[Row]) -> dict[str, Row]:
        return {row.cell_id: self._in_run(row) for row in rows if row.cell_id not in self.done}

    def _newest(self, table: str) -> Path:
        return self.root / WAITING / table / Span(f"{self._stem}.{self._id}", self._count, self._count).name

    def _write(self, table: str, rows: pa.Table, after: Callable[[], object] | None = None) -> None:
        write_chunk(self.root, self._newest(table), rows, after)
        self._waiting[table].append(self._newest(table))
        if table == "cells":
            self._kept[self._newest(table)] = rows

    def _read_back(self, path: Path) -> pa.Table:
        return self._kept[path] if path in self._kept else read_parquet(path)

    def _drop_unfinished(self) -> None:
        for table in reversed(DETAILS_FIRST):
            self._newest(table).unlink(missing_ok=True)

    def _publish(self) -> None:
        with writing(self.root):
            for table in DETAILS_FIRST:
                # What an interrupted attempt leaves is for `recover`, which can tell what was merged.
                waiting, self._waiting[table] = self._waiting[table], []
                publish(self.root, table, filter(Path.exists, waiting), self._read_back)
        self._kept.clear()

    def _written(self) -> None:
        if self._sender:
            self._sender.is_due.set()
