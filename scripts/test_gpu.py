"""Run the GPU tests and a short sweep, and write one file for a bug report: make test-gpu

It needs no Docker and, once the frameworks are installed, no network. With only pytest, NumPy and a framework
it runs the tests for that framework and leaves out the sweep.
"""

import argparse
import os
import platform
import shlex
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from time import monotonic

ROOT = Path(__file__).resolve().parent.parent
SWEEPSTONE = Path(sys.executable).with_name("sweepstone")
QUERY = "--query-gpu=name,driver_version,compute_cap,memory.total,power.limit,mig.mode.current"
GRACE_S = 15


def run(command: list[str], limit_s: float) -> tuple[int | None, str]:
    """The exit status, or None if time ran out, and what it printed. An interrupted pytest still reports."""
    variables = os.environ | {"PYTHONPATH": str(ROOT / "src"), "DO_NOT_TRACK": "1"}
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        try:
            process = subprocess.Popen(command, cwd=ROOT, env=variables, stdout=output, stderr=output)
        except OSError as error:
            return 127, str(error)
        status = None
        with suppress(subprocess.TimeoutExpired):
            status = process.wait(limit_s)
        if status is None:
            process.send_signal(signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                process.wait(GRACE_S)
            process.kill()
        output.seek(0)
        return status, output.read()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("gpu-report.txt"))
    parser.add_argument("--minutes", type=float, default=9.5, help="What has not run by then is named.")
    options = parser.parse_args()
    end_s = monotonic() + 60 * options.minutes - GRACE_S
    pytest = [
        sys.executable,
        "-m",
        "pytest",
        "tests/gpu",
        "-v",
        "-ra",
        "--tb=short",
        "-p",
        "no:cacheprovider",
    ]
    with tempfile.TemporaryDirectory() as store, options.output.open("w") as report:
        # Each may use this share of the time that is left.
        steps = [
            ("GPUs", ["nvidia-smi", QUERY, "--format=csv"], 1.0),
            ("Tests", [*pytest, "-m", "not slow"], 0.7),
        ]
        if SWEEPSTONE.exists():
            steps.insert(1, ("Doctor", [str(SWEEPSTONE), "doctor", "--store", store], 1.0))
            steps.append(("Sweep", [str(SWEEPSTONE), "run", "smoke", "--device=cuda", "--store", store], 1.0))
        steps.append(("Slow tests", [*pytest, "-m", "slow"], 1.0))
        commit = run(["git", "describe", "--always", "--dirty"], 10)[1].strip()
        print(f"Sweepstone {commit}, Python {platform.python_version()}, {platform.platform()}", file=report)
        statuses: dict[str, int | None] = {}
        for title, command, share in steps:
            start_s = monotonic()
            no_gpu = statuses.get("GPUs", 0) != 0 and title in ("Sweep", "Slow tests")
            if no_gpu or start_s >= end_s:
                statuses[title], printed = None, ""
                outcome = "not run: there is no GPU" if no_gpu else "not run: time ran out"
            else:
                statuses[title], printed = run(command, share * (end_s - start_s))
                ending = {None: "stopped: time ran out", 0: "ended well"}.get(statuses[title], "failed")
                outcome = f"{ending}, after {monotonic() - start_s:.0f} s"
            print(f"{title}: {outcome}", flush=True)
            text = f"\n## {title}: {outcome}\n$ {shlex.join(command)}\n{printed}"
            print(text.replace(str(Path.home()), "~"), file=report, flush=True)
    print(f"Wrote {options.output}")
    sys.exit(any(status != 0 for status in statuses.values()))


if __name__ == "__main__":
    main()
