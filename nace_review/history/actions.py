"""Planning and applying a policy file."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from django.db import transaction

from gate.policy import Policy
from nace_review.accounts.actor import Actor
from nace_review.agents.actions import set_policy
from nace_review.agents.models import Agent, PolicyVersion
from nace_review.errors import Conflict
from nace_review.history.models import Plan
from nace_review.history.policies.reading import Proposal
from nace_review.history.policies.settings import fingerprint


def note_plan(agent: Agent, policy: Policy, path: Path) -> None:
    """Remembers which version was live when someone set this file beside it."""
    key = {"agent": agent, "path": str(path.resolve()), "digest": fingerprint(policy)}
    Plan.objects.filter(**key).delete()
    Plan.objects.create(**key, base=agent.policy.number if agent.policy else 0)


@transaction.atomic
def apply_file(
    proposals: Sequence[Proposal], path: Path, *, acting_user: Actor, note: str = ""
) -> list[PolicyVersion]:
    """Makes every changed policy live, or none. Returns the new versions."""
    versions = []
    for each in sorted(proposals, key=lambda each: each.agent.id):
        agent, policy = each.agent, each.policy
        if policy == agent.live_policy:
            continue
        # By content, so that only what was replayed goes live, from whichever machine.
        plans = Plan.objects.filter(agent=agent)
        plan = plans.filter(digest=fingerprint(policy)).order_by("-id").first()
        if plan is None:
            edited = plans.filter(path=str(path.resolve())).exists()
            fault = "has changed since its plan" if edited else "has not been planned"
            raise Conflict(f"The file's policy for {agent.slug} {fault}.")
        versions.append(
            set_policy(agent, policy, acting_user=acting_user, note=note, base=plan.base)
        )
    return versions
