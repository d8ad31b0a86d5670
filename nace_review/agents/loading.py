"""Turns a registered agent into a graph."""

from __future__ import annotations

import importlib.util
import json
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from pathlib import Path
from typing import Any

from django.conf import settings
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool

from nace_review.agents.models import Agent, Kind


def graph_keys() -> list[str]:
    return list(_entries(settings.AGENTS_DIR)) if settings.AGENTS_DIR else []


@asynccontextmanager
async def open_graph(agent: Agent, config: RunnableConfig) -> AsyncIterator[Any]:
    """The compiled graph for one stretch of one run. It must not block the loop."""
    example = Path(__file__).parent.parent / "example"
    folder = example if agent.kind == Kind.EXAMPLE else settings.AGENTS_DIR
    path, _, name = _entries(folder)[agent.graph].rpartition(":")
    found = getattr(_module(folder / path), name)
    yield found if hasattr(found, "astream") else found()


def tools_of(graph: Any) -> dict[str, BaseTool]:
    """The tools that can be found in a graph without running it."""
    nodes = (getattr(node, "bound", None) for node in graph.nodes.values())
    return {k: v for node in nodes for k, v in getattr(node, "tools_by_name", {}).items()}


def _entries(folder: Any) -> dict[str, str]:
    return dict(json.loads((folder / "langgraph.json").read_bytes())["graphs"])


@cache
def _module(path: Path) -> Any:
    sys.path.insert(0, str(path.parent))
    return importlib.import_module(path.stem)
