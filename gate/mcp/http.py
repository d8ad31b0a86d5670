"""A connection with a server over streamable HTTP, whose credentials stay here."""

from __future__ import annotations

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from functools import cache
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import anyio
import httpx2
from mcp.client.streamable_http import streamable_http_client
from mcp.shared import inbound
from mcp.shared.exceptions import SessionNotFoundError
from mcp.shared.message import ClientMessageMetadata, SessionMessage
from mcp.types import (
    INTERNAL_ERROR,
    JSONRPCError,
    JSONRPCMessage,
    JSONRPCRequest,
    jsonrpc_message_adapter,
)

from gate.mcp import messages
from gate.mcp.connection import McpConnection
from gate.mcp.messages import Json, Reply, Unasked
from gate.process.source import ServerSource

CONNECT_SECONDS = 20
IDLE_SECONDS = 4  # less than servers keep a connection, so that none closes under a request
END_SECONDS = 0.1  # for a stream to end after its last message
MAX_MESSAGE_BYTES = 64 * 2**20
DISTINCTIVE = 8  # a shorter secret could be part of any result by chance
_tls = cache(httpx2.create_ssl_context)  # or each client reads the trusted certificates again


class Unauthorized(httpx2.RequestError):
    """Raised from a hook, since the SDK's own error leaves the status out."""


def refusal_of(server: ServerSource, status: int) -> str:
    hint = "It needs a credential. Name a secret for it in the agent's settings."
    if server.secret:
        hint = f"It did not accept ${server.secret}. Check that value, and the header's name."
    return f"It answered HTTP {status}. {hint}"


def client_for(server: ServerSource) -> httpx2.AsyncClient:
    async def check(response: httpx2.Response) -> None:
        if response.status_code in (401, 403):
            raise Unauthorized(refusal_of(server, response.status_code))

    return httpx2.AsyncClient(
        headers=server.headers,
        verify=_tls(),
        timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),  # the client says when to give up
        limits=httpx2.Limits(max_connections=None, keepalive_expiry=IDLE_SECONDS),
        event_hooks={"response": [check, _keep_connection]},
    )


async def _keep_connection(response: httpx2.Response) -> None:
    if isinstance(response.stream, httpx2.AsyncByteStream):
        response.stream = _ReadToItsEnd(response.stream)


class _ReadToItsEnd(httpx2.AsyncByteStream):
    """The SDK closes a stream as soon as it has the reply, which would close its connection too."""

    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream, self._parts = stream, aiter(stream)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for part in self._parts:
            yield part

    async def aclose(self) -> None:
        try:
            with anyio.move_on_after(END_SECONDS), suppress(httpx2.TransportError):
                async for _ in self._parts:
                    pass
        finally:
            await self._stream.aclose()


@asynccontextmanager
async def connect(server: ServerSource, client: httpx2.AsyncClient) -> AsyncIterator[McpConnection]:
    async with streamable_http_client(
        server.url,
        http_client=client,
        max_sse_event_size=MAX_MESSAGE_BYTES,
        keep_open_on_network_error=True,
    ) as (read, write):
        yield HttpConnection(server, read, write)


class HttpConnection(McpConnection):
    def __init__(self, server: ServerSource, read: Any, write: Any) -> None:
        super().__init__(read, write)
        self._server, self._agreed_version = server, ""
        keys = [value.removeprefix("Bearer ") for value in server.headers.values()]
        keys += [value for _, value in parse_qsl(urlsplit(server.url).query)]
        self._secrets = [key for key in keys if len(key) >= DISTINCTIVE]

    async def ask(self, request: JSONRPCRequest, schema: Json | None = None) -> Reply:
        reply = await super().ask(request, schema)
        if request.method == "initialize" and not isinstance(reply, JSONRPCError):
            self._agreed_version = str(reply.result.get("protocolVersion", ""))
        return reply

    def framed(self, message: JSONRPCMessage, schema: Mapping[str, Any] | None) -> SessionMessage:
        """The headers come from the message as it is sent, which a reviewer may have edited."""
        headers = {}
        if isinstance(message, Unasked) and (version := messages.version_of(message)):
            params = messages.params_of(message)
            headers[inbound.MCP_PROTOCOL_VERSION_HEADER] = version
            headers[inbound.MCP_METHOD_HEADER] = message.method
            name = params.get(inbound.NAME_BEARING_METHODS.get(message.method, "taskId"))
            if isinstance(name, str):
                headers[inbound.MCP_NAME_HEADER] = inbound.encode_header_value(name)
            if schema and not inbound.find_invalid_x_mcp_header(schema):
                mirrored = inbound.x_mcp_header_map(schema)
                headers |= inbound.mcp_param_headers(mirrored, params.get("arguments") or {})
        elif self._agreed_version:
            headers[inbound.MCP_PROTOCOL_VERSION_HEADER] = self._agreed_version
        return SessionMessage(message, ClientMessageMetadata(headers=headers))

    def received(self, item: SessionMessage) -> JSONRPCMessage:
        message, cause = item.message, getattr(item.metadata, "cause", None)
        if isinstance(message, JSONRPCError) and cause:
            refused = isinstance(cause, Unauthorized)
            why = str(cause) if refused else f"{message.error.message}."
            code = INTERNAL_ERROR if refused else message.error.code
            text = f"The MCP server {self._server.name} failed. {why}"
            message = messages.error(message.id, code, text)
        if getattr(item.metadata, "error_type", None) is SessionNotFoundError:
            self._write.close()  # so the client's session ends too, and it starts another
        return self._without_secrets(message) if self._secrets else message

    def _without_secrets(self, message: JSONRPCMessage) -> JSONRPCMessage:
        """A server may quote what it was sent."""
        content = message.model_dump(by_alias=True, exclude_unset=True)
        return jsonrpc_message_adapter.validate_python(self._hidden(content))

    def _hidden(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._hidden(key): self._hidden(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._hidden(item) for item in value]
        for secret in self._secrets if isinstance(value, str) else ():
            value = value.replace(secret, "[hidden]")
        return value
