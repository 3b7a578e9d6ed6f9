"""Lets other benchmarking tools write their result files: python tests/other_tools.py FOLDER [TOOL ...]

Each tool measures a pause of 2 ms and one of 4 ms and, where it can, a failure and a skip. The files in
tests/analysis/fixtures come from here, with the machine's names and paths replaced.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

PYTEST = """
import time, pytest

@pytest.mark.parametrize("ms", [2, 4])
def test_pause(benchmark, ms):
    benchmark.extra_info["bytes"] = 10 * ms
    benchmark.pedantic(time.sleep, [ms / 1000], rounds=5, iterations=2, warmup_rounds=1)
"""
GOOGLE = """
#include <benchmark/benchmark.h>
#include <unistd.h>
static void Pause(benchmark::State& state) {
  for (auto _ : state) usleep(1000 * state.range(0));
  state.counters["bytes"] = 10 * state.range(0);
}
BENCHMARK(Pause)->ArgName("ms")->Arg(2)->Iterations(3)->Unit(benchmark::kMicrosecond);
BENCHMARK(Pause)->ArgName("ms")->Arg(4)->Iterations(3)->Unit(benchmark::kMillisecond);
static void Threaded(benchmark::State& state) { for (auto _ : state) usleep(2000); }
BENCHMARK(Threaded)->Threads(2)->Iterations(3);
static void Broken(benchmark::State& state) { state.SkipWithError("no input"); for (auto _ : state) {} }
BENCHMARK(Broken);
BENCHMARK_MAIN();
"""
PYPERF = """
import time, pyperf
runner = pyperf.Runner(processes=2, values=2, min_time=0.01)
for ms in (2, 4):
    runner.bench_func(f"pause_{ms}", time.sleep, ms / 1000)
"""
ASV = """
import time

class Pause:
    params, param_names = [[2, 4, 8], ["a"]], ["ms", "kind"]
    number, repeat, rounds, warmup_time = 2, 3, 1, 0

    def setup(self, ms, kind):
        if ms == 8:
            raise NotImplementedError

    def time_pause(self, ms, kind):
        time.sleep(ms / 1000)

def time_broken():
    raise ValueError

def track_size():
    return 42

def peakmem_list():
    [0] * 100_000
"""


def _run(work, *command):
    # pytest-benchmark measures nothing where it takes itself for a worker of xdist.
    variables = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")} | {"HOME": str(work)}
    return subprocess.run([*map(str, command)], cwd=work, env=variables, capture_output=True, text=True)


def _committed(work):
    _run(work, "git", "init", "--quiet", "--initial-branch=main")
    _run(work, "git", "add", ".")
    _run(work, "git", "-c", "user.name=Test", "-c", "user.email=test@example.org", "commit", "-m", "One")
    return _run(work, "git", "rev-parse", "HEAD").stdout.strip()


def pytest_benchmark(work, out, python):
    (work / "test_pauses.py").write_text(PYTEST)
    _committed(work)
    _run(work, python, "-m", "pytest", f"--benchmark-json={out}/pytest.json", "--benchmark-save=saved")
    _run(work, python, "-m", "pytest_benchmark", "compare", f"--csv={out}/pytest.csv")


def google_benchmark(work, out, python):
    (work / "pauses.cc").write_text(GOOGLE)
    _run(work, "g++", "pauses.cc", "-lbenchmark", "-lpthread", "-o", "pauses")
    _run(work, "./pauses", "--benchmark_repetitions=3", f"--benchmark_out={out}/google.json")
    only = ("--benchmark_report_aggregates_only=true", f"--benchmark_out={out}/google-aggregates.json")
    _run(work, "./pauses", "--benchmark_repetitions=3", *only)


def hyperfine(work, out, python):
    name = f"{out}/hyperfine-{_run(work, 'hyperfine', '--version').stdout.split()[1][0]}"
    exports = ("--export-json", f"{name}.json", "--export-csv", f"{name}.csv")
    pauses = ("--parameter-list", "ms", "2,4", "sleep 0.00{ms}")
    _run(work, "hyperfine", "--shell=none", "--runs=5", "--warmup=1", *exports, *pauses)
    failing = ("--ignore-failure", "--export-json", f"{name}-failed.json", "false")
    _run(work, "hyperfine", "--shell=none", "--runs=2", *failing)


def pyperf(work, out, python):
    (work / "pauses.py").write_text(PYPERF)
    _run(work, python, "pauses.py", "--output", out / "pyperf.json.gz")


def asv(work, out, python):
    (work / "benchmarks").mkdir()
    (work / "benchmarks/__init__.py").touch()
    (work / "benchmarks/pauses.py").write_text(ASV)
    configuration = {"version": 1, "project": "pauses", "repo": ".", "branches": ["main"]}
    configuration["environment_type"] = "virtualenv"
    (work / "asv.conf.json").write_text(json.dumps(configuration))
    commit = _committed(work)
    _run(work, python, "-m", "asv", "machine", "--yes")
    options = ("--python=same", "--record-samples", f"--set-commit-hash={commit}")
    _run(work, python, "-m", "asv", "run", *options)
    shutil.copytree(work / "results", out / "asv")


TOOLS = {tool.__name__: tool for tool in (pytest_benchmark, google_benchmark, hyperfine, pyperf, asv)}


def write_results(tool, out, python=sys.executable):
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as work:
        TOOLS[tool](Path(work), out.absolute(), python)


if __name__ == "__main__":
    for name in sys.argv[2:] or TOOLS:
        write_results(name, Path(sys.argv[1]))
