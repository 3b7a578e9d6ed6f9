"""Cells that do nothing, in Sweepstone and in other orchestrators: python benchmarks/orchestrators.py

Each side runs `true` once per cell, one cell at a time, and is timed as a whole command. The peers are
installed on first use, into Sweepstone's cache. `prefect-lean` has all the settings of Sweepstone's server.
`control` is Sweepstone again, and shows how far two equal sides differ.
"""

import argparse
import subprocess
import sys
from functools import partial
from statistics import median

from whole_commands import SWEEPSTONE, Workspace, interleaved, peer, write_noop_sweep

from sweepstone.flows.server.process import TEMPORARY

PLAIN_PREFECT = """
import subprocess, sys, time
from prefect import flow, get_client, task
from prefect.cache_policies import NO_CACHE
from prefect.runtime import flow_run

@task(cache_policy=NO_CACHE)
def cell(index):
    subprocess.run(["true"], check=True)

@flow
def sweep(cells):
    for index in range(cells):
        cell(index)
    return flow_run.id

cells = int(sys.argv[1])
finished = {
    "flow_runs": {"id": {"any_": [sweep(cells)]}},
    "task_runs": {"state": {"type": {"any_": ["COMPLETED"]}}},
}
with get_client(sync_client=True) as client:
    while client.request("POST", "/task_runs/count", json=finished).json() < cells:
        time.sleep(0.1)
"""

# The same batching that `sweepstone up` gives its server, and no log line per task.
PLAIN_PREFECT_SETTINGS = {
    "PREFECT_SERVER_EPHEMERAL_ENABLED": "true",
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "300",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "100",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_BATCH_SIZE": "300",
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_FLUSH_INTERVAL": "1",
    "PREFECT_LOGGING_LEVEL": "WARNING",
}

SNAKEFILE = """
rule all:
    input: expand("out/{index}", index=range(config["cells"]))

rule cell:
    output: touch("out/{index}")
    shell: "true"
"""

HYDRA_APP = """
import subprocess, hydra

@hydra.main(version_base=None)
def main(config):
    subprocess.run(["true"], check=True)

main()
"""

REFRAME_TEST = """
import os
import reframe

@reframe.simple_test
class Cell(reframe.RunOnlyRegressionTest):
    index = parameter(range(int(os.environ["CELLS"])))
    valid_systems = valid_prog_environs = ["*"]
    executable = "true"

    @sanity_function
    def ran(self):
        return True
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--peers", default="control,shell,prefect,prefect-lean,snakemake", help="also: hydra, reframe"
    )
    parser.add_argument("--other", help="the `sweepstone` program of another version, as one more peer")
    arguments = parser.parse_args()

    with Workspace() as space:
        files = {
            "flow.py": PLAIN_PREFECT,
            "Snakefile": SNAKEFILE,
            "app.py": HYDRA_APP,
            "cells.py": REFRAME_TEST,
        }
        for name, text in files.items():
            (space.folder / name).write_text(text)

        def sweepstone(cells: int, program: object = SWEEPSTONE, store: str = "results") -> float:
            return space.time_s(program, "run", write_noop_sweep(space.folder, cells), "--store", store)

        def snakemake(cells: int) -> float:
            subprocess.run(["rm", "-rf", "out", ".snakemake"], cwd=space.folder, check=True)
            return space.time_s(
                peer("snakemake", "snakemake"), "--cores=1", "--quiet=all", "--config", f"cells={cells}"
            )

        sides = {
            "sweepstone": sweepstone,
            "control": partial(sweepstone, store="control"),
            "shell": lambda cells: space.time_s("sh", "-c", f"for i in $(seq {cells}); do /bin/true; done"),
            "prefect": lambda cells: space.time_s(sys.executable, "flow.py", cells, **PLAIN_PREFECT_SETTINGS),
            "prefect-lean": lambda cells: space.time_s(
                sys.executable, "flow.py", cells, **PLAIN_PREFECT_SETTINGS | TEMPORARY
            ),
            "snakemake": snakemake,
            "hydra": lambda cells: space.time_s(
                peer("hydra-core", "python"), "app.py", "-m", f"+index=range({cells})"
            ),
            "reframe": lambda cells: space.time_s(
                peer("reframe-hpc", "reframe"),
                "-c",
                "cells.py",
                "-r",
                CELLS=str(cells),
                HOME=str(space.folder),
            ),
        }
        chosen = {name: sides[name] for name in ("sweepstone", *arguments.peers.split(","))}
        if arguments.other:
            chosen["other"] = partial(sweepstone, program=arguments.other, store="other")
        for side in chosen.values():
            side(1)  # Installs the peer, and creates each Prefect database.
        times = interleaved(
            {name: partial(side, arguments.cells) for name, side in chosen.items()}, arguments.rounds
        )

    print(f"| {arguments.cells:,} cells | median | range | Sweepstone over it |\n|---|--:|--:|--:|")
    for name, seconds in times.items():
        ratio = median(times["sweepstone"]) / median(seconds)
        print(f"| {name} | {median(seconds):.1f} s | {min(seconds):.1f}–{max(seconds):.1f} s | {ratio:.2f} |")


if __name__ == "__main__":
    main()
