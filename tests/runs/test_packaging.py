"""Installed outside the checkout, where the linked folders must have come along."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from cli_support import table
from uv import find_uv_bin

ROOT = Path(__file__).resolve().parents[2]


def uv(*arguments):
    subprocess.run([find_uv_bin(), *map(str, arguments), "--quiet"], check=True)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    ignored = shutil.ignore_patterns(".*", "results", "build", "*.egg-info", "__pycache__", "tests")
    uv("build", "--out-dir", folder, shutil.copytree(ROOT, folder / "source", symlinks=True, ignore=ignored))
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_the_linked_folders(wheel):
    expected = "flows/fleet/pool.py tasks/cell.py images/torch/Dockerfile configs/smoke.yaml"
    assert {f"sweepstone/{name}" for name in expected.split()} <= set(zipfile.ZipFile(wheel).namelist())


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_a_sweep(tmp_path, wheel, server, source):
    uv("venv", "--python", sys.executable, tmp_path / "env")
    uv("pip", "install", "--python", tmp_path / "env", wheel if source == "wheel" else f"git+{ROOT.as_uri()}")
    options = "--framework torch,jax --problem gemm --batch-size 1,8 --precision fp32,bf16"
    options += " --param n=128 --repeats 1"
    subprocess.run([tmp_path / "env/bin/sweepstone", "run", *options.split()], cwd=tmp_path, check=True)
    assert list(table(tmp_path / "results").check) == ["passed"] * 8
