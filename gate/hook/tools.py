"""Wraps the methods by which a tool is run, on every class of tool, present and future."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from inspect import unwrap
from typing import TYPE_CHECKING, Any

from langchain_core.tools import BaseTool
from langchain_core.tools.base import _is_tool_call

from gate.binding import OWN_INVOKE, Bound, is_bound
from gate.graphs import HAS_LANGGRAPH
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
    if HAS_LANGGRAPH:
        from langgraph.prebuilt import ToolNode

        ToolNode._arun_one = _counted(ToolNode._arun_one)  # type: ignore[method-assign]


def _wrap_family(cls: Any) -> None:
    """A subclass may override any of these and never call up, so each gets its own wrap."""
    wrappers: dict[str, Callable[[Method], Method]] = {
        "run": _gated,
        "arun": _gated_async,
        "invoke": lambda method: _if_own(method, _gated),
        "ainvoke": lambda method: _counted(_if_own(method, _gated_async)),
        "_to_args_and_kwargs": _parsed_once,
    }
    for name, wrapper in wrappers.items():
        method = getattr(cls, name)
        if getattr(method, "_gated_as", None) is not method:
            wrapped: Any = wrapper(method)
            if wrapped is not method:
                wrapped._gated_as = wrapped
                setattr(cls, name, wrapped)
    for subclass in cls.__subclasses__():
        _wrap_family(subclass)


def _if_own(invoke: Method, gate: Callable[[Method], Method]) -> Method:
    """Gates an `invoke` that names neither `super` nor `run`, and so does the work itself."""
    code = getattr(unwrap(invoke), "__code__", None)
    if code is None or {"super", "run", "arun"} & {*code.co_names}:
        return invoke

    def as_run(tool: BaseTool, args: Any, whole: Any, *rest: Any, tool_call_id: Any) -> Any:
        positional, options = rest
        given = {**whole, "args": args} if _is_tool_call(whole) else args
        return invoke(tool, given, *positional, **options)

    run = gate(as_run)

    @wraps(invoke)
    def gated(tool: BaseTool, input: Any, *args: Any, **options: Any) -> Any:
        call = input if _is_tool_call(input) else {"args": input, "id": None}
        return run(tool, call["args"], input, args, options, tool_call_id=call["id"])

    setattr(gated, OWN_INVOKE, True)
    return gated


def _gated(run: Method) -> Method:
    @wraps(run)
    def gated(tool: BaseTool, tool_input: Any, *args: Any, **options: Any) -> Any:
        place = current_place()
        if place is None or is_bound(tool, tool_input):
            return run(tool, tool_input, *args, **options)

        async def body(bound: Bound) -> Any:
            return run(tool, bound.input, *args, **_scoped(options))

        call_id = options.get("tool_call_id")
        with place.step.flight():
            return finish(place.gate.guard(Mode.BLOCKING, place, tool, tool_input, call_id, body))

    return gated


def _gated_async(arun: Method) -> Method:
    @wraps(arun)
    async def gated(tool: BaseTool, tool_input: Any, *args: Any, **options: Any) -> Any:
        place = current_place()
        if place is None or is_bound(tool, tool_input):
            return await arun(tool, tool_input, *args, **options)

        async def body(bound: Bound) -> Any:
            return await arun(tool, bound.input, *args, **_scoped(options))

        call_id = options.get("tool_call_id")
        with place.step.flight():
            return await place.gate.guard(Mode.ASYNC, place, tool, tool_input, call_id, body)

    return gated


def _scoped(options: dict[str, Any]) -> dict[str, Any]:
    place = here.get()
    if place and place.scope and "config" in options:
        return {**options, "config": place.scope.configured(options["config"])}
    return options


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
        if not is_bound(tool, tool_input):
            return parse(tool, tool_input, *args, **options)
        if tool_input.error:
            raise tool_input.error
        positional, named = tool_input.parsed
        return positional, dict(named)

    return parsed_once
