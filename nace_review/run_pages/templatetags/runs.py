"""`{% load runs %}`: for the pages of runs and their calls."""

from __future__ import annotations

from collections import Counter
from datetime import datetime

from django import template
from django.utils.safestring import SafeString

from nace_review.inbox.templatetags.nace import badge
from nace_review.ledger.models import Call
from nace_review.reports.insights import duration
from nace_review.reports.ungated import ungated_by_agent

register = template.Library()
register.simple_tag(ungated_by_agent, name="ungated_calls")
# In a template, `tools.total` would look up a tool of that name.
register.filter("total", Counter.total)


@register.filter
def lasted(start: datetime, end: datetime | None) -> str:
    return "" if end is None else duration(max((end - start).total_seconds(), 0))


@register.filter
def tone(call: Call) -> str:
    """The colour of its dot on the timeline."""
    if call.status in ("pending", "ungated") or call.execution == "unknown":
        return "warn"
    if call.status in ("blocked", "rejected", "expired") or call.execution == "failed":
        return "bad"
    return "ok" if call.execution == "succeeded" else ""


@register.simple_tag
def call_badge(call: Call) -> SafeString:
    if call.status == "ungated":
        return badge("warn", "Ran outside the gate")
    if call.status == "blocked" and call.basis == "invalid":
        return badge("blocked", "Blocked: invalid")
    return badge("info", "Responded") if call.status == "responded" else badge(call.status)


@register.filter
def deciders(call: Call) -> str:
    """Everyone whose approval it took, or else whoever had the last word."""
    names = [each.by for each in call.approved_by] if call.status in ("approved", "edited") else []
    return " and ".join(names) or call.decided_by or ""


@register.filter
def of_agent(calls: dict[int, Counter[str]], agent_id: int) -> Counter[str]:
    return calls.get(agent_id, Counter())


@register.filter
def names(tools: Counter[str]) -> list[str]:
    return [name for name, _ in tools.most_common()]
