"""Relays messages between a client and its server. Only `tools/call` stops at the gate."""

from __future__ import annotations

import asyncio
import logging
import re
from contextlib import suppress
from functools import partial
from typing import Any

from mcp.shared.message import ServerMessageMetadata, SessionMessage
from mcp.types import (
    INTERNAL_ERROR,
    INVALID_REQUEST,
    JSONRPCMessage,
    JSONRPCNotification,
    JSONRPCRequest,
    JSONRPCResponse,
    RequestId,
)

from gate.mcp import messages
from gate.mcp.calls import Calls, Departure, Waiter
from gate.mcp.connection import CLOSED, Upstream
from gate.mcp.messages import Reply, Unasked, params_of
from gate.mcp.results import output_of

logger = logging.getLogger(__name__)

# The SDKs cancel a request when it times out, and only their reason tells that from a user's stop.
_TIMED_OUT = re.compile(r"timed?[ -]?out|deadline", re.IGNORECASE)
_NEWS = ("/list_changed", "/resources/updated")  # which belong to no request
_EVIDENCE = ("resources/read", "tasks/result")


class Proxy:
    """`write` is the stream to the client, as each of the SDK's server transports gives it."""

    def __init__(self, calls: Calls, upstream: Upstream, write: Any) -> None:
        self._calls, self._upstream, self._write = calls, upstream, write
        self._open: dict[RequestId, tuple[asyncio.Task[None], Waiter]] = {}

    async def listen_to_server(self) -> None:
        await self._upstream.listen(self._from_server)

    async def listen_to_client(self, read: Any) -> None:
        with suppress(*CLOSED):
            async for item in read:
                if not isinstance(item, Exception):  # the transport has answered it
                    await self.take(item)

    async def take(self, item: SessionMessage) -> None:
        message = item.message
        if isinstance(message, JSONRPCRequest):
            if message.id in self._open:
                await self._tell(messages.error(message.id, INVALID_REQUEST, "This id is in use."))
                return
            waiter = Waiter(message, self._upstream, partial(self._tell, about=message.id))
            task = asyncio.create_task(self._serve(waiter, item.metadata))
            self._open[message.id] = task, waiter
            await asyncio.sleep(0)  # so that it is on its way before the client's next message
        elif not isinstance(message, JSONRPCNotification):
            await self._upstream.send(message)
        elif message.method == messages.CANCELLED:
            timed_out = _TIMED_OUT.search(str(params_of(message).get("reason")))
            how = Departure.TIMED_OUT if timed_out else Departure.CANCELLED
            self.leave(params_of(message).get("requestId"), how)
        elif message.method != messages.CALL:  # a lax server might run a call that has no id
            await self._upstream.send(message)

    def leave(self, request_id: object, how: Departure) -> None:
        """The client no longer waits for this request."""
        if isinstance(request_id, int | str) and request_id in self._open:
            task, waiter = self._open[request_id]
            if not task.cancelling():
                waiter.departure = how
                task.cancel()

    async def drain(self, seconds: float) -> None:
        """Waits for the open requests to be answered, and gives up those that are not."""
        if tasks := [task for task, _ in self._open.values()]:
            await asyncio.wait(tasks, timeout=seconds)
            for request_id in list(self._open):
                self.leave(request_id, Departure.DISCONNECTED)
            await asyncio.wait(tasks, timeout=1)

    async def _serve(self, waiter: Waiter, metadata: object) -> None:
        request = waiter.request
        try:
            gated = request.method == messages.CALL
            reply = await (self._calls.make(waiter) if gated else self._pass_on(request))
        except asyncio.CancelledError:
            if end_stream := getattr(metadata, "on_request_unanswered", None):
                with suppress(*CLOSED):
                    await end_stream()
            return
        except Exception:
            logger.exception("A request of an MCP client failed in the gateway")
            reply = messages.error(request.id, INTERNAL_ERROR, "The gateway failed.")
        finally:
            del self._open[request.id]
        await self._tell(reply)

    async def _pass_on(self, request: JSONRPCRequest) -> Reply:
        reply = await self._upstream.ask(request)
        if isinstance(reply, JSONRPCResponse) and request.method == messages.LIST:
            self._calls.tools.note(reply.result)
        if isinstance(reply, JSONRPCResponse) and request.method in _EVIDENCE:
            self._calls.results.add(output_of(reply.result, request.method))
        return reply

    async def _from_server(self, message: Unasked) -> None:
        if message.method == "notifications/tools/list_changed":
            self._calls.tools.forget()
        if message.method == messages.PROGRESS and await self._calls.take_progress(
            params_of(message)
        ):
            return
        # The SDK does not say which request's stream carried it. Any open one reaches the client.
        newest = None if message.method.endswith(_NEWS) else next(reversed(self._open), None)
        await self._tell(message, newest)

    async def _tell(self, message: JSONRPCMessage, about: RequestId | None = None) -> None:
        with suppress(*CLOSED):
            metadata = ServerMessageMetadata(related_request_id=about)
            await self._write.send(SessionMessage(message, metadata))
