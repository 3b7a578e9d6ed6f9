"""`sweepstone.run` and `sweepstone.load`, for scripts and notebooks."""

import os
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from sweepstone.errors import InputError, unknown_name
from sweepstone.flows.driver import drive
from sweepstone.runners.launch import Listener, open_launch
from sweepstone.store import Store
from sweepstone.store.schema import TABLES

if TYPE_CHECKING:
    import pandas as pd


class _Notices(Listener):
    def notice(self, message: str) -> None:
        print(message, file=sys.stderr)


def run(
    sweep: str | os.PathLike[str] | Mapping[str, Any] | None = None,
    *,
    store: str | os.PathLike[str] | None = None,
    resume: str | None = None,
    pool: str | None = None,
    **options: Any,
) -> "pd.DataFrame":
    """Run a sweep and return its cells. `options` are those of `sweepstone run`, as in `batch_size=[1, 8]`.

    A failed cell is a row with its `status` and `reason`, not an exception.
    """
    with open_launch(sweep, options, store, resume, pool) as launch:
        launch.listener = _Notices()
        drive(launch)
    if launch.stop.is_set():
        raise KeyboardInterrupt
    return Store(launch.store).frame("cells", [launch.run.run_id])


def load(
    store: str | os.PathLike[str] | None = None, run: str | None = None, table: str = "cells"
) -> "pd.DataFrame":
    """The cells of every run in a store, or of one. `table` may also be `phases` or `samples`."""
    opened = Store(store)
    if not opened.exists:
        raise InputError(f"there is no store at {opened.path}.")
    if table not in TABLES:
        raise InputError(unknown_name("table", table, TABLES))
    runs = [opened.resolve(run)] if run else opened.runs()
    return opened.frame(table, [stored.run_id for stored in runs])
