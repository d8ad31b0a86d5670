"""What an inspection of an agent showed."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

# Stands in an input schema for a conversation, which LangChain takes in many spellings.
MESSAGES = {"title": "Messages", "type": "array", "format": "messages"}


@dataclass(frozen=True)
class Report:
    """Plain JSON throughout. `nace_review.agents.reports` checks what a process sends as one."""

    error: str = ""
    version: str = ""
    tools: list[dict[str, Any]] = field(default_factory=list)  # fields of models.Tool
    input_schema: dict[str, Any] | None = None
    context_schema: dict[str, Any] | None = None
    needs_context: bool = False
    outline: dict[str, Any] | None = None  # {"nodes": [name], "edges": [[from, to, conditional]]}
    warnings: list[str] = field(default_factory=list)
    checks: list[tuple[bool, str]] = field(default_factory=list)  # of its connections, if asked
    offered: dict[str, list[str]] = field(default_factory=dict)  # all of each MCP server's tools
