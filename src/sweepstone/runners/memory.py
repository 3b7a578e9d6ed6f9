"""How much more host memory the repeats of a group may take."""

from contextlib import suppress
from pathlib import Path

import psutil


def available_bytes(root: Path = Path("/")) -> int:
    """The host's free memory, or what a control group leaves of its limit, as in a container."""
    rooms = [int(psutil.virtual_memory().available)]
    with suppress(OSError):
        group = Path((root / "proc/self/cgroup").read_text().rpartition("::/")[2].strip())
        for level in (group, *group.parents):
            folder = root / "sys/fs/cgroup" / level
            with suppress(OSError, ValueError, KeyError):  # `max` is no limit.
                limit = int((folder / "memory.max").read_text())
                used = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
                rooms.append(limit - int(used["anon"]) - int(used["shmem"]))
    return min(rooms)
