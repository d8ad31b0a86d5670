"""The protocol's routers, and how a refusal is worded."""

from importlib.metadata import version
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.urls import path
from ninja import NinjaAPI
from ninja.errors import ValidationError

from nace_review import db
from nace_review.api.agent_server import (
    access,
    assistants,
    commands,
    crons,
    runs,
    states,
    store,
    threads,
    wire,
)
from nace_review.api.urls import bad_parameter, database_away, refused
from nace_review.errors import ReviewError

api = NinjaAPI(
    title="Nace Review: the Agent Server protocol",
    description="For the LangGraph SDKs. Send a token as `x-api-key`.",
    urls_namespace="agent_server",
    docs_url=None,
)
api.add_router("", crons.router)  # first, since "crons" would pass for a run's id
api.add_router("", store.router)
api.add_router("", assistants.router)
api.add_router("", threads.router)
api.add_router("", states.router)
api.add_router("", runs.router)
api.add_router("", commands.router)


@api.get("/ok", **wire.takes())
async def ok(request: HttpRequest) -> HttpResponse:
    return wire.reply({"ok": True})


@api.get("/info", **wire.takes())
async def info(request: HttpRequest) -> HttpResponse:
    """Chat front ends ask for this, to see whether their key is good."""
    await access.identify(request)
    return wire.reply({"version": version("nace-review"), "flags": {"assistants": True}})


handlers: dict[Any, Any] = {ReviewError: refused, ValidationError: bad_parameter}
for kind, handler in (handlers | dict.fromkeys(db.Unreachable, database_away)).items():
    api.add_exception_handler(kind, handler)

urlpatterns = [path("", api.urls)]
