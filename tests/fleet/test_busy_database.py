import asyncio

import httpx
import pytest

from sweepstone.flows.server import busy_database


@pytest.mark.parametrize(("refusals", "status"), [(2, 200), (busy_database.TRIES, 503)])
def test_a_refused_request_is_replayed_whole(refusals, status):
    bodies = []

    async def app(scope, receive, send):
        bodies.append((await receive())["body"])
        await send({"type": "http.response.start", "status": 503 if len(bodies) <= refusals else 200})
        await send({"type": "http.response.body", "body": b""})

    async def ask():
        transport = httpx.ASGITransport(busy_database.RetryWhenBusy(app))
        async with httpx.AsyncClient(transport=transport) as client:
            return await client.post("http://localhost/api", content=b"body")

    assert asyncio.run(ask()).status_code == status
    assert bodies == [b"body"] * min(refusals + 1, busy_database.TRIES)
