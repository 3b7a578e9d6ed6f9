"""Trying a request again when SQLite was busy. Prefect's Python client does that, but not its UI."""

import asyncio
import random
from collections.abc import Awaitable, Callable

from sweepstone.flows.server.same_origin import Message, Receive, Send

TRIES = 8
_BUSY = 503


class RetryWhenBusy:
    def __init__(self, app: Callable[[Message, Receive, Send], Awaitable[None]]) -> None:
        self.app = app

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        received: list[Message] = []
        for tried in range(1, TRIES + 1):
            if await self._answered(dict(scope), received, receive, send, last=tried == TRIES):
                return
            await asyncio.sleep(random.uniform(0, 0.1 * tried))

    async def _answered(
        self, scope: Message, received: list[Message], receive: Receive, send: Send, last: bool
    ) -> bool:
        """A busy answer is held back. Its transaction was rolled back, so the request can be replayed."""
        replay, busy = iter(received[:]), False

        async def receive_again() -> Message:
            if (message := next(replay, None)) is None:
                received.append(message := await receive())
            return message

        async def send_unless_busy(message: Message) -> None:
            nonlocal busy
            busy = busy or (message.get("status") == _BUSY and not last)
            if not busy:
                await send(message)

        try:
            await self.app(scope, receive_again, send_unless_busy)
        except Exception:
            if not busy:  # The server raises the error again after it has answered.
                raise
        return not busy
