"""A Prefect client for loops that ride out an outage themselves."""

from collections.abc import Iterator
from contextlib import contextmanager

import httpx
from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.exceptions import PrefectException
from prefect.settings import PREFECT_CLIENT_MAX_RETRIES, temporary_settings

#: What a call raises while the server is away, restarting or overloaded.
UNREACHABLE = (httpx.HTTPError, PrefectException)

# The most objects that the server returns for one query.
PAGE = 200


@contextmanager
def impatient_client() -> Iterator[SyncPrefectClient]:
    """Prefect's own retries block for a minute, during which nothing could be cancelled."""
    with temporary_settings({PREFECT_CLIENT_MAX_RETRIES: 0}), get_client(sync_client=True) as client:
        yield client
