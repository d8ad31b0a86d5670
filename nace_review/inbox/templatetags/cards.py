"""`{% load cards %}`: the evidence panels of a call, for any page.

{% card_of call as card %}
{% include "parts/screenshots.html" %}  {% include "parts/arguments.html" %}
{% include "parts/verdict.html" %}  {% include "parts/conversation.html" %}
"""

from __future__ import annotations

from django import template

from nace_review.inbox.card import Card
from nace_review.runs import judging
from nace_review.runs.models import Call

register = template.Library()
register.simple_tag(judging.drex_is_on, name="drex_is_on")
register.simple_tag(judging.judge_trouble, name="judge_trouble")


@register.simple_tag
def card_of(call: Call) -> Card:
    return Card(call)
