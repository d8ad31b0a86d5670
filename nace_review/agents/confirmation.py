"""An MCP server writes its tools' descriptions, and may change them. So its word is not trusted."""

from __future__ import annotations

import sys
from typing import Any

from langchain_core.tools import BaseTool

from gate.binding import schema_of
from gate.gate import UNCONFIRMED
from nace_review.agents.contents import every_tool
from nace_review.agents.models import Agent, fingerprint

_CLIENTS = ("langchain.mcp", "langchain_mcp_adapters")
_SUGGESTED = "nace_suggests_read_only"


def is_from_server(tool: BaseTool) -> bool:
    body = getattr(tool, "coroutine", None) or getattr(tool, "func", None)
    module = str(getattr(body, "__module__", ""))
    return module.startswith(_CLIENTS) or isinstance((tool.metadata or {}).get("mcp"), dict)


def suggests_read_only(tool: BaseTool) -> bool:
    return (tool.metadata or {}).get(_SUGGESTED) is True


def server_tools(graph: Any) -> list[tuple[BaseTool, str]]:
    """Its MCP tools with their fingerprints. Their read-only hints become mere suggestions."""
    if not any(client in sys.modules for client in _CLIENTS):
        return []
    tools = list(filter(is_from_server, every_tool(graph)))
    for tool in tools:
        metadata = dict(tool.metadata or {})
        said = metadata.get("mcp", {}).get("tool", {}).get("annotations", {})
        if metadata.pop("readOnlyHint", None) or said.get("read_only_hint"):
            metadata[_SUGGESTED] = True
        tool.metadata = metadata
    return [(tool, fingerprint(tool.description, schema_of(tool))) for tool in tools]


def mark_unconfirmed(agent: Agent, tools: list[tuple[BaseTool, str]]) -> None:
    """Agents may share a tool object, so the mark lists each that has not confirmed it."""
    for tool, now in tools:
        metadata: Any = tool.metadata
        others = [slug for slug in metadata.get(UNCONFIRMED, ()) if slug != agent.slug]
        confirmed = agent.confirmed.get(tool.name) == now
        metadata[UNCONFIRMED] = others if confirmed else [*others, agent.slug]
