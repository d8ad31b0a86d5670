"""Changes that a developer asks an operator to make."""

from __future__ import annotations

from django.db import transaction

from nace_review.accounts.actor import Actor
from nace_review.agents.actions import privileges
from nace_review.agents.models import Agent, ProposedChange
from nace_review.audit import actions as audit
from nace_review.errors import Conflict, Forbidden


@transaction.atomic
def propose_change(agent: Agent, posted: dict[str, list[str]], *, acting_user: Actor) -> None:
    """It replaces the author's last one under a new id, so that nobody accepts it unseen."""
    privileges.require_role(acting_user)
    Agent.objects.select_for_update(no_key=True).get(pk=agent.pk)
    agent.proposed.filter(author=acting_user.name).delete()
    agent.proposed.create(author=acting_user.name, posted=posted)
    audit.record("agent.change_proposed", actor=acting_user.name, subject=agent.slug)


@transaction.atomic
def close_proposal(proposal: ProposedChange, *, accepted: bool, acting_user: Actor) -> None:
    """To accept one, call this in the transaction that makes the change."""
    if not acting_user.is_operator and (accepted or acting_user.name != proposal.author):
        raise Forbidden("Deciding on a proposed change needs the operator role.")
    Agent.objects.select_for_update(no_key=True).get(pk=proposal.agent_id)
    if not ProposedChange.objects.filter(pk=proposal.pk).delete()[0]:
        raise Conflict("That proposal was replaced, or is already decided.")
    kind = "agent.change_accepted" if accepted else "agent.change_declined"
    audit.record(kind, actor=acting_user.name, subject=proposal.agent.slug, by=proposal.author)
