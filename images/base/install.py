"""Install a lock, and any further requirements, into the environment of the running interpreter.

Virtual environments and images are both built by this file, so it needs the standard library alone.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import sysconfig
import tempfile
import urllib.request
from contextlib import suppress
from pathlib import Path

SITE = Path(sysconfig.get_path("purelib"))


def uv(arguments: argparse.Namespace, *words: str) -> None:
    if code := subprocess.run(
        [arguments.uv, "pip", *words, "--quiet", f"--python={sys.executable}"]
    ).returncode:
        sys.exit(code)


def name_of(requirement: str) -> str:
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement.strip())[0]).lower()


def resolve(arguments: argparse.Namespace, scratch: Path) -> Path:
    """Pin the lock's top-level packages and the further requirements, keeping pins where they fit."""
    lock: Path = arguments.lock
    flavours = {lock.with_suffix(".in"), lock.with_name("requirements.in")}
    sources = "\n".join(path.read_text() for path in flavours)
    without = " ".join(re.findall(r"(?m)^# without: (.*)$", sources)).split()
    replaced = {name_of(requirement) for requirement in arguments.requirements}
    pins = {name_of(line): line.rstrip(" \\") for line in lock.read_text().splitlines() if line[:1].isalnum()}
    wanted = list(arguments.requirements)
    for line in sources.splitlines():
        if line[:1].isalnum():
            # Keep its extras and markers. Its version is the lock's, unless the user names another.
            loose = re.sub(r"^([^;=]+)==[^\s;]+", r"\1", line)
            wanted += [loose] if name_of(line) in replaced else [loose, pins.get(name_of(line), "")]
    (scratch / "wanted.in").write_text("\n".join(wanted))
    resolved = scratch / "resolved.txt"
    resolved.write_text("\n".join(pins.values()))  # uv prefers the versions already in its output file.
    options = [f"--no-emit-package={name}" for name in without if name not in replaced]
    uv(arguments, "compile", str(scratch / "wanted.in"), f"--output-file={resolved}", *options)
    return resolved


def fetch_settings(address: str, scratch: Path) -> None:
    """Take the host's index and certificates from its build, so that neither stays in the image."""
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address) as answer:
        settings = json.load(answer)
    os.environ.update(settings["variables"])
    if settings["certificates"]:
        (scratch / "certificates.pem").write_text(settings["certificates"])
        os.environ["SSL_CERT_FILE"] = os.environ["PIP_CERT"] = str(scratch / "certificates.pem")


def link_bytecode(venvs: Path) -> None:
    """Share the bytecode of packages that uv linked into other environments too. torch's is slow to make."""
    others = [marker.parent / SITE.relative_to(sys.prefix) for marker in venvs.glob("*/sweepstone-ready")]
    for package in (entry for entry in SITE.iterdir() if (entry / "__init__.py").exists()):
        for other in others:
            with suppress(OSError):
                if (package / "__init__.py").samefile(other / package.name / "__init__.py"):
                    for compiled in (other / package.name).rglob("*.pyc"):
                        target = SITE / compiled.relative_to(other)
                        target.parent.mkdir(exist_ok=True)
                        target.hardlink_to(compiled)
                    break


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lock", type=Path, required=True)
    parser.add_argument("--uv", default="/opt/uv/bin/uv")
    parser.add_argument("--get-uv", action="store_true", help="install the lock with pip, into /opt/uv")
    parser.add_argument("--settings", default="", help="where the host serves its index settings")
    parser.add_argument("--bytecode-from", type=Path, help="a folder of other environments")
    parser.add_argument("--requirements-file", type=Path)
    parser.add_argument("--exact", action="store_true", help="the requirements name every package")
    parser.add_argument("requirements", nargs="*")
    arguments = parser.parse_args()
    if arguments.requirements_file:
        arguments.requirements += arguments.requirements_file.read_text().splitlines()

    with tempfile.TemporaryDirectory() as folder:
        if arguments.settings:
            fetch_settings(arguments.settings, Path(folder))
        if arguments.get_uv:
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-cache-dir", "--require-hashes"]
            sys.exit(subprocess.run([*pip, "-r", arguments.lock]).returncode)
        if arguments.exact:
            uv(arguments, "install", "--no-deps", *arguments.requirements)
        elif arguments.requirements:
            uv(arguments, "install", "--no-deps", "-r", str(resolve(arguments, Path(folder))))
        else:
            uv(arguments, "install", "--no-deps", "--require-hashes", "-r", str(arguments.lock))
    if arguments.bytecode_from:
        link_bytecode(arguments.bytecode_from)
    # Importing torch takes twice as long without bytecode. Some packages ship files that do not compile.
    compile_all = [sys.executable, "-m", "compileall", "-qq", "-j0", "-x", r"/(tests|benchmarks)/", str(SITE)]
    subprocess.run(compile_all, stderr=subprocess.DEVNULL)


if __name__ == "__main__":
    main()
