"""What this web process keeps for each MCP client: its run, and its sessions with the servers."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncIterator, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

import httpx2
from mcp.server.streamable_http import StreamableHTTPServerTransport
from mcp.shared.message import SessionMessage
from mcp.types import JSONRPCRequest

from gate.mcp import http
from gate.mcp.calls import RETURN_SECONDS, Calls, Departure
from gate.mcp.proxy import Proxy
from gate.mcp.servers import Servers
from gate.process.source import ServerSource
from nace_review.api.mcp.ledger import ClientLedger
from nace_review.server.handlers import Receive, Scope, Send

logger = logging.getLogger(__name__)

IDLE_SECONDS = 2 * RETURN_SECONDS
LAST_REPLIES_SECONDS = 1
_running: set[asyncio.Task[None]] = set()


def in_background(work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
    _running.add(task := asyncio.create_task(work))
    task.add_done_callback(_running.discard)
    return task


class Client:
    """It ends when it has had no request open for a while. `setup` names its agent's servers."""

    def __init__(
        self,
        ledger: ClientLedger,
        servers: list[tuple[ServerSource, httpx2.AsyncClient]],
        setup: str,
    ) -> None:
        self.ledger, self.calls, self.setup = ledger, Calls(ledger), setup
        self._servers = servers
        self.ending = asyncio.Event()
        self._requests = 0
        self._idle: asyncio.TimerHandle | None = None
        self.task = in_background(self._live())

    async def _live(self) -> None:
        try:
            await self._serve()
        except Exception:
            logger.exception("The session of an MCP client failed")
        finally:
            self.ending.set()
            await self.calls.close()
            await self.ledger.close()
            for _, client in self._servers:
                await client.aclose()

    async def _serve(self) -> None:
        await self.ending.wait()

    @asynccontextmanager
    async def busy(self) -> AsyncIterator[None]:
        self._requests += 1
        if self._idle:
            self._idle.cancel()
        try:
            yield
        finally:
            self._requests -= 1
            if not (self._requests or self.ending.is_set()):
                self._idle = asyncio.get_running_loop().call_later(IDLE_SECONDS, self.ending.set)

    @property
    def idle(self) -> bool:
        return not self._requests

    @asynccontextmanager
    async def _connected(self, write: Any) -> AsyncIterator[tuple[Proxy, asyncio.Task[None]]]:
        """A proxy on new connections, and the task that ends when one of them does."""
        async with AsyncExitStack() as stack:
            connections = [
                (await stack.enter_async_context(http.connect(server, client)), server.tools)
                for server, client in self._servers
            ]
            proxy = Proxy(self.calls, upstream := Servers(connections), write)
            listening = asyncio.create_task(proxy.listen_to_server())
            try:
                yield proxy, listening
                await self.calls.settled(upstream)
            finally:
                listening.cancel()


class SessionlessClient(Client):
    """From 2026 on, each request stands alone, and hanging up is the only way to cancel it."""

    async def exchange(self, request: JSONRPCRequest, write: Any, over: asyncio.Event) -> None:
        async with self._connected(write) as (proxy, _):
            await proxy.take(SessionMessage(request))
            await _first(over, self.ending)
            await proxy.drain(0 if over.is_set() else LAST_REPLIES_SECONDS)
            write.close()


class SessionClient(Client):
    """Before 2026, a client has a session, and it gets one with each server."""

    def __init__(self, session_id: str, *args: Any) -> None:
        self._transport = StreamableHTTPServerTransport(session_id)
        self._ready = asyncio.Event()
        self._proxy: Proxy | None = None
        super().__init__(*args)

    async def _serve(self) -> None:
        async with self._transport.connect() as (read, write), self._connected(write) as parts:
            self._proxy, to_server = parts
            to_client = asyncio.create_task(self._proxy.listen_to_client(read))
            for task in (to_server, to_client):
                task.add_done_callback(lambda _: self.ending.set())
            self._ready.set()
            await self.ending.wait()
            to_client.cancel()
            await asyncio.gather(self.calls.close(), self._proxy.drain(LAST_REPLIES_SECONDS))
            await asyncio.sleep(0.05)  # for those replies to leave, since this closes their streams
            await self._transport.terminate()

    async def handle(self, scope: Scope, receive: Receive, send: Send, request_id: object) -> None:
        if not self._ready.is_set():
            await _first(self._ready, self.ending)
        try:
            await self._transport.handle_request(scope, receive, send)
        finally:
            if self._proxy:  # a reply can no longer reach it, since we keep none to resume from
                self._proxy.leave(request_id, Departure.DISCONNECTED)


async def _first(*events: asyncio.Event) -> None:
    waiting = [asyncio.create_task(event.wait()) for event in events]
    try:
        await asyncio.wait(waiting, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in waiting:
            task.cancel()
