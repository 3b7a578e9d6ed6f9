"""Timing whole commands side by side, away from the user's server and store."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from time import monotonic
from typing import Self, TypeVar

from uv import find_uv_bin

from sweepstone.environments.index import index_variables
from sweepstone.environments.python import require_python
from sweepstone.environments.tools import run_tool
from sweepstone.flows.server.address import TELEMETRY_OFF
from sweepstone.system.hashes import short_hash
from sweepstone.system.paths import cache_dir

T = TypeVar("T")

SWEEPSTONE = Path(sys.executable).with_name("sweepstone")


class Workspace:
    def __enter__(self) -> Self:
        self._temporary = tempfile.TemporaryDirectory(prefix="sweepstone-benchmark-")
        self.folder = Path(self._temporary.name)
        dropped = ("PREFECT_", "SWEEPSTONE_STORE", "PYTHONDONTWRITEBYTECODE")
        self.variables = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
        self.variables |= TELEMETRY_OFF
        self.variables |= {name: str(self.folder / name) for name in ("SWEEPSTONE_HOME", "PREFECT_HOME")}
        return self

    def __exit__(self, *exception: object) -> None:
        self._temporary.cleanup()

    def start(self, *command: object, **variables: str) -> subprocess.Popen[bytes]:
        with (self.folder / "printed.log").open("ab") as output:
            words, environment = list(map(str, command)), self.variables | variables
            return subprocess.Popen(words, cwd=self.folder, env=environment, stdout=output, stderr=output)

    def finish(self, process: subprocess.Popen[bytes]) -> None:
        if process.wait():
            sys.exit(f"{process.args!r} failed:\n{(self.folder / 'printed.log').read_text()[-3000:]}")

    def time_s(self, *command: object, **variables: str) -> float:
        start_s = monotonic()
        self.finish(self.start(*command, **variables))
        return monotonic() - start_s

    def create_database(self, program: Path) -> None:
        """Prefect does that in a home's first run."""
        self.time_s(
            program,
            "run",
            "--framework=numpy",
            "--problem=gemm",
            "--param=n=8",
            "--repeats=1",
            "--samples=1",
            "--warmup=0",
        )


@contextmanager
def busy_core(is_wanted: bool) -> Iterator[None]:
    if not is_wanted:
        yield
        return
    with subprocess.Popen([sys.executable, "-c", "while True: pass"], start_new_session=True) as other:
        try:
            yield
        finally:
            other.kill()


def peer(package: str, program: str, *others: str) -> Path:
    """A program of a package that is installed into Sweepstone's cache on first use, with the `others`."""
    folder = cache_dir() / "peers" / f"{package}-{short_hash(*others)}"
    if not (folder / "installed").exists():
        uv = find_uv_bin()
        run_tool(package, [uv, "venv", "--clear", "--python", require_python(), folder])
        run_tool(
            package,
            [uv, "pip", "install", "--compile-bytecode", "-p", folder, package, *others],
            index_variables(),
        )
        (folder / "installed").touch()
    return folder / "bin" / program


def write_noop_sweep(folder: Path, cells: int) -> Path:
    path = folder / f"noop-{cells}.yaml"
    path.write_text(
        f"matrix: {{framework: command, problem: noop, batch_size: {list(range(1, cells + 1))}}}\n"
        'commands: {noop: ["true"]}\n'
        "measure: {repeats: 1, warmup: 0, samples: 1}\n"
    )
    return path


def interleaved(sides: Mapping[str, Callable[[], T]], rounds: int) -> dict[str, list[T]]:
    """Each side once per round, in an order that turns, so that a slow minute is shared."""
    names = list(sides)
    results: dict[str, list[T]] = {name: [] for name in names}
    for number in range(rounds):
        turn = number % len(names)
        for name in names[turn:] + names[:turn]:
            results[name].append(sides[name]())
            print(f"round {number + 1}: {name} {results[name][-1]:.4g}", file=sys.stderr)
    return results
