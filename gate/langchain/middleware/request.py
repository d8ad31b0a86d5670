"""The tool's side of the lifecycle for the middleware: the tool gets the call that was checked."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from langchain.agents.middleware import ToolCallRequest
from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
from langchain_core.tools import BaseTool

from gate.core.call import Call, misfit
from gate.core.ledger import Entry, Execution, Outcome
from gate.core.lifecycle import Drifted
from gate.core.modes import Mode
from gate.core.values import is_json, plain, same, snapshot
from gate.langchain.binding import (
    Binding,
    declares_read_only,
    is_from_server,
    parse,
    preview,
    schema_of,
)
from gate.langchain.delivery import RESERVED, Parsed, copy_for_call, takes_runtime_from_model
from gate.langchain.recognition import traits_of
from gate.schemas import validation
from gate.schemas.faults import faults_of


def call_of(request: ToolCallRequest, key: str) -> Call:
    tool, args = request.tool, shown_args(request)
    return Call(
        name=request.tool_call["name"],
        args=args,
        description=tool.description if tool else "",
        schema=schema_of(tool) if tool else {},
        tool_call_id=request.tool_call["id"] or "",
        read_only=tool is not None and declares_read_only(tool) and not is_from_server(tool),
        fault=misfit(_faults(request)) if tool and isinstance(tool.args_schema, dict) else "",
        key=key,
        context=_context_of(request),
        **traits_of(tool, args, request.runtime) if tool else {},
    )


def _context_of(request: ToolCallRequest) -> dict[str, Any]:
    """The fields that are plain values. A context may also hold clients and connections."""
    context = request.runtime.context
    fields = context if isinstance(context, Mapping) else getattr(context, "__dict__", {})
    return {name: value for name, value in fields.items() if is_json(value)}


@dataclass
class RequestedCall:
    mode: Mode
    request: ToolCallRequest
    handler: Callable[..., Any]

    def hold(self, entry: Entry) -> None:
        """The ledger pauses the graph, since the answer to that pause is its record."""

    async def prepare(self, entry: Entry) -> dict[str, Any]:
        given, again = self.request.tool_call["args"], shown_args(self.request)
        # A default such as a fresh id differs on each parse, so the one that was shown is passed.
        fresh = {k: v for k, v in entry.args.items() if not (k in given or same(v, again.get(k)))}
        args = {**given, **fresh} if entry.edited_args is None else entry.edited_args
        self._prepared = _with_args(self.request, snapshot(args))
        if entry.edited_args is not None and (faults := _faults(self._prepared)):
            raise Drifted(misfit(faults), faults)
        return shown_args(self._prepared)

    async def run(self, entry: Entry) -> Outcome:
        """Other errors pass on to LangGraph, since this ledger keeps no outcomes."""
        request = _delivering(self._prepared)
        try:
            with _unchanged(request):
                result = await self.mode.either(self.handler, self.handler, request)
        except Drifted as drift:
            return Outcome(Execution.NOT_RUN, error=drift)
        return Outcome(Execution.SUCCEEDED, result)


def _with_args(request: ToolCallRequest, args: dict[str, Any]) -> ToolCallRequest:
    return request.override(tool_call={**request.tool_call, "args": args})


def _faults(request: ToolCallRequest) -> dict[str, str]:
    """What its tool's schema finds wrong. LangChain itself never checks a plain JSON Schema."""
    tool, args = request.tool, request.tool_call["args"]
    if tool is None:
        return {}
    if isinstance(tool.args_schema, dict):
        return validation.faults(tool.args_schema, plain(args))
    error = Binding.of(tool, args, request.tool_call["id"]).bound.error
    # State and store are injected later, so only faults in the model's own fields count.
    own = schema_of(tool).get("properties", {})
    found = faults_of(error, args, "args") if error else {}
    return {path: fault for path, fault in found.items() if f"{path}.".split(".")[1] in own}


def shown_args(request: ToolCallRequest) -> dict[str, Any]:
    """The arguments after the schema's coercion and defaults, or as given if they don't fit."""
    tool, args = request.tool, request.tool_call["args"]
    return preview(tool, args, request.tool_call["id"]) if tool else dict(plain(args))


def _delivering(request: ToolCallRequest) -> ToolCallRequest:
    """The request that gets its arguments to the tool, whatever their names."""
    args = request.tool_call["args"]
    tool, names = request.tool, {*args, *shown_args(request)}
    runtime = takes_runtime_from_model(tool)
    if tool is None or not (runtime or RESERVED & names):
        return request

    def parsed(given: Any, tool_call_id: str | None) -> Parsed:
        if runtime:  # ToolNode has put its own in the place of the model's
            given = {name: value for name, value in given.items() if name != "runtime"}
            given |= {name: value for name, value in args.items() if name == "runtime"}
        return parse(tool, given, tool_call_id)

    return request.override(tool=copy_for_call(tool, parsed, names))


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
def _unchanged(request: ToolCallRequest) -> Iterator[None]:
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
