"""What a card's forms hold before anyone has typed."""

from __future__ import annotations

from django import template

from gate.core.interrupts import decisions_for
from nace_review.inbox import questions
from nace_review.inbox.schema_form import SchemaForm
from nace_review.ledger.models import Call

register = template.Library()
register.filter("takes_all", questions.takes_all)


@register.simple_tag
def returned_form(call: Call) -> SchemaForm | None:
    """Takes a masked call."""
    if not call.returned:
        return None
    args, faults = call.returned["args"], call.returned["faults"]
    return SchemaForm(call.brief.schema, args, label="Arguments", resizable=True, faults=faults)


@register.filter
def decisions(call: Call) -> list[str]:
    return decisions_for(call.choices)
