"""Builds an agent from its blueprint."""

from __future__ import annotations

import asyncio
from contextlib import AsyncExitStack
from functools import cache, lru_cache
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import ModelChoice
from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool

from gate.core.values import clip
from gate.drex.classifier import NaceClassifier
from gate.drex.hosts import drex_is_on
from gate.errors import LoadError
from gate.langchain.routing.models import NaceModelRouterMiddleware
from gate.process.loading.factories import GraphRequest
from gate.process.loading.mcp_servers import install_hint, tools_at
from gate.process.loading.model_fit import FitToModel
from gate.process.source import MadeSource

_EXTRAS = {"langchain_openai": "openai", "langchain_anthropic": "anthropic"}


async def build(blueprint: MadeSource, request: GraphRequest, stack: AsyncExitStack) -> Any:
    """Servers are asked for their tools each time, so that a change is seen before a call."""
    models = [await asyncio.to_thread(chat_model, model.name) for model in blueprint.models]
    tools, notes = [], request.notes
    for server in blueprint.servers:
        offered = await tools_at(server, stack, request.sessions)
        tools += [offered[name] for name in server.tools if name in offered]
        if missing := [name for name in server.tools if name not in offered]:
            notes.append(f"{server.name} does not offer {', '.join(missing)}.")
        if not server.tools:
            notes.append(f"{server.name} has no tool on its allowlist yet.")
        request.offered.setdefault(server.name, []).extend(offered)
    if len(models) > 1 and not drex_is_on():
        notes.append(f"Drex is off, so every run uses the last model, {blueprint.models[-1].name}.")
    return await asyncio.to_thread(_assemble, blueprint, models, tools)


@lru_cache(maxsize=64)
def chat_model(name: str) -> BaseChatModel:
    try:
        return init_chat_model(name)
    except ImportError as error:
        if extra := _EXTRAS.get(getattr(error.__cause__, "name", "")):
            raise LoadError(f"{name} needs its provider. {install_hint(extra)}") from error
        raise LoadError(str(error)) from error  # LangChain's message names the package
    except Exception as error:
        raise LoadError(f"The model {name} can't be used. {clip(str(error), 600)}") from error


def _assemble(blueprint: MadeSource, models: list[BaseChatModel], tools: list[BaseTool]) -> Any:
    middleware: list[Any] = []
    if len(models) > 1 and drex_is_on():
        choices = {
            spec.name: ModelChoice(model, spec.suits or _usual_tasks(place, len(models)))
            for place, (spec, model) in enumerate(zip(blueprint.models, models, strict=True))
        }
        middleware.append(NaceModelRouterMiddleware(choices, classifier=_classifier()))
    middleware.append(FitToModel(tool.name for tool in tools))  # last, so that it sees the model
    prompt = blueprint.system_prompt or None
    return create_agent(models[-1], tools, system_prompt=prompt, middleware=middleware)


def _usual_tasks(place: int, count: int) -> str:
    if place == 0:
        return "Simple, routine requests: a lookup, a short answer, one obvious step."
    if place == count - 1:
        return "Hard, ambiguous or high-stakes requests that take many steps."
    return f"Requests of moderate difficulty: level {place + 1} of {count}."


@cache
def _classifier() -> NaceClassifier:
    return NaceClassifier()
