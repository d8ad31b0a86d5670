"""Tools that the gate can't check, where that shows before a run."""

from __future__ import annotations

import re
from typing import Any

from gate.process.loading.contents import parts_of

_PROVIDERS_OWN = re.compile(
    r"(web_search|web_fetch|file_search|code_interpreter|code_execution|image_generation"
    r"|google_search|url_context|x_search|mcp|mcp_toolset)(_preview|_retrieval)?[_\d]*"
)


def bypasses_in(graph: Any) -> list[str]:
    names = (_provider_tool(part) for part in parts_of(graph) if type(part) is dict)
    return [
        f"{name} is not gated: the model's provider runs it."
        for name in dict.fromkeys(names)
        if name
    ]


def _provider_tool(spec: dict[Any, Any]) -> str:
    """OpenAI and Anthropic name one by its `type`, and Google by its only key."""
    name = spec.get("type")
    # A tool from an MCP server has {"mcp": ...} as its metadata.
    if len(spec) == 1 and "mcp" not in spec and isinstance(next(iter(spec.values())), dict):
        (name,) = spec
    return name if isinstance(name, str) and _PROVIDERS_OWN.fullmatch(name) else ""
