"""Registering."""

from __future__ import annotations

from django.db import transaction

from gate.policy import Policy
from nace_review.accounts.actor import Actor
from nace_review.accounts.roles import Role
from nace_review.agents.actions.policies import add_version
from nace_review.agents.models import Agent, Kind
from nace_review.audit import actions as audit
from nace_review.errors import Forbidden


@transaction.atomic
def register(slug: str, *, acting_user: Actor, **fields: object) -> Agent:
    """The agent of that slug, made with the default policy if there is none."""
    if not acting_user.has(Role.DEVELOPER):
        raise Forbidden("Registering an agent needs the developer role.")
    agent, created = Agent.objects.get_or_create(slug=slug, defaults={"name": slug, **fields})
    if created:
        audit.record("agent.registered", actor=acting_user.name, subject=slug, **fields)
        add_version(agent, Policy(), acting_user, "The default policy.")
    return agent


def ensure_outside_agent(slug: str, *, acting_user: Actor) -> Agent:
    return register(slug, kind=Kind.OUTSIDE, acting_user=acting_user)
