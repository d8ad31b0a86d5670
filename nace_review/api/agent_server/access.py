"""Who is asking, and what they may see. Every route begins with `permit`."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, TypeVar

from django.db.models import Q
from django.http import HttpRequest

from nace_review import db
from nace_review.accounts.actor import Actor
from nace_review.accounts.tokens import bearer
from nace_review.api.agent_server import wire
from nace_review.api.auth import person_for
from nace_review.errors import Forbidden, Invalid, ReviewError

T = TypeVar("T")


class Unknown(ReviewError):
    status = 401


@dataclass(frozen=True)
class Permit:
    actor: Actor
    threads: Q  # those that this request may touch
    assistants: Q
    run_fields: dict[str, Any] = field(default_factory=dict)  # for each run that it starts


async def permit(request: HttpRequest, resource: str, action: str, value: Any = None) -> Permit:
    """The resources, actions and values are those of `langgraph_sdk.Auth`."""
    token = request.META.get("HTTP_X_API_KEY") or bearer(request.META.get("HTTP_AUTHORIZATION", ""))
    actor = await db.offload(person_for, token) if token else None
    if actor is None:
        raise Unknown("Send a valid token, as `x-api-key: TOKEN`.")
    if not (actor.is_developer or actor.is_operator):
        raise Forbidden("This needs the developer or the operator role.")
    own = Q() if actor.is_operator else Q(owner=actor.id)
    return Permit(actor, threads=own, assistants=own if action in ("update", "delete") else Q())


async def body(request: HttpRequest, shape: type[T]) -> T:
    """Whoever is not let in at all hears that, and not what is wrong with their body."""
    try:
        return wire.read(request, shape)
    except Invalid:
        await permit(request, "assistants", "search", {})
        raise
