"""Gets every argument to a tool's function, also under a name that LangChain uses on the way."""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextlib import suppress
from copy import copy
from functools import wraps
from inspect import Parameter, signature
from typing import Any

from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.tools.base import FILTERED_ARGS, _get_runnable_config_param

Parsed = tuple[tuple[Any, ...], dict[str, Any]]
# The parameters of the methods between `run` and the function.
RESERVED = frozenset({"self", "config", "func", "executor_or_config", *FILTERED_ARGS})


def copy_for_call(tool: BaseTool, parse: Callable[..., Parsed], names: Collection[str]) -> BaseTool:
    """A copy of `tool` for one call, whose arguments `names` come from `parse`.

    Those that would be lost on the way are set aside, and rejoin the rest at the function.
    """
    copied, reserved = copy(tool), RESERVED.intersection(names)
    aside: dict[str, Any] = {}

    def parsed(tool_input: Any, tool_call_id: str | None) -> Parsed:
        positional, named = parse(tool_input, tool_call_id)
        aside.update({name: named[name] for name in reserved & named.keys()})
        return positional, {name: value for name, value in named.items() if name not in reserved}

    def with_all_arguments(function: Callable[..., Any]) -> Callable[..., Any]:
        return wraps(function)(lambda *args, **named: function(*args, **named | aside))

    own: dict[str, Any] = {"_to_args_and_kwargs": parsed}
    ends = _functions(tool)
    for name in ("_run", "_arun"):
        # The body gets the real tool as `self`. LangChain's own methods only pass the call on.
        if getattr(type(tool), name) is not getattr(BaseTool, name) and not (
            reserved and name not in ends
        ):
            own[name] = getattr(tool, name)
    if reserved:
        own |= {name: with_all_arguments(function) for name, function in ends.items()}
    vars(copied).update(own)
    return copied


def as_received(tool: BaseTool, named: dict[str, Any], written: Any) -> dict[str, Any]:
    """`named` without what LangChain will fill in itself, and with what it wrongly left out."""
    named = dict(named)
    written = written if isinstance(written, dict) else {}
    if RESERVED.isdisjoint(named) and RESERVED.isdisjoint(written):
        return named
    for function in _functions(tool).values():
        named.pop(_get_runnable_config_param(function) or "", None)
        for name in FILTERED_ARGS:
            if not (parameter := _parameters(function).get(name)):
                continue
            kind = parameter.annotation
            vague = kind in (Parameter.empty, Any, "Any")
            if "Callback" in str(kind) or (vague and name not in _fields(tool)):
                named.pop(name, None)
            elif name in written:  # a schema made from the function has no field for it
                named.setdefault(name, written[name])
    return named


def takes_runtime_from_model(tool: BaseTool | None) -> bool:
    """Whether its schema asks the model for a `runtime` of some type."""
    field = _fields(tool).get("runtime") if tool else None
    return isinstance(field, dict) and bool(field.keys() - {"title", "description", "default"})


def _functions(tool: BaseTool) -> dict[str, Callable[..., Any]]:
    """The author's functions, by the attribute that holds each."""
    if isinstance(tool, StructuredTool) and _passes_on(tool):
        found = {"func": tool.func, "coroutine": tool.coroutine}
        return {name: function for name, function in found.items() if function}
    own = type(tool)._arun is not BaseTool._arun
    return {"_run": tool._run, **({"_arun": tool._arun} if own else {})}


def _passes_on(tool: StructuredTool) -> bool:
    return type(tool)._run is StructuredTool._run or bool(_get_runnable_config_param(tool._run))


def _parameters(function: Callable[..., Any]) -> dict[str, Parameter]:
    with suppress(TypeError, ValueError):  # a builtin may have no signature
        return dict(signature(function).parameters)
    return {}


def _fields(tool: BaseTool) -> dict[str, Any]:
    with suppress(Exception):  # a tool may take types that JSON lacks
        return tool.args
    return {}
