"""Making a policy live, by itself or from a planned file."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

from django.db import transaction
from django.utils import timezone

from gate.core.policy import Policy
from nace_review.accounts.actor import Actor
from nace_review.agents.actions import privileges
from nace_review.agents.actions.proposals import close_proposal, propose_change
from nace_review.agents.actions.versions import add_version
from nace_review.agents.models import Agent, PolicyVersion, ProposedChange, Subject
from nace_review.errors import Conflict
from nace_review.ledger import budgets
from nace_review.ledger.quorums import raise_for_waiting
from nace_review.policies.keys import fingerprint, written
from nace_review.policies.models import Plan
from nace_review.policies.reading import FilePolicy
from nace_review.policies.tightening import loosenings

STARTING = timedelta(minutes=1)  # how long before its commit a call may have started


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
    require_right(agent, live.content if live else Policy(), policy, acting_user)
    transaction.on_commit(lambda: raise_for_waiting(agent.pk, policy), robust=True)
    began, new = timezone.now(), budgets.new_meters(live.content if live else Policy(), policy)
    budgets.count_past_calls(agent, new)
    version = add_version(agent, policy, acting_user, note)
    budgets.count_late_calls(agent, new, began - STARTING)
    return version


def propose_policy(
    agent: Agent, policy: Policy, *, acting_user: Actor, note: str, base: int
) -> None:
    posted = {"draft": written(policy), "base": base, "note": note}
    propose_change(agent, Subject.POLICY, posted, acting_user=acting_user)


@transaction.atomic
def accept_policy(
    proposal: ProposedChange, policy: Policy, *, acting_user: Actor, note: str, base: int
) -> PolicyVersion:
    """`policy` is what the operator replayed, who may have changed what was proposed."""
    close_proposal(proposal, accepted=True, acting_user=acting_user)
    note = f"Proposed by {proposal.author}. {note}".strip()
    return set_policy(proposal.agent, policy, acting_user=acting_user, note=note, base=base)


def require_right(agent: Agent, old: Policy, new: Policy, actor: Actor) -> None:
    """Once an agent has made a call, a developer may only tighten its policy. Raises Forbidden."""
    if not actor.is_operator:
        privileges.require_operator_for(loosenings(old, new), agent, actor)


def note_plan(agent: Agent, policy: Policy, path: Path) -> None:
    """Remembers which version was live when someone set this file beside it."""
    key = {"agent": agent, "path": str(path.resolve()), "digest": fingerprint(policy)}
    Plan.objects.filter(**key).delete()
    Plan.objects.create(**key, base=agent.policy_number)


@transaction.atomic
def apply_file(
    proposals: Sequence[FilePolicy], path: Path, *, acting_user: Actor, note: str = ""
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
        return agent.policy_number
    seen = agent.versions.filter(number=last.base).first()
    if last.digest != fingerprint(seen.content if seen else Policy()):
        raise Conflict(f"The file's policy for {agent.slug} has changed since its plan.")
    return last.base
