"""Wraps the methods by which a tool is run, on every class of tool, present and future."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any

from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolNode

from gate.binding import Bound
from gate.modes import Mode, finish
from gate.places import Place, here

if TYPE_CHECKING:
    from gate.gate import Gate

Method = Callable[..., Any]
_default: Gate | None = None


def set_default(gate: Gate | None) -> None:
    """The gate for calls made where none was applied."""
    global _default
    _default = gate


def current_place() -> Place | None:
    return here.get() or (_default.root if _default else None)


def install() -> None:
    _wrap_family(BaseTool)
    inherited = BaseTool.__dict__.get("__pydantic_init_subclass__")

    def on_subclass(cls: type[BaseTool], **options: Any) -> None:
        if inherited:
            inherited.__func__(cls, **options)
        _wrap_family(cls)

    BaseTool.__pydantic_init_subclass__ = classmethod(on_subclass)  # type: ignore[assignment,method-assign]
    ToolNode._arun_one = _counted(ToolNode._arun_one)  # type: ignore[method-assign]


def _wrap_family(cls: Any) -> None:
    """A subclass may override any of these and never call up, so each gets its own wrap."""
    wrappers = {
        "run": _gated,
        "arun": _gated_async,
        "ainvoke": _counted,
        "_to_args_and_kwargs": _parsed_once,
    }
    for name, wrapper in wrappers.items():
        method = getattr(cls, name)
        if getattr(method, "_gated_as", None) is not method:
            wrapped: Any = wrapper(method)
            wrapped._gated_as = wrapped
            setattr(cls, name, wrapped)
    for subclass in cls.__subclasses__():
        _wrap_family(subclass)


def _gated(run: Method) -> Method:
    @wraps(run)
    def gated(tool: BaseTool, tool_input: Any, *args: Any, **options: Any) -> Any:
        place = current_place()
        if place is None or isinstance(tool_input, Bound):
            return run(tool, tool_input, *args, **options)

        async def body(bound: Bound) -> Any:
            return run(tool, bound, *args, **options)

        call_id = options.get("tool_call_id")
        with place.step.flight():
            return finish(place.gate.guard(Mode.BLOCKING, place, tool, tool_input, call_id, body))

    return gated


def _gated_async(arun: Method) -> Method:
    @wraps(arun)
    async def gated(tool: BaseTool, tool_input: Any, *args: Any, **options: Any) -> Any:
        place = current_place()
        if place is None or isinstance(tool_input, Bound):
            return await arun(tool, tool_input, *args, **options)

        async def body(bound: Bound) -> Any:
            return await arun(tool, bound, *args, **options)

        call_id = options.get("tool_call_id")
        with place.step.flight():
            return await place.gate.guard(Mode.ASYNC, place, tool, tool_input, call_id, body)

    return gated


def _counted(method: Method) -> Method:
    """Counts a call as in flight from before its middleware, or its hop to a thread."""

    @wraps(method)
    async def counted(*args: Any, **options: Any) -> Any:
        place = current_place()
        if place is None:
            return await method(*args, **options)
        with place.step.flight():
            return await method(*args, **options)

    return counted


def _parsed_once(parse: Method) -> Method:
    @wraps(parse)
    def parsed_once(tool: BaseTool, tool_input: Any, *args: Any, **options: Any) -> Any:
        if not isinstance(tool_input, Bound):
            return parse(tool, tool_input, *args, **options)
        if tool_input.error:
            raise tool_input.error
        positional, named = tool_input.parsed
        return positional, dict(named)

    return parsed_once
