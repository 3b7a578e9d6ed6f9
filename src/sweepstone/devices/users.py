"""Telling a cell's own processes on a GPU from foreign ones."""

from collections.abc import Collection, Sequence

import psutil


def describe_process(pid: int) -> str:
    """Its name and number. A command line could hold a secret."""
    try:
        return f"{psutil.Process(pid).name()} (pid {pid})"
    except psutil.Error:
        return f"pid {pid}"


class GpuUsers:
    def __init__(self, parents: Sequence[int], earlier: Collection[int]) -> None:
        """`parents` has an entry for each repeat. `earlier` were on the GPU before the repeats began."""
        self.parents, self.earlier = parents, earlier
        self.verdicts: dict[int, bool | None] = {}
        self.names: dict[int, str] = {}

    def foreign(self, pids: Collection[int]) -> frozenset[str]:
        for pid in pids:
            if pid not in self.verdicts:
                self.verdicts[pid], self.names[pid] = self._is_own(pid), describe_process(pid)
        others = [pid for pid in pids if not self.verdicts[pid]]
        # From inside a container NVML's numbers mean nothing, and a short-lived process may be gone already.
        # If the repeats were not recognised, they are taken to be among those newcomers.
        if len(others) == len(pids):
            newcomers = [pid for pid in others if self.verdicts[pid] is None and pid not in self.earlier]
            others = [pid for pid in others if pid not in newcomers[: max(1, len(self.parents))]]
        return frozenset(self.names[pid] for pid in others)

    def _is_own(self, pid: int) -> bool | None:
        """None if there is no telling."""
        if not self.parents:
            return None
        try:
            return pid in self.parents or any(p.pid in self.parents for p in psutil.Process(pid).parents())
        except psutil.Error:
            return None
