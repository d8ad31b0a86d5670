"""The gateway's side of its connection with one server."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any, Protocol

import anyio
from mcp.shared.message import SessionMessage
from mcp.types import CONNECTION_CLOSED, JSONRPCMessage, JSONRPCRequest, RequestId

from gate.mcp import messages
from gate.mcp.messages import Json, Reply, Unasked

Tell = Callable[[Unasked], Awaitable[None]]
CLOSED = (anyio.ClosedResourceError, anyio.BrokenResourceError)


class Upstream(Protocol):
    """One server, or several that look like one."""

    async def listen(self, tell: Tell) -> None:
        """Passes on what the server sends unasked, until the connection ends."""

    async def ask(self, request: JSONRPCRequest, schema: Json | None = None) -> Reply:
        """Cancelling this cancels the request. `schema` is that of the tool which it calls."""

    async def send(self, message: JSONRPCMessage) -> None:
        """A notification, or the reply to a request of the server's."""


class McpConnection:
    """Over the two streams that each of the SDK's client transports gives."""

    def __init__(self, read: Any, write: Any) -> None:
        self._read, self._write = read, write
        self._waiting: dict[RequestId | None, asyncio.Future[Reply]] = {}
        self._ended = False

    async def listen(self, tell: Tell) -> None:
        try:
            async for item in self._read:
                if isinstance(item, Exception):  # the transport has logged the line
                    continue
                if isinstance(message := self.received(item), Unasked):
                    await tell(message)
                elif (waiter := self._waiting.get(message.id)) and not waiter.done():
                    waiter.set_result(message)
        except CLOSED:
            pass
        finally:
            self._ended = True
            for request_id, waiter in self._waiting.items():
                if not waiter.done():
                    waiter.set_result(_closed(request_id))

    async def ask(self, request: JSONRPCRequest, schema: Json | None = None) -> Reply:
        if self._ended:
            return _closed(request.id)
        waiter = self._waiting[request.id] = asyncio.get_running_loop().create_future()
        try:
            await self.send(request, schema)
            return await waiter
        except asyncio.CancelledError:
            await self.send(messages.notification(messages.CANCELLED, {"requestId": request.id}))
            raise
        finally:
            self._waiting.pop(request.id, None)

    async def send(self, message: JSONRPCMessage, schema: Json | None = None) -> None:
        with suppress(*CLOSED):
            await self._write.send(self.framed(message, schema))

    def framed(self, message: JSONRPCMessage, schema: Mapping[str, Any] | None) -> SessionMessage:
        return SessionMessage(message)

    def received(self, item: SessionMessage) -> JSONRPCMessage:
        return item.message


def _closed(request_id: RequestId | None) -> Reply:
    return messages.error(request_id, CONNECTION_CLOSED, "The MCP server closed its connection.")
