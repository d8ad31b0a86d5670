"""Every change to an agent or its policy."""

from __future__ import annotations

from collections.abc import Iterable

from django.db import transaction
from django.utils.text import slugify

from gate.call import Call
from gate.policy import Policy
from nace_review.accounts.actor import Actor
from nace_review.accounts.roles import Role
from nace_review.agents import loading
from nace_review.agents.models import Agent, Kind, PolicyVersion, Tool
from nace_review.audit import actions as audit
from nace_review.errors import Conflict, Forbidden


@transaction.atomic
def register(slug: str, *, acting_user: Actor, **fields: object) -> Agent:
    """The agent of that slug, made with the default policy if there is none."""
    if not acting_user.has(Role.DEVELOPER):
        raise Forbidden("Registering an agent needs the developer role.")
    agent, created = Agent.objects.get_or_create(slug=slug, defaults={"name": slug, **fields})
    if created:
        audit.record("agent.registered", actor=acting_user.name, subject=slug, **fields)
        _add_version(agent, Policy(), acting_user, "The default policy.")
    return agent


def sync_agents(*, acting_user: Actor) -> list[Agent]:
    """Registers each graph of the agents folder under its key."""
    return [
        register(slugify(key), graph=key, acting_user=acting_user) for key in loading.graph_keys()
    ]


def register_example(*, acting_user: Actor) -> Agent:
    fields = {"kind": Kind.EXAMPLE, "graph": "support", "name": "Support agent"}
    return register("support", acting_user=acting_user, **fields)


def ensure_outside_agent(slug: str, *, acting_user: Actor) -> Agent:
    return register(slug, kind=Kind.OUTSIDE, acting_user=acting_user)


@transaction.atomic
def set_policy(
    agent: Agent, policy: Policy, *, acting_user: Actor, note: str = "", base: int | None = None
) -> PolicyVersion:
    """Makes `policy` live. With `base`, only if that is still the live version's number."""
    if not acting_user.has(Role.OPERATOR):
        raise Forbidden("Changing a policy needs the operator role.")
    live = Agent.objects.select_for_update(no_key=True).get(pk=agent.pk).policy
    if live and base is not None and live.number != base:
        raise Conflict(
            f"The policy of {agent.slug} has moved from version {base} to version {live.number}, "
            f"by {live.author}."
        )
    if live and live.content == policy:
        return live
    return _add_version(agent, policy, acting_user, note)


def _add_version(agent: Agent, policy: Policy, author: Actor, note: str) -> PolicyVersion:
    latest = agent.versions.first()
    agent.policy = version = agent.versions.create(
        number=latest.number + 1 if latest else 1,
        document=policy.model_dump_json(),
        author=author.name,
        note=note,
    )
    agent.save(update_fields=["policy"])
    audit.record(
        "policy.changed",
        actor=author.name,
        subject=agent.slug,
        version=version.number,
        policy=policy.model_dump(mode="json", exclude_defaults=True),
    )
    return version


def learn_tools(agent_id: int, calls: Iterable[Call]) -> None:
    """Notes the tools of these calls as they now are."""
    tools = {
        call.name: Tool(
            agent_id=agent_id,
            name=call.name,
            description=call.description,
            schema=call.schema,
            read_only_hint=call.read_only,
        )
        for call in calls
    }
    Tool.objects.bulk_create(
        [tools[name] for name in sorted(tools)],
        update_conflicts=True,
        unique_fields=["agent", "name"],
        update_fields=["description", "schema", "read_only_hint"],
    )
