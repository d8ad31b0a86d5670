"""Gates each call at the first method that could do the tool's work, on every tool.

For most that is `BaseTool.run` or `arun`, to which LangChain's other methods only lead. Any that a
class or an instance has of its own comes before those.
"""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from functools import partial, wraps
from inspect import isfunction
from types import MethodType
from typing import TYPE_CHECKING, Any

from langchain_core.tools import BaseTool
from langchain_core.tools.base import _is_tool_call

from gate.core.modes import Mode, finish
from gate.core.values import as_list
from gate.errors import Halted, ToolDenied
from gate.langchain.binding import ENTRIES, Bound, is_own
from gate.langchain.delivery import takes_runtime_from_model
from gate.langchain.graphs import HAS_LANGGRAPH
from gate.langchain.hook import entries, origins
from gate.langchain.places import Place, at, here

if TYPE_CHECKING:
    from gate.langchain.gate import Gate

Method = Callable[..., Any]
Work = Callable[[Bound, Any], Awaitable[Any]]  # of a cleared call, given its input
_default: Gate | None = None


def set_default(gate: Gate | None) -> None:
    """The gate for calls made where none was applied."""
    global _default
    _default = gate


def current_place() -> Place | None:
    place = origins.place_of_call()
    if _default and (place is None or (place.gate is _default and here.get() is None)):
        return _default.root  # a queue may lead from a node to the program's own thread
    return place


def nearest_place() -> Place | None:
    """For records only. `current_place` says which run a call belongs to."""
    return here.get() or (_default.root if _default else None)


def install() -> None:
    base: Any = BaseTool
    base.run = _marked(_gated_run(Mode.BLOCKING, base.run))
    base.arun = _marked(_gated_run(Mode.ASYNC, base.arun))
    _wrap_with_subclasses(base)
    inherited = BaseTool.__dict__.get("__pydantic_init_subclass__")

    def on_subclass(cls: type[BaseTool], **options: Any) -> None:
        if inherited:
            inherited.__func__(cls, **options)
        _wrap_with_subclasses(cls)

    base.__pydantic_init_subclass__ = classmethod(on_subclass)
    base.__getattribute__ = _look_up
    if HAS_LANGGRAPH:
        from langgraph.prebuilt import ToolNode

        node: Any = ToolNode
        node._arun_one = _counted(node._arun_one)
        node._inject_tool_args = _keeping_runtime(node._inject_tool_args)


def _wrap_with_subclasses(cls: Any) -> None:
    for name in ENTRIES & vars(cls).keys():
        method = vars(cls)[name]
        if not isfunction(method) or _is_marked(method):
            continue
        if is_own(cls, name):
            setattr(cls, name, _marked(_gated(name, method, method)))
        elif name == "ainvoke":
            setattr(cls, name, _counted(method))
    for subclass in cls.__subclasses__():
        _wrap_with_subclasses(subclass)


def _look_up(tool: BaseTool, name: str) -> Any:
    """Gates a method that came from a mixin, was set later, or is the instance's own."""
    found = object.__getattribute__(tool, name)
    if name not in ENTRIES or not callable(found):
        return found
    function = getattr(found, "__func__", None)
    if _is_marked(function) and found.__self__ is tool:
        return found
    if name not in ("run", "arun") and not is_own(tool, name):
        return found

    @wraps(function or found)
    def method(_: BaseTool, /, *args: Any, **options: Any) -> Any:
        return found(*args, **options)

    return MethodType(_marked(_gated(name, method, found)), tool)


def _marked(method: Any) -> Any:
    method._gated_as = method  # not a flag, which `functools.wraps` would copy
    return method


def _is_marked(method: Any) -> bool:
    return method is not None and getattr(method, "_gated_as", None) is method


async def _enter(
    mode: Mode, tool: BaseTool, method: Any, given: Any, call_id: str | None, work: Work
) -> Any:
    """Does `work` once the call is cleared, which it may have been at an earlier method."""
    if call := entries.continued(tool, method):
        with entries.within(call.through(method)):
            return await work(call.bound, given)

    async def body(bound: Bound) -> Any:
        call = entries.Entered(bound, [True], (method,))
        try:
            with entries.within(call):
                return await work(bound, bound.input)
        finally:
            call.open.clear()

    place = current_place()
    assert place is not None
    try:
        with place.flight(), at(place):
            return await place.gate.guard(mode, place, tool, given, call_id, body)
    except Halted as halt:
        if origins.serves_a_queue():  # its run is over, but others still need this thread
            raise ToolDenied("deny.blocked", str(halt)) from halt
        raise


def _is_watched() -> bool:
    return bool(_default or origins.origin())


def _gated_run(mode: Mode, run: Method) -> Method:
    async def gated(tool: BaseTool, tool_input: Any, *args: Any, **options: Any) -> Any:
        async def work(bound: Bound, given: Any) -> Any:
            start = partial(run, bound.copy_for_call(given), given, *args, **_scoped(options))
            with entries.within(None):  # what the body calls is a new call, be it this tool
                return await mode.either(start, start)

        if not _is_watched():
            start = partial(run, tool, tool_input, *args, **options)
            return await mode.either(start, start)
        return await _enter(mode, tool, run, tool_input, options.get("tool_call_id"), work)

    @wraps(run)
    def blocking(tool: BaseTool, tool_input: Any, *args: Any, **options: Any) -> Any:
        if not _is_watched():
            return run(tool, tool_input, *args, **options)
        return finish(gated(tool, tool_input, *args, **options))

    return blocking if mode is Mode.BLOCKING else wraps(run)(gated)


def _gated(name: str, method: Method, identity: Any) -> Method:
    """A tool's own method. A batch is gated input by input, and a stream is read to its end."""
    mode = Mode.ASYNC if name.startswith("a") else Mode.BLOCKING
    streams, batches = name.endswith("stream"), name.endswith("batch")

    async def call(*args: Any, **options: Any) -> Any:
        result = method(*args, **options)
        if mode is Mode.BLOCKING:
            return list(result) if streams else result
        return [chunk async for chunk in result] if streams else await result

    async def one(tool: BaseTool, whole: Any, start: Callable[[Any], Any], call_id: Any) -> Any:
        if name.endswith("run") or not _is_tool_call(whole):
            return await _enter(mode, tool, identity, whole, call_id, lambda _, new: start(new))
        work: Work = lambda _, new: start({**whole, "args": new})  # noqa: E731
        return await _enter(mode, tool, identity, whole["args"], whole["id"], work)

    async def each(tool: BaseTool, inputs: Any, config: Any = None, **options: Any) -> list[Any]:
        async def start(config: Any, new: Any) -> Any:
            (result,) = await call(tool, [new], config, **options)
            if isinstance(result, Exception):
                raise result
            return result

        results = []
        for number, whole in enumerate(inputs):
            own = config[number] if isinstance(config, list | tuple) else config
            try:
                results.append(await one(tool, whole, partial(start, own), None))
            except Exception as error:
                if not options.get("return_exceptions"):
                    raise
                results.append(error)
        return results

    async def enter(tool: BaseTool, /, *args: Any, **options: Any) -> Any:
        if batches and (earlier := entries.continued(tool, identity)):
            with entries.within(earlier.through(identity)):
                return await call(tool, *args, **options)
        if batches:
            return await each(tool, *args, **options)
        call_id = options.get("tool_call_id")
        if args:
            return await one(tool, args[0], lambda x: call(tool, x, *args[1:], **options), call_id)
        for key in options.keys() & {"input", "tool_input"}:
            return await one(tool, options[key], partial(by_name, tool, options, key), call_id)
        return await one(tool, options, lambda new: call(tool, **new), call_id)

    def by_name(tool: BaseTool, options: dict[str, Any], key: str, new: Any) -> Any:
        return call(tool, **options | {key: new})

    def chunks(*args: Any, **options: Any) -> Iterator[Any]:
        yield from as_list(finish(enter(*args, **options)))

    async def async_chunks(*args: Any, **options: Any) -> AsyncIterator[Any]:
        for chunk in as_list(await enter(*args, **options)):
            yield chunk

    @wraps(method)
    def gated(*args: Any, **options: Any) -> Any:
        if not _is_watched():
            return method(*args, **options)
        if streams:
            return (chunks if mode is Mode.BLOCKING else async_chunks)(*args, **options)
        return finish(enter(*args, **options))

    @wraps(method)
    async def gated_async(*args: Any, **options: Any) -> Any:
        return await (enter if _is_watched() else method)(*args, **options)

    return gated if streams or mode is Mode.BLOCKING else gated_async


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
        with place.flight():
            return await method(*args, **options)

    return counted


def _keeping_runtime(inject: Method) -> Method:
    """ToolNode takes any argument named `runtime` for its own, whatever its type."""

    @wraps(inject)
    def kept(node: Any, call: Any, runtime: Any, tool: BaseTool | None = None) -> Any:
        injected = inject(node, call, runtime, tool)
        tool = tool or node.tools_by_name.get(call["name"])
        if injected["args"].get("runtime") is not runtime or not takes_runtime_from_model(tool):
            return injected
        args = {name: value for name, value in injected["args"].items() if name != "runtime"}
        chosen = {name: value for name, value in call["args"].items() if name == "runtime"}
        return {**injected, "args": args | chosen}

    return kept
