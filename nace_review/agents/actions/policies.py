"""An agent's policy, of which each change is a new version."""

from __future__ import annotations

from django.db import transaction

from gate.core.policy import Policy
from nace_review.accounts.actor import Actor
from nace_review.agents.actions import privileges
from nace_review.agents.actions.secrets import retire_secrets
from nace_review.agents.models import Agent, PolicyVersion
from nace_review.agents.tightening import loosenings
from nace_review.audit import actions as audit
from nace_review.errors import Conflict


@transaction.atomic
def set_policy(
    agent: Agent, policy: Policy, *, acting_user: Actor, note: str = "", base: int | None = None
) -> PolicyVersion:
    """Makes `policy` live. With `base`, only if that is still the live version's number."""
    privileges.require_role(acting_user)
    live = Agent.with_removed.select_for_update(no_key=True).get(pk=agent.pk).policy
    if live and base is not None and live.number != base:
        raise Conflict(
            f"The policy of {agent.slug} has moved from version {base} to version {live.number}, "
            f"by {live.author}."
        )
    if live and live.content == policy:
        return live
    if not acting_user.is_operator:
        looser = loosenings(live.content if live else Policy(), policy)
        privileges.require_operator_for(looser, agent, acting_user)
    return add_version(agent, policy, acting_user, note)


def add_version(agent: Agent, policy: Policy, author: Actor, note: str) -> PolicyVersion:
    latest = agent.versions.first()
    retire_secrets(agent.id, latest.content.secret if latest else (), policy.secret)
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
