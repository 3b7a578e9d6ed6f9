"""A control group that takes the GPU from a warm parent, and a user whom the host has no name for."""

import json
import os
import subprocess
import sys

import pytest
from cli_support import table, write
from nvml_support import simulate_gpus
from run_support import measure_sweep

# As the kernel's device controller: a program that began before the reload gets EPERM, and no new one.
CONTROL_GROUP = r"""
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

__attribute__((constructor)) static void begin(void) {
    setenv("BEGUN", access(getenv("RELOADED"), F_OK) ? "before" : getenv("AFTER"), 0);
}

int open64(const char *path, int flags, ...) {
    __builtin_va_list rest;
    __builtin_va_start(rest, flags);
    int mode = __builtin_va_arg(rest, int);
    if (strcmp(path, "/dev/nvidiactl")) return openat(AT_FDCWD, path, flags, mode);
    if (!strcmp(getenv("BEGUN"), "before") && !access(getenv("RELOADED"), F_OK)) return errno = EPERM, -1;
    return openat(AT_FDCWD, "/dev/null", flags);
}
"""
PROBLEM = """
import os
from sweepstone import Problem

def build(cell):
    if cell.batch_size == 2:
        open(os.environ["RELOADED"], "w").close()
    try:
        os.close(os.open("/dev/nvidiactl", os.O_RDWR))
    except OSError:
        raise RuntimeError("No CUDA GPUs are available") from None
    return lambda: 1.0

Problem("p").on("mine", "other")(build)
"""
FRAMEWORKS = """
from sweepstone import Framework

for name in ("mine", "other"):
    Framework(name, package="numpy", requirements=[], devices=["cuda"], wait=id, device_of=lambda _: "cuda")
"""


@pytest.mark.parametrize(
    ("frameworks", "after"),
    [
        (["mine", "other"], "after"),
        pytest.param(["mine"], "after", marks=pytest.mark.slow),
        pytest.param(["mine"], "before", marks=pytest.mark.slow),
    ],
)
@pytest.mark.slow
def test_a_parent_that_lost_its_gpu_is_started_again(tmp_path, frameworks, after):
    gpus = simulate_gpus(tmp_path, faults=["no_counter", "no_power"])
    compiler = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "group.so"]
    subprocess.run(compiler, input=CONTROL_GROUP, text=True, check=True)
    sweep = {
        "matrix": {"framework": frameworks, "problem": "p", "batch_size": [1, 2, 3]},
        "problems": "p.py",
        "device": "cuda",
        "pass_env": ["LD_PRELOAD", "RELOADED", "AFTER"],
    }
    write(tmp_path, p_py=FRAMEWORKS + PROBLEM, sweep_yaml=json.dumps(sweep))
    code = f"""
import os, pathlib, run_support
os.environ.update(LD_PRELOAD="{tmp_path}/group.so", RELOADED="{tmp_path}/reloaded", AFTER="{after}")
run_support.measure_sweep(pathlib.Path("sweep.yaml"), pathlib.Path("results"), runner="local")
"""
    variables = {name: value for name, value in os.environ.items() if not name.startswith("CUDA_")}
    variables |= gpus.variables | {"PYTHONPATH": os.path.dirname(sys.modules["run_support"].__file__)}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=variables, check=True)
    cells = table(tmp_path / "results").sort_values("batch_size")
    if after == "after":
        assert list(cells.status) == ["ok"] * 3 * len(frameworks), list(cells.reason)
    else:
        assert cells.status.iloc[0] == "ok" and "has no access to the GPU" in cells.reason.iloc[1]


def test_a_cell_has_a_name_and_a_home_where_its_uid_has_none(tmp_path, monkeypatch):
    def nameless():
        raise KeyError("getpwuid(): uid not found: 1000660000")

    monkeypatch.setattr("getpass.getuser", nameless)
    for name in ("USER", "LOGNAME", "HOME"):
        monkeypatch.delenv(name, raising=False)
    problem = """
        import getpass, os, pwd
        from sweepstone import Problem

        def look(cell, result):
            pwd.getpwuid = {}.__getitem__
            return {"user": getpass.getuser(), "home": os.access(os.environ["HOME"], os.W_OK)}

        Problem("p", metrics=look).on("numpy")(lambda cell: lambda: 1.0)
    """
    write(tmp_path, p_py=problem, sweep_yaml="matrix: {framework: numpy, problem: p}\nproblems: p.py")
    (cell,) = measure_sweep(tmp_path / "sweep.yaml", tmp_path / "results", runner="local").itertuples()
    assert json.loads(cell.metrics) == {"user": "sweepstone", "home": True}, cell.reason
