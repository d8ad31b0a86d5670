"""Stores candidates, and applies them."""

from __future__ import annotations

from typing import Any

from django.db import transaction

from gate.core.policy import Policy
from nace_review.accounts.actor import Actor
from nace_review.accounts.roles import Role
from nace_review.agents.models import Agent, PolicyVersion
from nace_review.audit import actions as audit
from nace_review.errors import Conflict
from nace_review.judging.models import Candidate
from nace_review.policies.actions import set_policy


@transaction.atomic
def propose(result: dict[str, Any], agent: Agent | None, *, acting_user: Actor) -> Candidate:
    """Stores a winner. No policy changes until an operator applies it."""
    acting_user.require("Proposing a candidate", Role.OPERATOR)
    candidate = Candidate.objects.create(agent=agent, result=result)
    audit.record(
        "candidate.proposed",
        actor=acting_user.name,
        subject=str(candidate.pk),
        agent=agent and agent.slug,
        data_digest=result["data"]["digest"],
    )
    return candidate


def policy_with(candidate: Candidate, agent: Agent) -> Policy:
    """The agent's policy with the candidate's part. Its rules are not validated again."""
    return Policy.model_validate(dict(agent.live_policy) | candidate.result["policy"])


@transaction.atomic
def apply(candidate: Candidate, agent: Agent, *, acting_user: Actor) -> PolicyVersion:
    """Makes the candidate's part of the policy live, as a new version."""
    acting_user.require("Applying a candidate", Role.OPERATOR)
    candidate = Candidate.objects.select_for_update().get(pk=candidate.pk)
    if candidate.state == "applied" and (done := candidate.applied_as):
        raise Conflict(f"{done.author} has already applied this candidate, as {done}.")
    if not candidate.fits(agent):
        raise Conflict(
            f"The policy of {agent.slug} is not the one that this candidate was measured against. "
            "Train again."
        )
    candidate.applied_as = version = set_policy(
        agent,
        policy_with(candidate, agent),
        acting_user=acting_user,
        note=f"Candidate {candidate.pk}: {candidate.comparison.headline}.",
        base=agent.policy.number if agent.policy else None,
    )
    candidate.save(update_fields=["applied_as"])
    audit.record(
        "candidate.applied",
        actor=acting_user.name,
        subject=str(candidate.pk),
        agent=agent.slug,
        version=version.number,
    )
    return version
