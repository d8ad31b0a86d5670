"""`{% load cards %}`: what every page tells operators, and what a card's forms start with."""

from __future__ import annotations

from django import template

from gate.core.interrupts import decisions_for
from gate.judges.settings import judge_name
from nace_review.accounts.actor import Actor
from nace_review.agents.models import ProposalAnswer, ProposedChange
from nace_review.inbox import questions
from nace_review.inbox.schema_form import SchemaForm
from nace_review.ledger import judge as judging
from nace_review.ledger.models import Call

register = template.Library()
register.simple_tag(judge_name, name="judge_name")
register.simple_tag(judging.judge_trouble, name="judge_trouble")
register.filter("takes_all", questions.takes_all)
register.filter("decisions", decisions_for)


@register.simple_tag
def returned_form(call: Call) -> SchemaForm | None:
    """Takes a masked call."""
    if not call.returned:
        return None
    args, faults = call.returned["args"], call.returned["faults"]
    return SchemaForm(call.brief.schema, args, label="Arguments", resizable=True, faults=faults)


@register.simple_tag
def waiting_proposals(actor: Actor) -> list[ProposedChange]:
    """All of them for an operator, and a developer's own."""
    rows = ProposedChange.objects.filter(agent__removed=False).select_related("agent")
    return list((rows if actor.is_operator else rows.filter(author=actor.name)).defer("posted"))


@register.simple_tag
def proposal_answers(actor: Actor) -> list[ProposalAnswer]:
    return list(ProposalAnswer.objects.filter(author=actor.name)[:3])
