"""Planning and applying a policy file."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from django.db import transaction

from gate.core.policy import Policy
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
        base = _base(agent, policy, path)
        agent.policy = set_policy(agent, policy, acting_user=acting_user, note=note, base=base)
        note_plan(agent, policy, path)
        versions.append(agent.policy)
    return versions


def _base(agent: Agent, policy: Policy, path: Path) -> int:
    """The live version that the file's author knew of, so that no other is overwritten unseen."""
    plans = Plan.objects.filter(agent=agent).order_by("-id")
    # By content, so that what was replayed can go live from any machine.
    if plan := plans.filter(digest=fingerprint(policy)).first():
        return plan.base
    last = plans.filter(path=str(path.resolve())).first()
    if last is None and agent.live_policy != Policy():
        raise Conflict(f"The file's policy for {agent.slug} has not been planned.")
    if last is None:
        return agent.policy.number if agent.policy else 0
    seen = agent.versions.filter(number=last.base).first()
    if last.digest != fingerprint(seen.content if seen else Policy()):
        raise Conflict(f"The file's policy for {agent.slug} has changed since its plan.")
    return last.base
