"""Rewrite the locks in images/ from their requirements: python scripts/lock.py [FRAMEWORK ...]

`requirements.in` gives `requirements.lock`, and `requirements-cuda.in` the flavour for GPU hosts.
A line `# without: NAME ...` in the input keeps those packages out of the lock.
"""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

from uv import find_uv_bin

IMAGES = Path(__file__).resolve().parent.parent / "images"


def resolve(source: Path, *options: str) -> str:
    without = " ".join(re.findall(r"^# without: (.*)$", source.read_text(), re.MULTILINE)).split()
    command = [find_uv_bin(), "pip", "compile", "--quiet", "--python-version=3.13", source.name, *options]
    command += [f"--no-emit-package={name}" for name in without]
    return subprocess.run(command, cwd=source.parent, check=True, stdout=subprocess.PIPE, text=True).stdout


def download_bytes(source: Path, lock: Path) -> int:
    """The size of the wheels that Linux on x86-64 needs."""
    options = ("--python-platform=x86_64-manylinux_2_36", "--format=pylock.toml", f"--constraint={lock.name}")
    packages = tomllib.loads(resolve(source, *options))["packages"]
    return sum((package.get("wheels") or [package["sdist"]])[0].get("size", 0) for package in packages)


def write_lock(source: Path) -> None:
    lock = source.with_suffix(".lock")
    pins = resolve(source, "--universal", "--generate-hashes", "--no-header", "--no-annotate")
    lock.write_text(pins)
    size = download_bytes(source, lock)
    lock.write_text(f"# Written by scripts/lock.py from {source.name}.\n# download_bytes: {size}\n{pins}")
    print(f"{lock.relative_to(IMAGES.parent)}: {size / 1e6:,.0f} MB")


def main() -> None:
    names = sys.argv[1:] or [folder.name for folder in IMAGES.iterdir()]
    # Other locks take their pins from these three.
    for name in sorted(names, key=lambda name: (name != "numpy", name not in ("torch", "jax"), name)):
        for source in sorted((IMAGES / name).glob("requirements*.in"), reverse=True):
            write_lock(source)


if __name__ == "__main__":
    main()
