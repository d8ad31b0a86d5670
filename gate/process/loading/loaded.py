"""An agent whose code has been imported, which gives a graph for each run."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from langchain_core.runnables import Runnable

from gate.core.values import digest
from gate.errors import LoadError
from gate.langchain.hook.sync_middleware import bridge_sync_middleware
from gate.process.loading import front_desk
from gate.process.loading.contexts import lacks_defaults
from gate.process.loading.factories import (
    GraphRequest,
    as_graph,
    call_factory,
    context_type,
    is_factory,
)
from gate.process.loading.functions import graph_of_function, needs_instance
from gate.process.loading.importing import import_target
from gate.process.loading.project_version import version_of_project
from gate.process.loading.sources import remember_sources
from gate.process.loading.versions import watch_tools
from gate.process.source import FrontDeskSource, MadeSource, ProjectSource, read_source
from gate.process.variables import Variables


@dataclass(frozen=True)
class Loaded:
    version: str
    # Gives the compiled graph. The agent's blocking code runs in threads, never on the loop.
    open: Callable[[GraphRequest, AsyncExitStack], Awaitable[Any]]
    from_factory: bool = False  # the project's own factory makes a new graph for each run
    needs_context: bool = False  # that factory takes a context that has no defaults
    project: ProjectSource | None = None
    variables: Variables | None = None


def load(source: dict[str, Any]) -> Loaded:
    """Blocks for as long as the agent's code likes."""
    bridge_sync_middleware()
    watch_tools()
    agent = read_source(source)
    if agent.drex:  # where `NaceClassifier()` looks
        os.environ["NACE_BASE_URL"] = agent.drex.base_url
        os.environ["NACE_DEFAULT_DECISION_MODEL"] = agent.drex.model
    if isinstance(agent, MadeSource):
        # Here, since it needs `langchain`, which a project may lack.
        from gate.process.loading.made import build

        return Loaded(agent.version, partial(build, agent))
    if isinstance(agent, FrontDeskSource):
        return Loaded(digest(agent.kind)[:12], front_desk.build)
    return replace(_load_project(agent), project=agent, variables=Variables())


def _load_project(source: ProjectSource) -> Loaded:
    found = import_target(source)
    remember_sources()
    version = version_of_project(found.file, source.roots, source.target)
    graph = as_graph(found.value)
    if graph is None:
        if not callable(found.value) or isinstance(found.value, Runnable):
            kind = type(found.value).__name__
            raise LoadError(f"{found.name} is a {kind}, not a graph or a function.")
        if not needs_instance(found) and is_factory(found.value):
            needs_context = lacks_defaults(context_type(found.value))
            return Loaded(version, partial(_from_factory, found.value), True, needs_context)
        graph = graph_of_function(found)
    return Loaded(version, partial(_ready, graph))


async def _ready(graph: Any, request: GraphRequest, stack: AsyncExitStack) -> Any:
    return graph


async def _from_factory(factory: Any, request: GraphRequest, stack: AsyncExitStack) -> Any:
    graph = await call_factory(factory, request, stack)
    if graph.context_schema is None and (kind := context_type(factory)):
        return graph.copy({"context_schema": kind})
    return graph
