"""Reads a person's answer, and holds the tool to the call that was cleared."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from langchain.agents.middleware import ToolCallRequest
from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
from langchain_core.tools import BaseTool

from gate.core.values import plain, same
from gate.errors import ToolDenied
from gate.langchain.binding import Drifted, parse, preview
from gate.langchain.delivery import TAKEN, Parsed, stand_in, takes_runtime_from_model


def edited_args(answer: Any, asked: Mapping[str, Any]) -> dict[str, Any] | None:
    """None for an approval, the new arguments for an edit. Anything else raises ToolDenied."""
    given = answer if isinstance(answer, Mapping) else {}
    action = given.get("edited_action")
    action = action if isinstance(action, Mapping) else {}
    names = {"name": action.get("name"), "tool_call_id": given.get("tool_call_id")}
    names["nace_gate_id"] = given.get("nace_gate_id")
    if any(value not in (None, asked[key]) for key, value in names.items()):
        raise ToolDenied("deny.blocked", "The answer was given for another call.")
    if given.get("type") == "approve":
        return None
    args = given.get("args", action.get("args"))
    if given.get("type") == "edit" and isinstance(args, Mapping):
        return dict(args)
    said = given.get("message")
    raise ToolDenied("deny.rejected", f"A person rejected this call. {said or ''}".strip())


def shown_args(request: ToolCallRequest) -> dict[str, Any]:
    """The arguments after the schema's coercion and defaults, or as given if they don't fit."""
    tool, args = request.tool, request.tool_call["args"]
    return preview(tool, args, request.tool_call["id"]) if tool else dict(plain(args))


def cleared(request: ToolCallRequest, args: dict[str, Any]) -> ToolCallRequest:
    """The request that gets `args` to the tool, whatever their names."""
    request = request.override(tool_call={**request.tool_call, "args": args})
    tool, names = request.tool, {*args, *shown_args(request)}
    runtime = takes_runtime_from_model(tool)
    if tool is None or not (runtime or TAKEN & names):
        return request

    def parsed(given: Any, tool_call_id: str | None) -> Parsed:
        if runtime:  # ToolNode has put its own in the place of the model's
            given = {name: value for name, value in given.items() if name != "runtime"}
            given |= {name: value for name, value in args.items() if name == "runtime"}
        return parse(tool, given, tool_call_id)

    return request.override(tool=stand_in(tool, parsed, names))


class _Watch(BaseCallbackHandler):
    raise_error = run_inline = True

    def __init__(self, name: str, args: Any, unwatched: str | None) -> None:
        self._name, self._unwatched = name, unwatched
        self._args = self._watched(args)

    def _watched(self, args: Any) -> Any:
        return plain({key: value for key, value in (args or {}).items() if key != self._unwatched})

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, **more: Any) -> None:
        if serialized["name"] != self._name or not same(self._watched(more["inputs"]), self._args):
            raise Drifted("Other middleware changed the call after it was checked.")


@contextmanager
def held_to(request: ToolCallRequest) -> Iterator[None]:
    """Raises Drifted, before the tool's body, if inner middleware runs another call."""
    tool: BaseTool | None = request.tool
    args = request.tool_call["args"]
    visible = tool._filter_injected_args(args) if tool else args
    restored = "runtime" if takes_runtime_from_model(tool) else None
    watch = _Watch(request.tool_call["name"], visible, restored)
    config = request.runtime.config
    before = config.get("callbacks")
    if isinstance(before, BaseCallbackManager):
        config["callbacks"] = manager = before.copy()
        manager.add_handler(watch, inherit=False)  # not for tools that this tool calls
    try:
        yield
    finally:
        config["callbacks"] = before
