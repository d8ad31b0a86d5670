"""Bare calls: a model's calls for which a graph has no tool or function of that name.

A node carries them out with code of its own, such as a lambda from a table.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_function

from gate.langchain.model_calls import RECENT, as_message


@dataclass(frozen=True, slots=True)
class Offer:
    """What was bound to a model under some name."""

    schema: Any = None
    made_in_run: bool = False  # a tool that a node may make anew, so that no search finds it
    is_format: bool = False  # the model had no choice, so its call is structured output


offers: dict[str, Offer] = {}


def note_offers(tools: Sequence[Any], options: dict[str, Any], *, in_run: bool) -> None:
    forced = len(tools) == 1 and options.get("tool_choice") not in (None, False, "auto")
    is_format = forced or "ls_structured_output_format" in options
    for each in tools:
        if isinstance(each, dict):
            name = each.get("function", each).get("name", each.get("title"))
        else:
            name = each.name if isinstance(each, BaseTool) else getattr(each, "__name__", "")
        offer = Offer(each, in_run and isinstance(each, BaseTool), is_format)
        # A module may hold several graphs, which mean different things by one name.
        offers[name] = offer if in_run or offers.get(name, offer).schema is each else Offer()


def tool_for(name: str, code: Any) -> StructuredTool:
    """What rules and reviewers see of a bare call that this code carries out."""
    described: dict[str, Any] = {}
    with suppress(Exception):  # it may be unknown, or in a provider's own form
        described = convert_to_openai_function(offers[name].schema)
    schema, description = described.get("parameters", {}), described.get("description", "")
    fields = schema.get("properties", {}).items()
    defaults = {key: f["default"] for key, f in fields if isinstance(f, dict) and "default" in f}
    tool = StructuredTool(name=name, description=description, args_schema=schema)
    vars(tool).update(func=code, _to_args_and_kwargs=lambda given, _: ((), defaults | given))
    return tool


def revised(message: AIMessage, changes: dict[str, Any]) -> AIMessage:
    """`changes` has a call's new arguments by its id, or None if it is to be left out."""

    def kept(part: Any) -> bool:  # a provider repeats its calls in the content
        key = isinstance(part, dict) and part.get("call_id", part.get("id"))
        return not (key in changes and changes[key] is None)

    content, extra = message.content, message.additional_kwargs
    calls = [_revised_call(call, changes) for call in message.tool_calls]
    fields = {
        "tool_calls": [call for call in calls if call["args"] is not None],
        "content": content if isinstance(content, str) else list(filter(kept, content)),
        "additional_kwargs": {k: v for k, v in extra.items() if k != "tool_calls"},
    }
    return message.model_copy(update=fields)


def with_changes(state: Any, changes: dict[str, Any], originals: dict[int, Any]) -> Any:
    """A copy of a task's input, for its node. `originals` gets each message that was replaced."""

    def change(item: Any) -> Any:
        if _is_call(item):
            return _revised_call(item, changes)
        if isinstance(item, AIMessage) and any(call["id"] in changes for call in item.tool_calls):
            originals[id(new := revised(item, changes))] = item
            return new
        return item

    return mapped(state, change)


def mapped(value: Any, change: Callable[[Any], Any], depth: int = 2) -> Any:
    """A copy in which `change` has had each message and call."""
    if _is_call(value) or as_message(value):
        return change(value)
    if not depth:
        return value
    if type(value) in (list, tuple):
        recent = (mapped(each, change, depth - 1) for each in value[-RECENT:])
        return type(value)((*value[:-RECENT], *recent))
    if isinstance(value, dict):
        return {key: mapped(each, change, depth - 1) for key, each in value.items()}
    if depth == 2 and hasattr(value, "__dict__"):  # a state that is a dataclass or a model
        value = copy(value)
        vars(value).update(mapped(vars(value), change))
    return value


def _is_call(item: Any) -> bool:
    return isinstance(item, dict) and {"id", "name", "args"} <= item.keys()


def _revised_call(call: Any, changes: dict[str, Any]) -> Any:
    return {**call, "args": changes.get(call["id"], call["args"])}
