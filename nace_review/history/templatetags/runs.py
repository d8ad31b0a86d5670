"""`{% load runs %}`: for the pages of runs."""

from __future__ import annotations

from datetime import datetime

from django import template

from nace_review.history.insights import duration
from nace_review.runs.models import Call

register = template.Library()


@register.filter
def lasted(start: datetime, end: datetime | None) -> str:
    return "" if end is None else duration(max((end - start).total_seconds(), 0))


@register.filter
def tone(call: Call) -> str:
    """The colour of its dot on the timeline."""
    if call.status == "pending" or call.execution == "unknown":
        return "warn"
    if call.status in ("blocked", "rejected", "expired") or call.execution == "failed":
        return "bad"
    return "ok" if call.execution == "succeeded" else ""
