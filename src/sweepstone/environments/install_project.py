"""Build a project, and install it beside the environment of the running interpreter.

It runs in that environment, so it needs the standard library alone.
"""

import json
import re
import subprocess
import sys
from pathlib import Path


def main(uv: str, source: str, wheels: str, site: str) -> None:
    def run(*words: str | Path) -> str:
        command = [uv, *words, f"--python={sys.executable}", "--color=never"]
        done = subprocess.run(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace", cwd=wheels
        )
        print(done.stdout, flush=True)
        if done.returncode:
            sys.exit(done.returncode)
        return done.stdout

    run("build", "--wheel", "--no-sources", f"--out-dir={wheels}", source)
    (wheel,) = Path(wheels).glob("*.whl")
    # Only what the environment lacks is installed, so that a revision costs no copy of torch.
    planned = run("pip", "install", "--dry-run", "--break-system-packages", wheel)
    lacking = [
        re.sub(r"==\S+ \(from (.*)\)$", r" @ \1", line)
        for line in re.findall(r"(?m)^ \+ (.+)$", planned)
        if wheel.name not in line.replace("%2B", "+")
    ]
    run("pip", "install", "--no-deps", "--compile-bytecode", f"--target={site}", wheel, *lacking)
    (Path(site) / "sweepstone-wheel.json").write_text(json.dumps({"name": wheel.name.partition("-")[0]}))


if __name__ == "__main__":
    main(*sys.argv[1:])
