"""Loads an agent in this process, and says what is in it."""

from __future__ import annotations

import asyncio
import sys
import traceback
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any
from uuid import uuid4

from langchain_core.tools import BaseTool

from gate.core.values import clip
from gate.errors import Halted, LoadError
from gate.langchain.binding import declares_read_only, is_from_server, schema_of
from gate.process.loading.bypasses import bypasses_in
from gate.process.loading.connections import check_blueprint, check_graph
from gate.process.loading.contents import tools_of
from gate.process.loading.factories import GraphRequest
from gate.process.loading.loaded import load
from gate.process.loading.shapes import context_schema_of, input_schema_of
from gate.process.report import Report
from gate.process.source import MadeSource, read_source


async def describe(source: dict[str, Any], connect: bool = False) -> Report:
    """With `connect`, its models and servers are tried too."""
    request = GraphRequest({"configurable": {"thread_id": str(uuid4())}}, is_run=False)
    checks = []
    try:
        if connect and isinstance(made := read_source(source), MadeSource):
            models, servers = await check_blueprint(made)
            checks = models + servers
            if failed := [text for passed, text in servers if not passed]:
                return Report(error=failed[0], checks=checks)  # and not wait for it a second time
        loaded = await asyncio.to_thread(load, source)
        async with AsyncExitStack() as stack:
            graph = await loaded.open(request, stack)
            return Report(
                version=loaded.version,
                tools=[_tool(tool) for tool in tools_of(graph).values()],
                input_schema=input_schema_of(graph),
                context_schema=context_schema_of(graph),
                needs_context=loaded.needs_context,
                outline=_outline(graph),
                warnings=[*bypasses_in(graph), *request.notes],
                offered=request.offered,
                checks=checks or (await check_graph(graph) if connect else []),
            )
    except BaseException as error:
        return Report(error=clip(explain(error), 8000), checks=checks)


def _tool(tool: BaseTool) -> dict[str, Any]:
    return {
        "name": tool.name,
        "description": tool.description,
        "schema": schema_of(tool),
        "read_only_hint": declares_read_only(tool) and not is_from_server(tool),
        "from_server": is_from_server(tool),
        "suggests_read_only": declares_read_only(tool) and is_from_server(tool),
    }


def _outline(graph: Any) -> dict[str, Any] | None:
    try:
        drawn = graph.get_graph()
    except Exception:  # LangGraph finds the edges by a dry run, which a reducer may refuse
        return None
    edges = [[edge.source, edge.target, edge.conditional] for edge in drawn.edges]
    return {"nodes": list(drawn.nodes), "edges": edges}


def explain(error: BaseException) -> str:
    """The cause on the first line, and then the agent's own part of the traceback."""
    if isinstance(error, Halted) or isinstance(error.__cause__, Halted):
        return "It calls a tool as it loads, where no run can answer for it. Call it from a node."
    if isinstance(error, LoadError):
        return str(error)
    ours = str(Path(__file__).parent)
    frames = traceback.extract_tb(error.__traceback__)
    last = max((n for n, frame in enumerate(frames) if frame.filename.startswith(ours)), default=-1)
    theirs = [frame for frame in frames[last + 1 :] if "importlib" not in frame.filename]
    cause = f"{type(error).__name__}: {error}"
    if isinstance(error, ModuleNotFoundError):
        cause += f". Install the project's dependencies in {sys.prefix}."
    return "\n".join([cause, "".join(traceback.format_list(theirs))]).strip()
