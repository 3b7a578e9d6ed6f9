"""Keeping other sites' pages away from the server. Whoever reaches it can run code on the workers."""

import ipaddress
from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any
from urllib.parse import urlsplit

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class SameOriginOnly:
    """CORS headers only hide the answer, and do not cover websockets. This refuses the request itself."""

    def __init__(self, app: Callable[[Message, Receive, Send], Awaitable[None]], loopback_only: bool) -> None:
        self.app, self.loopback_only = app, loopback_only

    def _allowed(self, scope: Message) -> bool:
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        host = headers.get("host", "")
        try:
            # Without a password, a foreign name that resolves to this machine would pass as the same origin.
            if self.loopback_only and not is_loopback(urlsplit(f"//{host}").hostname or ""):
                return False
            return "origin" not in headers or urlsplit(headers["origin"]).netloc == host
        except ValueError:
            return False

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or self._allowed(scope):
            await self.app(scope, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": 1008})
        else:
            await send({"type": "http.response.start", "status": 403, "headers": []})
            await send({"type": "http.response.body", "body": b"Requests from other sites are refused.\n"})
