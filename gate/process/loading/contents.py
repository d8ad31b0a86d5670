"""The tools that can be found in a graph without running it."""

from __future__ import annotations

from typing import Any

from langchain_core.tools import BaseTool

from gate.langchain.parts import parts_of

__all__ = ["every_tool", "parts_of", "tools_of"]


def tools_of(graph: Any) -> dict[str, BaseTool]:
    """Its tools, with those of its subgraphs and subagents. The outermost of a name wins."""
    return {tool.name: tool for tool in reversed(every_tool(graph))}


def every_tool(graph: Any) -> list[BaseTool]:
    return [part for part in parts_of(graph) if isinstance(part, BaseTool)]
