"""Registering, changing and deleting agents."""

from __future__ import annotations

import re
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from django.contrib.auth.models import Group
from django.db import transaction

from gate.core.policy import Policy
from nace_review.accounts import actions as accounts
from nace_review.accounts.actor import Actor
from nace_review.accounts.models import Token
from nace_review.accounts.roles import Role
from nace_review.agents.actions import privileges
from nace_review.agents.actions.versions import add_version
from nace_review.agents.blueprint import Blueprint
from nace_review.agents.models import Agent, AgentKind
from nace_review.audit import actions as audit
from nace_review.errors import Conflict, Invalid

SLUG = re.compile(r"[-\w]{1,100}", re.ASCII)
_CARRIED_OVER = ("forbid_self_approval", "confirmed", "enabled", "disabled_by")


@transaction.atomic
def register(slug: str, *, acting_user: Actor, **fields: Any) -> Agent:
    """The agent of that slug, made if there is none.

    A new one has the default policy, unless it takes the place of one that has made a call.
    """
    acting_user.require("Registering an agent", Role.DEVELOPER)
    if not SLUG.fullmatch(slug):
        raise Invalid({"slug": "Use 1 to 100 letters, digits, hyphens and underscores."})
    _require_permitted_secrets(fields.get("blueprint"))
    agent, created = Agent.objects.get_or_create(slug=slug, defaults={"name": slug, **fields})
    if not created:
        return agent
    audit.record("agent.registered", actor=acting_user.name, subject=slug, **_for_the_log(fields))
    before = privileges.predecessor(agent)
    if before is None:
        add_version(agent, Policy(), acting_user, "The default policy.")
        return agent
    for name in _CARRIED_OVER:
        setattr(agent, name, getattr(before, name))
    agent.save()
    agent.reviewer_groups.set(before.reviewer_groups.all())
    add_version(agent, before.live_policy, acting_user, f"Carried over from {before.slug}.")
    _require_operator_to_repoint(before, agent, acting_user)
    return agent


def ensure_outside_agent(slug: str, *, acting_user: Actor) -> Agent:
    agent = register(slug, kind=AgentKind.OUTSIDE, acting_user=acting_user)
    if agent.kind != AgentKind.OUTSIDE:
        raise Conflict(f"{slug} runs on this server. Give the outside agent another name.")
    return agent


@transaction.atomic
def create_agent_token(
    slug: str, *, name: str = "", expires_at: datetime | None = None, acting_user: Actor
) -> str:
    """The secret of a new token for an outside agent, which is registered if need be.

    For an agent made here, it is for the clients of that agent's MCP servers.
    """
    if made := Agent.objects.filter(slug=slug, kind=AgentKind.MADE).first():
        privileges.require_role(acting_user)
        privileges.require_operator_for(["a token for its MCP servers"], made, acting_user)
    else:
        ensure_outside_agent(slug, acting_user=acting_user)
    return accounts.create_token(
        agent_slug=slug, name=name, expires_at=expires_at, acting_user=acting_user
    )


@transaction.atomic
def update_agent(
    agent: Agent,
    *,
    acting_user: Actor,
    reviewer_groups: Iterable[Group] | None = None,
    **fields: Any,
) -> Agent:
    """Sets the fields given, and gives the agent as it then is."""
    privileges.require_role(acting_user)
    old = Agent.objects.select_for_update(no_key=True).get(pk=agent.pk)
    new = Agent.objects.get(pk=agent.pk)
    changes = {name: value for name, value in fields.items() if getattr(old, name) != value}
    for name, value in changes.items():
        setattr(new, name, value)
    _require_permitted_secrets(changes.get("blueprint"))
    _require_operator_to_repoint(old, new, acting_user)
    looser = []
    if old.forbid_self_approval and not new.forbid_self_approval:
        looser.append("allowing self-approval")
    if new.enabled and not old.enabled and old.disabled_by != acting_user.name:
        looser.append("enabling it after someone else disabled it")
    if reviewer_groups is not None and set(reviewer_groups) != set(old.reviewer_groups.all()):
        looser.append("changing its reviewers")
        new.reviewer_groups.set(reviewer_groups)
        changes["reviewer_groups"] = sorted(group.name for group in reviewer_groups)
    privileges.require_operator_for(looser, old, acting_user)
    if "enabled" in changes:
        new.disabled_by = "" if new.enabled else acting_user.name
    new.save()
    if changes.pop("enabled", None) is not None:
        kind = "agent.enabled" if new.enabled else "agent.disabled"
        audit.record(kind, actor=acting_user.name, subject=new.slug)
    if changes:
        audit.record(
            "agent.changed", actor=acting_user.name, subject=new.slug, **_for_the_log(changes)
        )
    return new


@transaction.atomic
def remove_agent(agent: Agent, *, acting_user: Actor) -> None:
    """Its runs, calls and policy versions stay, and its waiting runs can still end."""
    privileges.require_role(acting_user)
    if Agent.objects.filter(pk=agent.pk).update(removed=True):
        audit.record("agent.deleted", actor=acting_user.name, subject=agent.slug)
        for token in Token.objects.filter(agent_slug=agent.slug, revoked_at=None):
            accounts.revoke_token(token, acting_user=acting_user)


def _require_operator_to_repoint(old: Agent, new: Agent, actor: Actor) -> None:
    """Its rules name tools, so other tools under those names would come under its allows."""
    if (new.kind, new.shown_project, new.graph) != (old.kind, old.shown_project, old.graph):
        change = "giving it another graph"
    elif new.blueprint and _reach(new) - _reach(old):
        change = "giving it other tools or servers"
    else:
        return
    for each in (old, new):
        privileges.require_operator_for([change], each, actor)


def _reach(agent: Agent) -> set[tuple[str, ...]]:
    return Blueprint.model_validate(agent.blueprint).reach()


def _require_permitted_secrets(blueprint: Any) -> None:
    for server in Blueprint.model_validate(blueprint).servers if blueprint else ():
        if refusal := server.refusal():
            raise Invalid({"secret": refusal})


def _for_the_log(fields: dict[str, Any]) -> dict[str, Any]:
    if not fields.get("blueprint"):
        return fields
    return {**fields, "blueprint": Blueprint.model_validate(fields["blueprint"]).without_keys()}
