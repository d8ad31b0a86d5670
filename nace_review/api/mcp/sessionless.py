"""One request of the 2026 protocol over HTTP. The SDK serves these only for a server of its own."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from typing import Any

import anyio
from mcp.shared import inbound
from mcp.shared.message import SessionMessage
from mcp.types import (
    HEADER_MISMATCH,
    INVALID_PARAMS,
    INVALID_REQUEST,
    ErrorData,
    JSONRPCError,
    JSONRPCMessage,
    JSONRPCRequest,
)
from sse_starlette import EventSourceResponse
from starlette.requests import Request
from starlette.responses import Response

from gate.mcp import messages
from gate.mcp.messages import Reply
from nace_review.api.mcp.clients import SessionlessClient, in_background
from nace_review.server.handlers import Send

QUIET_SECONDS = (
    10  # after which the reply becomes a stream, whose pings keep proxies from closing it
)


def as_response(message: JSONRPCMessage, status: int = 200) -> Response:
    return Response(_json(message), status, media_type="application/json")


def rejection(request: Request, message: JSONRPCRequest) -> Response | None:
    if twice := inbound.find_duplicated_routing_header(request.headers.items()):
        text = f"The header {twice} appears more than once."
        return as_response(messages.error(message.id, HEADER_MISMATCH, text), 400)
    body = {"method": message.method, "params": message.params}
    found = inbound.classify_inbound_request(body, headers=request.headers)
    if not isinstance(found, inbound.InboundLadderRejection):
        return None
    error = ErrorData(code=found.code, message=found.message, data=found.data)
    return as_response(JSONRPCError(jsonrpc="2.0", id=message.id, error=error), 400)


async def serve(
    client: SessionlessClient, request: Request, message: JSONRPCRequest, send: Send
) -> None:
    write, read = anyio.create_memory_object_stream[SessionMessage](16)
    over = asyncio.Event()
    in_background(client.exchange(message, write, over)).add_done_callback(lambda _: write.close())
    first = asyncio.ensure_future(anext(read, None))
    try:
        await (await _response(request, first, read))(request.scope, request.receive, send)
    finally:
        first.cancel()
        read.close()
        over.set()


async def _response(request: Request, first: asyncio.Future[Any], read: Any) -> Response:
    """JSON if the reply comes first and soon, since the status of an error then says which."""
    hung_up = asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait(
            [first, hung_up], timeout=QUIET_SECONDS, return_when=asyncio.FIRST_COMPLETED
        )
        if hung_up.done():
            return Response(status_code=400)  # which nobody gets
    finally:
        hung_up.cancel()
    if first.done() and (item := first.result()) and isinstance(item.message, Reply):
        return as_response(item.message, _status(item.message))
    return EventSourceResponse(_events(first, read))


async def _events(first: asyncio.Future[Any], read: Any) -> AsyncIterator[dict[str, str]]:
    item = await first
    while item:
        yield {"event": "message", "data": _json(item.message)}
        item = None if isinstance(item.message, Reply) else await anext(read, None)


def _status(reply: Reply) -> int:
    """The request was well formed, so a fault in its parameters is the handler's own answer."""
    if not isinstance(reply, JSONRPCError) or reply.error.code in (INVALID_PARAMS, INVALID_REQUEST):
        return 200
    return inbound.ERROR_CODE_HTTP_STATUS.get(reply.error.code, 200)


def _json(message: JSONRPCMessage) -> str:
    return message.model_dump_json(by_alias=True, exclude_unset=True)
