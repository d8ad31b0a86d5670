"""Tries an agent's models and MCP servers, each by itself."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Awaitable
from contextlib import AsyncExitStack
from typing import Any

from langchain_core.language_models import BaseChatModel

from gate.core.values import clip
from gate.errors import LoadError
from gate.process.loading.contents import parts_of
from gate.process.source import MadeSource, ServerSource

SECONDS = 35
MAX_MODELS = 8
Check = tuple[bool, str]


async def check_blueprint(blueprint: MadeSource) -> tuple[list[Check], list[Check]]:
    """The checks of its models, and those of its servers."""
    models = [_check(f"The model {m.name}", _ask_by_name(m.name)) for m in blueprint.models]
    servers = [_check(f"The MCP server {each.name}", _list(each)) for each in blueprint.servers]
    checks = await asyncio.gather(*models, *servers)
    return checks[: len(models)], checks[len(models) :]


async def check_graph(graph: Any) -> list[Check]:
    """A project's own MCP servers were reached when it loaded."""
    found = {_name(part): part for part in parts_of(graph) if isinstance(part, BaseChatModel)}
    if not found:
        return [(True, "No model was found before a run, so none was tried.")]
    models = list(found.items())[:MAX_MODELS]
    return await asyncio.gather(*(_check(f"The model {name}", _ask(m)) for name, m in models))


async def _check(what: str, attempt: Awaitable[str]) -> Check:
    try:
        return True, f"{what} {await asyncio.wait_for(attempt, SECONDS)}."
    except TimeoutError:
        return False, f"{what} did not answer in {SECONDS} seconds."
    except LoadError as error:
        return False, str(error)
    except Exception as error:
        return False, f"{what} failed. {type(error).__name__}: {clip(_without_keys(error), 400)}"


def _without_keys(error: Exception) -> str:
    """A provider may quote the key that it refuses."""
    text = str(error)
    for name, value in os.environ.items():
        if name.endswith(("_KEY", "_TOKEN")) and len(value) > 5:
            text = text.replace(value, f"${name}")
    return text


def _name(model: BaseChatModel) -> str:
    return str(getattr(model, "model_name", None) or getattr(model, "model", type(model).__name__))


async def _ask_by_name(name: str) -> str:
    from gate.process.loading import made

    return await _ask(await asyncio.to_thread(made.chat_model, name))


async def _ask(model: BaseChatModel) -> str:
    await model.ainvoke("Reply with the word OK.")
    return "answers"


async def _list(server: ServerSource) -> str:
    from gate.process.loading.mcp_servers import tools_at  # a project may lack the `mcp` package

    async with AsyncExitStack() as stack:
        count = len(await tools_at(server, stack, []))
    return f"offers {count} tool{'s' * (count != 1)}"
