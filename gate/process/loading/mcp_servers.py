"""Connects an agent without code to its MCP servers, over HTTP or stdio."""

from __future__ import annotations

import asyncio
import os
import shutil
from contextlib import AsyncExitStack
from tempfile import TemporaryFile
from typing import IO, Any

from langchain_core.tools import BaseTool
from mcp.types.version import HANDSHAKE_PROTOCOL_VERSIONS

from gate.core.values import clip
from gate.errors import LoadError
from gate.langchain.internals import suppress_langchain_beta_warning
from gate.process.loading.mcp_questions import Questions
from gate.process.loading.mcp_results import RefusalWatcher, put_results_in_words
from gate.process.source import ServerSource

CONNECT_SECONDS = 20
START_SECONDS = 30  # `npx` or `uvx` may have to fetch the server first
CALL_SECONDS = 300
MAX_RESULT_BYTES = 64 * 2**20
SHORTEST_SECRET = 8


async def tools_at(
    server: ServerSource, stack: AsyncExitStack, sessions: list[str]
) -> dict[str, BaseTool]:
    """All that a server offers, over a connection that `stack` closes."""
    errors = stack.enter_context(TemporaryFile("a+")) if server.command else None  # noqa: SIM115
    refusals, questions = RefusalWatcher(server), Questions()
    adapter = await asyncio.to_thread(_adapter, server, errors, refusals)
    client = adapter.client
    client.set_elicitation_callback(questions.ask)
    seconds = START_SECONDS if server.command else CONNECT_SECONDS
    try:
        async with AsyncExitStack() as connection, asyncio.timeout(seconds):
            await connection.enter_async_context(adapter)
            tools = await adapter.list_tools(cache_mode="refresh")
            stack.push_async_callback(_close, server, connection.pop_all(), errors)
    except Exception as error:
        cause = refusals.latest or _cause(server, error, errors)
        raise LoadError(f"The MCP server {server.name} failed. {cause}") from None
    put_results_in_words(client.session, refusals)
    if client.protocol_version in HANDSHAKE_PROTOCOL_VERSIONS:
        stack.callback(questions.close)
        for tool in tools:
            tool.coroutine = questions.allowed_in(tool.name, tool.coroutine)
    if server.command or client.transport.get_session_id():
        sessions.append(f"its session with the MCP server {server.name}")
    return {tool.name: tool for tool in tools}


async def _close(server: ServerSource, connection: AsyncExitStack, errors: IO[str] | None) -> None:
    """The client raises here what broke its connection, in words that name no server."""
    try:
        await connection.aclose()
    except Exception as error:
        raise ConnectionError(
            f"The MCP server {server.name} broke off, so a call that shows as failed may have "
            f"taken effect. {_cause(server, error, errors)}"
        ) from None


def _cause(server: ServerSource, error: Exception, errors: IO[str] | None) -> str:
    cause = clip(_without_secrets(server, str(error)), 400) or "It did not answer in time."
    if errors:
        size = os.fstat(errors.fileno()).st_size
        said = os.pread(errors.fileno(), 2**16, max(size - 2**16, 0)).decode(errors="replace")
        cause += "\n" + _without_secrets(server, said).strip()[-1000:]
    return cause.strip()


def _without_secrets(server: ServerSource, text: str) -> str:
    """A server may quote what it was given."""
    if server.command:
        for name, value in server.command.env.items():
            text = text.replace(value, f"${name}") if len(value) >= SHORTEST_SECRET else text
        return text
    for value in server.headers.values():
        text = text.replace(value.removeprefix("Bearer "), f"${server.secret}")
    return text.replace(server.url, server.name)


def _adapter(server: ServerSource, errors: Any, refusals: RefusalWatcher) -> Any:
    try:
        with suppress_langchain_beta_warning():
            from fastmcp import Client
            from fastmcp.client.transports import StdioTransport, StreamableHttpTransport
            from langchain.mcp import MCPAdapter
    except ImportError as error:
        raise LoadError(f"MCP servers need a client. {install_hint('mcp')}") from error
    transport: Any
    if command := server.command:
        if not shutil.which(command.program, path=command.env.get("PATH")):
            raise LoadError(
                f"The MCP server {server.name} needs {command.program}. It is not here."
            )
        transport = StdioTransport(
            command.program,
            list(command.args),
            command.env,
            command.cwd,
            keep_alive=False,
            log_file=errors,
        )
    else:
        transport = StreamableHttpTransport(
            server.url, headers=server.headers, auth=refusals, max_sse_event_size=MAX_RESULT_BYTES
        )
    return MCPAdapter(Client(transport, timeout=CALL_SECONDS))


def install_hint(extra: str) -> str:
    return f'Install it with: pip install "nace-review[{extra}]"'
