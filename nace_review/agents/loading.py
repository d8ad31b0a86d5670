"""Loads an agent in the calling process."""

from __future__ import annotations

import asyncio
import contextvars
import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from gate.core.values import digest
from gate.process.loading import GraphRequest, Loaded, load
from nace_review.agents.launching import launch_of
from nace_review.agents.models import Agent
from nace_review.sandbox.files import private_folder

_loaded: dict[str, Loaded] = {}


def source_of(agent: Agent) -> dict[str, Any]:
    launch, source = launch_of(agent)
    for name, value in launch.env.items():
        os.environ.setdefault(name, value)
    if agent.kind != "made":
        os.chdir(launch.folder or private_folder(launch.name))
    return source


@asynccontextmanager
async def open_graph(agent: Agent, request: GraphRequest) -> AsyncIterator[Any]:
    source = await asyncio.to_thread(source_of, agent)
    if (key := digest(source)) not in _loaded:
        _loaded[key] = await asyncio.to_thread(contextvars.Context().run, load, source)
    async with AsyncExitStack() as stack:
        yield await _loaded[key].open(request, stack)
