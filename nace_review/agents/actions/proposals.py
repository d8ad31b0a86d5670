"""Changes that a developer asks an operator to make."""

from __future__ import annotations

import logging
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.core import mail
from django.db import transaction
from django.db.models import Q, QuerySet

from nace_review.accounts import links
from nace_review.accounts.actor import Actor
from nace_review.accounts.roles import Role
from nace_review.agents.actions import privileges
from nace_review.agents.models import Agent, ProposalAnswer, ProposedChange, Subject
from nace_review.audit import actions as audit
from nace_review.errors import Conflict, Forbidden

GONE = "That proposal was replaced, or is already decided."
PROPOSED = "Your change is proposed. Operators now see it on every page."
log = logging.getLogger(__name__)


@transaction.atomic
def propose_change(
    agent: Agent, subject: Subject, posted: dict[str, Any], *, name: str = "", acting_user: Actor
) -> None:
    """It replaces the author's last one under a new id, so that nobody accepts it unseen."""
    privileges.require_role(acting_user)
    Agent.objects.select_for_update(no_key=True).get(pk=agent.pk)
    key = {"author": acting_user.name, "subject": subject, "name": name}
    replaced, _ = agent.proposed.filter(**key).delete()
    proposal = agent.proposed.create(**key, posted=posted)
    audit.record("agent.change_proposed", actor=acting_user.name, subject=agent.slug, to=subject)
    if settings.EMAIL_URL and not replaced:
        transaction.on_commit(lambda: _mail_operators(proposal))


def _mail_operators(proposal: ProposedChange) -> None:
    operators = User.objects.filter(Q(groups__name=Role.OPERATOR) | Q(is_superuser=True))
    _mail(operators, "a change waits for you", f"{proposal.author} proposes {proposal}.")


def _mail(people: QuerySet[User], subject: str, text: str) -> None:
    addresses = people.filter(is_active=True).exclude(email="").values_list("email", flat=True)
    # The list of agents, since the proposal's own address changes when it is replaced.
    body = f"{text}\n\n{links.address()}/agents/\n"
    try:
        mail.send_mail(f"Nace Review: {subject}", body, None, sorted(set(addresses)))
    except OSError as error:
        log.error("A mail about a proposal was not sent: %.300s", error)


def find_proposal(agent: Agent, subject: Subject, number: str) -> ProposedChange | None:
    return next((p for p in agent.proposed.filter(subject=subject) if str(p.pk) == number), None)


@transaction.atomic
def close_proposal(
    proposal: ProposedChange, *, accepted: bool, reason: str = "", acting_user: Actor
) -> None:
    """To accept one, call this in the transaction that makes the change."""
    if not acting_user.is_operator and (accepted or acting_user.name != proposal.author):
        raise Forbidden("Deciding on a proposed change needs the operator role.")
    Agent.with_removed.select_for_update(no_key=True).get(pk=proposal.agent_id)
    if not ProposedChange.objects.filter(pk=proposal.pk).delete()[0]:
        raise Conflict(GONE)
    kind = "agent.change_accepted" if accepted else "agent.change_declined"
    facts = {
        "by": proposal.author,
        "to": proposal.subject,
        **({"reason": reason} if reason else {}),
    }
    audit.record(kind, actor=acting_user.name, subject=proposal.agent.slug, **facts)
    if acting_user.name != proposal.author:
        _tell_author(proposal, accepted, reason, acting_user)


def _tell_author(proposal: ProposedChange, accepted: bool, reason: str, operator: Actor) -> None:
    word = "accepted" if accepted else "declined"
    text = f"You proposed {proposal}. {operator.name} {word} it"
    text += f": “{reason}”" if reason else "."
    ProposalAnswer.objects.create(author=proposal.author, accepted=accepted, text=text)
    if settings.EMAIL_URL:
        author = User.objects.filter(username=proposal.author)
        transaction.on_commit(lambda: _mail(author, f"your change was {word}", text))
