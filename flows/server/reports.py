"""Serving the report of each run in the store of `sweepstone up`, at /report/RUN.

A launcher asks /api/report/RUN whether its run is in that store.
"""

import asyncio
import os
import re
import secrets
from base64 import b64encode
from collections.abc import Awaitable, Callable

from starlette.responses import HTMLResponse, PlainTextResponse, Response

from sweepstone.errors import SweepstoneError
from sweepstone.flows.server.same_origin import Message, Receive, Send


class WithReports:
    def __init__(self, app: Callable[[Message, Receive, Send], Awaitable[None]]) -> None:
        self.app = app

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if asked := scope["type"] == "http" and re.fullmatch(r"(/api)?/report/(.*)", scope["path"]):
            given = dict(scope["headers"]).get(b"authorization", b"")
            await (await asyncio.to_thread(_report, asked[2], given, not asked[1]))(scope, receive, send)
        else:
            await self.app(scope, receive, send)


def _report(run: str, authorization: bytes, with_page: bool) -> Response:
    from sweepstone.report.html.page import render
    from sweepstone.store import Store

    password = os.environ.get("PREFECT_SERVER_API_AUTH_STRING")
    if password and not secrets.compare_digest(authorization, b"Basic " + b64encode(password.encode())):
        return Response(status_code=401, headers={"WWW-Authenticate": 'Basic realm="Sweepstone"'})
    try:
        found = (store := Store()).resolve(run or "latest")
        page = render(store, found).encode(errors="replace") if with_page else b""
    except SweepstoneError as error:
        return PlainTextResponse(str(error), 404)
    # The page holds users' text. With an origin of its own it cannot reach the API.
    return HTMLResponse(page, headers={"Content-Security-Policy": "sandbox allow-scripts allow-downloads"})
