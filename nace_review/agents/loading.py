"""Turns a registered agent into a graph, for each leg of each run."""

from __future__ import annotations

import asyncio
import contextvars
import random
import re
import threading
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Any

from django.conf import settings
from langchain_core.runnables import Runnable

from gate.langchain.hook.sync_middleware import bridge_sync_middleware
from nace_review.agents.blueprint import Blueprint
from nace_review.agents.contexts import lacks_defaults
from nace_review.agents.factories import Occasion, as_graph, call_factory, context_type, is_factory
from nace_review.agents.functions import graph_of_function, needs_instance
from nace_review.agents.importing import import_entry
from nace_review.agents.models import Agent, AgentKind
from nace_review.agents.probe import probe
from nace_review.agents.project import EXAMPLE, LoadError, agents_project, read_project
from nace_review.agents.versions import remember_sources

LOAD_SECONDS = 60
CLASH_RETRIES = 5
_CLASH = re.compile("deadlock detected|partially initialized")


@dataclass(frozen=True)
class _Source:
    """A graph that is ready, or else a factory."""

    graph: Any = None
    factory: Any = None


_sources: dict[Any, Future[_Source]] = {}


@asynccontextmanager
async def open_graph(agent: Agent, occasion: Occasion) -> AsyncIterator[Any]:
    """The compiled graph. The agent's own blocking code runs in threads, never on the loop."""
    source = await _source_of(agent)
    if source.graph is not None:
        yield source.graph
        return
    async with AsyncExitStack() as stack:
        if agent.kind == AgentKind.MADE:
            blueprint = Blueprint.model_validate(agent.blueprint)
            graph = await source.factory(blueprint, stack, occasion.notes)
        else:
            graph = await call_factory(source.factory, occasion, stack)
            if graph.context_schema is None and (kind := context_type(source.factory)):
                graph = graph.copy({"context_schema": kind})
        yield graph


async def needs_context(agent: Agent) -> bool:
    """Whether its factory takes a context that can't be made from defaults."""
    factory = (await _source_of(agent)).factory
    return factory is not None and lacks_defaults(context_type(factory))


async def _source_of(agent: Agent) -> _Source:
    return await _once((agent.kind, settings.AGENTS_DIR, agent.graph), lambda: _import(agent))


def _import(agent: Agent) -> _Source:
    if agent.ends_process:
        _try_elsewhere(agent)
    bridge_sync_middleware()
    if agent.kind == AgentKind.MADE:
        from nace_review.agents.made import build  # here, since it brings in the Drex client

        return _Source(factory=build)
    project = read_project(EXAMPLE) if agent.kind == AgentKind.EXAMPLE else agents_project()
    found = import_entry(project, agent.graph)
    remember_sources()
    graph = as_graph(found.value)
    if graph is None:
        if not callable(found.value) or isinstance(found.value, Runnable):
            kind = type(found.value).__name__
            raise LoadError(f"{found.name} is a {kind}, not a graph or a function.")
        if not needs_instance(found) and is_factory(found.value):
            return _Source(factory=found.value)
        graph = graph_of_function(found)
    return _Source(graph)


def _try_elsewhere(agent: Agent) -> None:
    """It once ended the process that loaded it. That may be over, but must not cost this one."""
    ((_, report),) = probe([agent], again=False)
    if report.ends_process:
        raise LoadError(report.error)


async def _once(key: Any, load: Callable[[], _Source]) -> _Source:
    """Runs that come together share one load. One that failed is tried again by the next."""
    mine: Future[_Source] = Future()
    future = _sources.setdefault(key, mine)
    if future is mine:
        mine.set_running_or_notify_cancel()  # so that a cancelled run can't cancel it for others
        thread = threading.Thread(target=_settle, args=[key, mine, load], name="load", daemon=True)
        # In an empty context: a thread that the import starts must not keep this run's gate.
        contextvars.Context().run(thread.start)
    if not future.done():
        waiting = asyncio.wrap_future(future)
        waiting.add_done_callback(lambda done: done.cancelled() or done.exception())
        await asyncio.wait([waiting], timeout=LOAD_SECONDS)
        if not future.done():
            raise LoadError(f"It was still loading after {LOAD_SECONDS} seconds.")
    return future.result()


def _despite_others(load: Callable[[], _Source]) -> _Source:
    """Two threads that import one library can trip each other. A lock would let one hang all."""
    for _ in range(CLASH_RETRIES):
        try:
            return load()
        except Exception as error:
            alone = sum(not future.done() for future in list(_sources.values())) < 2
            if alone or not _CLASH.search(str(error)):
                raise
        time.sleep(random.uniform(0.5, 2))
    return load()


def _settle(key: Any, future: Future[_Source], load: Callable[[], _Source]) -> None:
    try:
        future.set_result(_despite_others(load))
    except BaseException as error:
        del _sources[key]
        if not isinstance(error, Exception):
            cause, error = error, LoadError(f"Importing it raised {error!r}.")
            error.__cause__ = cause
        future.set_exception(error)
