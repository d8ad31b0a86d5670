"""Puts into words what LangChain's MCP adapter can't convert, or would leave unexplained."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

import httpx2
from mcp import MCPError
from mcp.types import AudioContent, CallToolResult, ResourceLink, TextContent

from gate.mcp.http import refusal_of
from gate.process.source import ServerSource


class RefusalWatcher(httpx2.Auth):
    """It only watches: the SDK's error for a 401 leaves the status out."""

    def __init__(self, server: ServerSource) -> None:
        self._server, self.latest = server, ""

    def auth_flow(self, request: httpx2.Request) -> Generator[httpx2.Request, Any, None]:
        status = (yield request).status_code
        if request.method == "POST":
            self.latest = refusal_of(self._server, status) if status in (401, 403) else ""


def put_results_in_words(session: Any, refusals: RefusalWatcher) -> None:
    """On the session, which the adapter calls on either protocol."""
    call = session.call_tool

    async def call_tool(*args: Any, **named: Any) -> Any:
        try:
            result = await call(*args, **named)
        except MCPError:
            if not refusals.latest:
                raise
            text = f"The MCP server refused this call. {refusals.latest}"
            return CallToolResult(content=[TextContent(text=text)], is_error=True)
        if isinstance(result, CallToolResult):
            result.content = [_in_words(block) for block in result.content]
        return result

    session.call_tool = call_tool


def _in_words(block: Any) -> Any:
    if isinstance(block, AudioContent):
        return TextContent(text=f"[Audio of type {block.mime_type} was left out.]")
    if isinstance(block, ResourceLink):  # a provider would try to fetch it
        facts = filter(None, (block.name, block.mime_type, block.description))
        return TextContent(text=f"[A link to {block.uri}: {', '.join(facts)}]")
    return block
