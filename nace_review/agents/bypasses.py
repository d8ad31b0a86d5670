"""Tools that the gate can't check, where that shows before a run."""

from __future__ import annotations

import inspect
import re
from typing import Any

from langchain_core.tools import BaseTool

from nace_review.agents.contents import parts_of

_PROVIDERS_OWN = re.compile(
    r"(web_search|web_fetch|file_search|code_interpreter|code_execution|image_generation"
    r"|google_search|url_context|x_search|mcp|mcp_toolset)(_preview|_retrieval)?[_\d]*"
)
_WAYS_UP = {"super", "run", "arun", "invoke", "ainvoke"}


def bypasses_in(graph: Any) -> list[str]:
    found = []
    for part in parts_of(graph):
        if isinstance(part, BaseTool) and (method := _own_way_in(type(part))):
            found.append(
                f"{part.name} is not gated: its class overrides {method} without calling up. "
                "Move that code to _run or _arun."
            )
        elif type(part) is dict and (name := _provider_tool(part)):
            found.append(f"{name} is not gated: the model's provider runs it.")
    return list(dict.fromkeys(found))


def _own_way_in(kind: type) -> str:
    for name in ("invoke", "ainvoke"):
        code = getattr(inspect.unwrap(getattr(kind, name)), "__code__", None)
        if code and _WAYS_UP.isdisjoint(code.co_names):
            return name
    return ""


def _provider_tool(spec: dict[Any, Any]) -> str:
    """OpenAI and Anthropic name one by its `type`, and Google by its only key."""
    name = spec.get("type")
    if len(spec) == 1 and isinstance(next(iter(spec.values())), dict):
        (name,) = spec
    return name if isinstance(name, str) and _PROVIDERS_OWN.fullmatch(name) else ""
