"""Graphs, and the functions that make them, in each form that LangGraph's own server takes."""

from __future__ import annotations

import asyncio
import inspect
import re
from collections.abc import Callable
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncExitStack,
    asynccontextmanager,
    contextmanager,
    suppress,
)
from dataclasses import dataclass, field
from typing import Any, get_args, get_type_hints

from langchain_core.runnables import RunnableConfig
from langgraph.graph import StateGraph
from langgraph.pregel import Pregel
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore
from typing_extensions import is_typeddict

from gate.core.values import clip
from gate.errors import LoadError
from gate.langchain.internals import ExecutionRuntime, ReadRuntime
from gate.process.loading.contexts import as_context, is_class
from gate.process.loading.functions import with_named_input

# Annotations are read as text, because their names are often imported only for type checkers.
_GRAPH = re.compile(r"\b(Pregel\w*|\w*StateGraph|CompiledGraph|Runnable|\w*ContextManager)\b")
_VAGUE = re.compile(r"(typing\.)?Any|object|.*\b(Async)?(Iterator|Generator)\[(typing\.)?Any.*")
_NONE = inspect.Parameter.empty


@dataclass(frozen=True)
class GraphRequest:
    """What a graph is made for: a run, or else an inspection."""

    config: RunnableConfig
    store: BaseStore = field(default_factory=InMemoryStore)
    context: Any = None
    is_run: bool = True
    notes: list[str] = field(default_factory=list)  # is given what its developer should know
    offered: dict[str, list[str]] = field(default_factory=dict)  # is given each server's tools
    # Is given words for each thing that stays open with the graph, and can't be made again.
    sessions: list[str] = field(default_factory=list)


def as_graph(value: Any) -> Pregel[Any] | None:
    if isinstance(value, StateGraph):
        return value.compile()
    return with_named_input(value) if isinstance(value, Pregel) else None


def is_factory(function: Callable[..., Any]) -> bool:
    """The other kind of callable is a typed function, which is itself the agent."""
    if inspect.isclass(function):
        return False
    signature = inspect.signature(function)
    returns = signature.return_annotation
    with suppress(Exception):  # it may be an alias
        returns = get_type_hints(function)["return"]
    returns = getattr(returns, "__value__", returns)
    if returns is not _NONE and not _VAGUE.fullmatch(inspect.formatannotation(returns).strip("'")):
        return bool(_GRAPH.search(str(returns)))
    return all(_role(each) or _optional(each) for each in signature.parameters.values())


async def call_factory(
    factory: Callable[..., Any], request: GraphRequest, stack: AsyncExitStack
) -> Pregel[Any]:
    """If the factory is a context manager, `stack` closes it.

    An inspection first asks as a run does, since many factories add their tools only then.
    """
    if _runtime_parameter(factory) is None:
        return await _make(factory, request, None, stack)
    store, user = request.store, request.config["configurable"].get("langgraph_auth_user")
    try:
        context = as_context(context_type(factory), request.context)
        run = ExecutionRuntime(
            access_context="threads.create_run", store=store, context=context, user=user
        )
        return await _make(factory, request, run, stack)
    except Exception as error:
        if request.is_run:
            raise
        cause = clip(f"{type(error).__name__}: {error}", 300)
    request.notes.append(
        f"Without a run's context its factory failed, so some tools may not be listed. {cause}"
    )
    reading: Any = ReadRuntime(access_context="assistants.read", store=store, user=user)
    return await _make(factory, request, reading, stack)


def context_type(factory: Callable[..., Any]) -> Any:
    """The `Mine` of its `ServerRuntime[Mine]`, if that is written and can be read."""
    if (runtime := _runtime_parameter(factory)) is None:
        return None
    kind = runtime.annotation
    with suppress(Exception):
        kind = get_type_hints(factory)[runtime.name]
    return next((each for each in get_args(kind) if is_class(each) or is_typeddict(each)), None)


def _runtime_parameter(factory: Callable[..., Any]) -> inspect.Parameter | None:
    parameters = inspect.signature(factory).parameters.values()
    return next((each for each in parameters if _role(each) == "runtime"), None)


async def _make(
    factory: Callable[..., Any], request: GraphRequest, runtime: Any, stack: AsyncExitStack
) -> Pregel[Any]:
    config = request.config
    offered = {"config": {**config, "configurable": {**config["configurable"]}}, "runtime": runtime}
    signature = inspect.signature(factory)
    call = signature.bind_partial()
    for name, parameter in signature.parameters.items():
        if role := _role(parameter):
            call.arguments[name] = offered[role]
    if inspect.isasyncgenfunction(factory):
        factory = asynccontextmanager(factory)
    elif inspect.isgeneratorfunction(factory):
        factory = contextmanager(factory)
    made = await asyncio.to_thread(factory, *call.args, **call.kwargs)
    if inspect.isawaitable(made):
        made = await made
    is_context = isinstance(made, AbstractAsyncContextManager | AbstractContextManager)
    if isinstance(made, AbstractAsyncContextManager):
        made = await stack.enter_async_context(made)
    elif isinstance(made, AbstractContextManager):
        manager, made = made, await asyncio.to_thread(made.__enter__)
        stack.push_async_exit(lambda *raised: asyncio.to_thread(manager.__exit__, *raised))
    graph = as_graph(made) if isinstance(made, Pregel) else await asyncio.to_thread(as_graph, made)
    if graph is None:
        raise LoadError(
            f"The factory returned {type(made).__name__}, not a graph. "
            "If the function is itself the agent, annotate its parameters and what it returns."
        )
    if is_context:
        request.sessions.append("what its factory opened")
    return graph


def _role(parameter: inspect.Parameter) -> str:
    """What a factory's parameter asks for: "config", "runtime" or neither."""
    kind = str(parameter.annotation)
    if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
        return ""
    if "Runtime" in kind or parameter.name == "runtime":
        return "runtime"
    bare = parameter.annotation is _NONE and parameter.default is _NONE
    return "config" if bare or "RunnableConfig" in kind or parameter.name == "config" else ""


def _optional(parameter: inspect.Parameter) -> bool:
    variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    return variadic or parameter.default is not _NONE
