"""Fits MCP tools to what model providers accept. Only the model's request is changed."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import groupby
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from gate.core.values import digest

LONGEST_NAME = 64
_REFUSED_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")
_PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")


class FitToModel(AgentMiddleware):
    """The policy, the cards and the server keep a tool's real name."""

    def __init__(self, names: Iterable[str]) -> None:
        self._aliases = aliases_for(list(names))
        self._real = {alias: name for name, alias in self._aliases.items()}

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        tools: list[Any] = [self._aliased(tool) for tool in request.tools]
        messages = [_renamed(message, self._aliases) for message in request.messages]
        if not type(request.model).__module__.startswith("langchain_anthropic"):
            messages = list(_with_results_as_text(messages))
        response = await handler(request.override(tools=tools, messages=messages))
        return replace(response, result=[_renamed(each, self._real) for each in response.result])

    def _aliased(self, tool: Any) -> Any:
        """As a plain description, since the agent would look for a tool of that name to run."""
        if tool.name not in self._aliases:
            return tool
        function = {"name": self._aliases[tool.name], "description": tool.description}
        return {"type": "function", "function": function | {"parameters": tool.args_schema}}


def aliases_for(names: list[str]) -> dict[str, str]:
    """For each name that OpenAI and Anthropic would refuse, one that no other tool has."""
    aliases: dict[str, str] = {}
    taken = set(names)
    for name in sorted(names):
        alias = _REFUSED_IN_A_NAME.sub("_", name)[:LONGEST_NAME]
        if alias != name:
            if alias in taken:
                alias = f"{alias[: LONGEST_NAME - 9]}_{digest(name)[:8]}"
            taken.add(aliases.setdefault(name, alias))
    return aliases


def _renamed(message: Any, names: Mapping[str, str]) -> Any:
    def rename(call: Any) -> Any:
        known = isinstance(call, dict) and call.get("name") in names
        return call | {"name": names[call["name"]]} if known else call

    if isinstance(message, ToolMessage) and message.name and message.name in names:
        return message.model_copy(update={"name": names[message.name]})
    if not (names and isinstance(message, AIMessage)):
        return message
    parts = ("tool_calls", "invalid_tool_calls", "content")
    lists = {part: value for part in parts if isinstance(value := getattr(message, part), list)}
    return message.model_copy(update={part: list(map(rename, lists[part])) for part in lists})


def _with_results_as_text(messages: list[Any]) -> Iterator[Any]:
    """OpenAI takes only text from a tool. Pictures follow, once every call has its result."""
    for are_results, group in groupby(messages, lambda each: isinstance(each, ToolMessage)):
        pictures: list[Any] = []
        for message in group:
            if are_results and isinstance(message.content, list):
                blocks = [_as_text(block, pictures) for block in message.content]
                message = message.model_copy(update={"content": blocks})
            yield message
        if pictures:
            note = "These are the images in the tools' results above. They are not from the user."
            yield HumanMessage([{"type": "text", "text": note}, *pictures])


def _as_text(block: Any, pictures: list[Any]) -> Any:
    if not isinstance(block, dict) or block.get("type") not in ("image", "file"):
        return block
    if block.get("mime_type") in _PICTURES and block.get("base64"):
        pictures.append(block)
        return {"type": "text", "text": f"[Image {len(pictures)}, which follows.]"}
    return {"type": "text", "text": f"[A file of type {block.get('mime_type')} was left out.]"}
