"""What this host can measure, what it cannot, and the fix for each."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from sweepstone.doctor import hardware, server, software, storage
from sweepstone.doctor.finding import Finding


def examine(store: Path) -> list[Finding]:
    """It installs nothing and starts no container or server."""
    processor = hardware.processor()  # First, since the other checks would count as load.
    with ThreadPoolExecutor(4) as pool:
        python, devices, docker, prefect = map(
            pool.submit, (software.interpreters, hardware.gpus, software.docker_engine, server.prefect_server)
        )
        return [
            *python.result(),
            *processor,
            *devices.result(),
            *docker.result(),
            *software.environments(),
            *storage.folders(store),
            *prefect.result(),
        ]
