"""An agent's policy, of which each change is a new version."""

from __future__ import annotations

from gate.core.policy import Policy
from nace_review.accounts.actor import Actor
from nace_review.agents.actions.secrets import retire_secrets
from nace_review.agents.models import Agent, PolicyVersion
from nace_review.audit import actions as audit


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
