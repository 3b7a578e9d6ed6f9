"""Telling a cell's own processes on a GPU from foreign ones."""

from collections.abc import Collection

import psutil


def describe_process(pid: int) -> str:
    """Its name and number. A command line could hold a secret."""
    try:
        return f"{psutil.Process(pid).name()} (pid {pid})"
    except psutil.Error:
        return f"pid {pid}"


class GpuUsers:
    def __init__(self, parent: int | None, earlier: Collection[int]) -> None:
        """The cell is `parent` and its descendants. `earlier` were on the GPU before the repeat began."""
        self.parent, self.earlier = parent, earlier
        self.verdicts: dict[int, bool | None] = {}
        self.names: dict[int, str] = {}

    def foreign(self, pids: Collection[int]) -> frozenset[str]:
        for pid in pids:
            if pid not in self.verdicts:
                self.verdicts[pid], self.names[pid] = self._is_own(pid), describe_process(pid)
        others = [pid for pid in pids if not self.verdicts[pid]]
        # From inside a container NVML's numbers mean nothing, and a short-lived process may be gone already.
        # If the cell was not recognised, it is taken to be one of those newcomers.
        if len(others) == len(pids):
            newcomers = [pid for pid in others if self.verdicts[pid] is None and pid not in self.earlier]
            if newcomers:
                others.remove(newcomers[0])
        return frozenset(self.names[pid] for pid in others)

    def _is_own(self, pid: int) -> bool | None:
        """None if there is no telling."""
        if self.parent is None:
            return None
        try:
            return pid == self.parent or any(p.pid == self.parent for p in psutil.Process(pid).parents())
        except psutil.Error:
            return None
