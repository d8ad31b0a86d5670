"""Puts a request to its project's `auth` handlers. Whatever goes wrong there, it is refused."""

from __future__ import annotations

import json
import logging
from typing import Any

from django.conf import settings
from django.http import HttpRequest
from pydantic import BaseModel, Field, field_validator

from gate.errors import LoadError
from nace_review.api.agent_server import filters, shapes
from nace_review.api.agent_server.projects import Projects
from nace_review.client.tokens import AGENT_PREFIX, PREFIX
from nace_review.errors import ReviewError

Check = tuple[str, str, Any]  # a resource, an action and a value
log = logging.getLogger(__name__)


class HandlerRefused(ReviewError):
    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.status = status


class _Refusal(BaseModel):
    status: int = Field(ge=400, lt=600)
    detail: str


class User(BaseModel, extra="allow"):
    identity: shapes.Text = Field(min_length=1, max_length=500)
    display_name: str
    permissions: list[str]


class HandlerAnswer(BaseModel):
    refusal: _Refusal | None = None
    value: dict[str, Any] = {}  # as the handler left it
    filter: shapes.Object | None = None  # None if no handler applies

    @field_validator("filter")
    @classmethod
    def _is_known(cls, wanted: Any) -> Any:
        filters.matching(wanted or {})
        return wanted

    def require(self) -> None:
        if self.refusal:
            raise HandlerRefused(self.refusal.status, self.refusal.detail)


class _Admission(BaseModel):
    user: User
    answers: list[HandlerAnswer]


async def admit(
    asker: HttpRequest | dict[str, Any], projects: Projects, name: str, checks: list[Check]
) -> tuple[User, list[HandlerAnswer]]:
    """The user, and an answer for each check. It takes a request, or a user from an earlier one."""
    who = {"request": _as_sent(asker)} if isinstance(asker, HttpRequest) else {"user": asker}
    sent = {**who, "checks": json.loads(json.dumps(checks, default=str))}
    try:
        reply = await projects.ask(name, "admit", **sent)
        HandlerAnswer.model_validate(reply).require()
        admission = _Admission.model_validate(reply)
    except (LoadError, ValueError) as error:
        # Not to the client, who may be anyone.
        log.error("The auth handlers of %s failed: %s", name, error)
        raise HandlerRefused(
            503, "The project's auth handlers failed. The server's log says why."
        ) from None
    return admission.user, admission.answers


def has_our_token(header: str) -> bool:
    return any(word.startswith((PREFIX, AGENT_PREFIX)) for word in header.split())


def _as_sent(request: HttpRequest) -> dict[str, Any]:
    """Without our own tokens and cookies, with which project code could decide its own calls."""
    ours = (settings.SESSION_COOKIE_NAME, settings.CSRF_COOKIE_NAME)
    headers = {name: text for name, text in request.headers.items() if not has_our_token(text)}
    cookies = [each.strip() for each in headers.pop("Cookie", "").split(";")]
    if theirs := [each for each in cookies if each and each.partition("=")[0].strip() not in ours]:
        headers["Cookie"] = "; ".join(theirs)
    return {
        "method": request.method,
        "scheme": request.scheme,
        "path": request.path.removeprefix("/langgraph"),
        "path_params": request.resolver_match.kwargs if request.resolver_match else {},
        "query_params": request.GET.dict(),
        "query_string": request.GET.urlencode(),
        "headers": list(headers.items()),
        "body": request.body,
    }


def apply_changes(value: dict[str, Any], changed: dict[str, Any]) -> None:
    """In place at every depth, as if the handler had been given the route's own objects."""
    for name in value.keys() - changed.keys():
        if isinstance(value[name], dict):
            value[name].clear()
        else:
            del value[name]
    for name, new in changed.items():
        if isinstance(new, dict) and isinstance(value.get(name), dict):
            apply_changes(value[name], new)
        else:
            value[name] = new
