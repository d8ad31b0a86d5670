"""Tokens open the API. Cookies don't, so no other site can call it."""

from django.http import HttpRequest
from ninja.security import HttpBearer

from nace_review import db
from nace_review.accounts.actor import Actor
from nace_review.accounts.tokens import authenticate
from nace_review.errors import Forbidden


class ApiRequest(HttpRequest):
    auth: Actor


def person_for(token: str) -> Actor | None:
    actor = authenticate(token)
    if actor and actor.agent:
        raise Forbidden("An agent's token can only ask about that agent's own tool calls.")
    if actor and not actor.roles:
        raise Forbidden("This account has no role yet. Ask an operator for one.")
    return actor


class PersonToken(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> Actor | None:
        return person_for(token)


def agent_for(token: str) -> Actor | None:
    actor = authenticate(token)
    if actor and not actor.agent:
        raise Forbidden("This needs an agent's token, not a person's.")
    return actor


class AgentToken(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> Actor | None:
        return agent_for(token)


class AgentTokenWhileWaiting(HttpBearer):
    async def authenticate(self, request: HttpRequest, token: str) -> Actor | None:
        return await db.offload(agent_for, token)
