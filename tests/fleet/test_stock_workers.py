"""Prefect's own server and workers, started with its own command. They share no folder."""

import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest
from cli_support import alive, stored_count, table, wait_until
from cluster_support import serving
from fleet_support import Fleet, assert_each_cell_once, write_naps

PREFECT = Path(sys.executable).with_name("prefect")


@pytest.mark.slow
def test_a_sweep_finishes_whole_on_two_stock_workers_while_one_is_killed(tmp_path):
    with Fleet(tmp_path) as fleet, ExitStack() as stack:

        def start(name, *arguments):
            (tmp_path / name / "prefect").mkdir(parents=True)
            variables = {
                k: str(v) for k, v in fleet.host(name, SWEEPSTONE_RUNNER="local").items() if v is not None
            }
            return stack.enter_context(serving([PREFECT, *arguments], tmp_path / f"{name}.log", variables))

        def workers():
            with suppress(OSError):
                return fleet.api("/work_pools/lab/workers/filter", {})

        def answers():
            with suppress(OSError):
                return fleet.api("/health")

        start("server", "server", "start", "--host=127.0.0.1", f"--port={fleet.port}", "--no-ui")
        wait_until(answers, 120, (tmp_path / "server.log").read_text)
        own = ("worker", "start", "--pool=lab", "--type=process", "--limit=1", "--install-policy=never")
        first = start("one", *own, "--name=one")
        wait_until(workers, explain=(tmp_path / "one.log").read_text)
        start("two", *own, "--name=two")
        wait_until(lambda: len(workers()) == 2)

        write_naps(tmp_path / "launcher", 30, nap_s=2)
        store, run = tmp_path / "launcher/results", fleet.start("launcher", "run", "sweep.yaml", "--pool=lab")
        wait_until(
            lambda: stored_count(store) and "one" in set(table(store).worker), explain=lambda: run.output
        )
        for process in alive(
            [psutil.Process(first.pid), *psutil.Process(first.pid).children(recursive=True)]
        ):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        run.finish(timeout_s=600)
        assert set(assert_each_cell_once(store, 30).worker) == {"one", "two"}
