import os
from functools import cache

import pytest
from harness_support import has_gpu

# Before anything imports Prefect.
os.environ.update(
    DO_NOT_TRACK="1",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY="false",
)

try:
    import hypothesis
except ImportError:  # A GPU host with the harness alone.
    pass
else:
    hypothesis.settings.register_profile(
        "seeded", derandomize=True, deadline=None, max_examples=60, database=None
    )
    hypothesis.settings.load_profile("seeded")


@cache
def docker_problem():
    try:
        import docker

        docker.from_env(timeout=10).ping()
    except Exception as error:
        return f"no Docker engine answers: {error}"
    return None


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("no NVIDIA GPU")
    if item.get_closest_marker("docker") and docker_problem():
        pytest.skip(docker_problem())
