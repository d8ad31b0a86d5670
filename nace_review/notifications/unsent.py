"""What a channel has not been told yet. It is read from committed rows, at no cost to runs."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Exists, F, OuterRef, QuerySet
from django.utils import timezone

from nace_review.accounts.links import address
from nace_review.ledger.masking import masked_args
from nace_review.ledger.models import Call
from nace_review.notifications.models import Channel, Event, Notice
from nace_review.runs.models import Interrupt, Run

MOST = 1000  # of each event at a time
# A run's end is stamped a little before it is committed, and clocks differ.
OVERLAP = timedelta(minutes=2)
_CALL = {"run": "run_id", "tool": "name", "deadline": "deadline"}
_RUN = {"thread_id": "thread_id", "status": "status"}
# Each event's page, the column that has its time, and the column for each field of an item.
_ITEMS = {
    Event.HELD: ("calls", "created_at", _CALL),
    Event.DUE: ("calls", "deadline", _CALL),
    Event.ASKED: ("interrupts", "created_at", {"run": "run_id"}),
    Event.CALL_HANDED: ("calls", "handed_at", _CALL | {"to": "assignee"}),
    Event.QUESTION_HANDED: ("interrupts", "handed_at", {"run": "run_id", "to": "assignee"}),
    Event.ENDED: ("runs", "finished_at", _RUN),
}


def _wanted(channel: Channel) -> Iterator[tuple[Event, QuerySet[Any]]]:
    now, calls = timezone.now(), Call.objects.filter(status="pending")
    if channel.on_wait:
        yield Event.HELD, calls.filter(created_at__gte=channel.since)
        asked = Interrupt.objects.filter(status="pending", carded=False)
        yield Event.ASKED, asked.filter(created_at__gte=channel.since)
        handed = {"handed_at__gte": channel.since, "assignee__isnull": False}
        yield Event.CALL_HANDED, calls.filter(**handed)
        yield Event.QUESTION_HANDED, asked.filter(**handed)
    if channel.on_wait and channel.remind_minutes:
        soon = calls.filter(deadline__range=(now, now + timedelta(minutes=channel.remind_minutes)))
        yield (
            Event.DUE,
            soon.alias(left=F("deadline") - now).filter(left__lte=now - F("created_at")),
        )
    if channel.on_end:
        since = max(channel.since, channel.ends_read_at - OVERLAP)
        yield Event.ENDED, Run.objects.filter(finished_at__gte=since)


def _as_json(value: object) -> object:
    if isinstance(value, dict):
        return value
    return value.isoformat() if isinstance(value, datetime) else str(value)


def take(channel: Channel) -> Iterator[tuple[Event, list[dict[str, Any]]]]:
    """Also notes that it has been taken, so call it in the transaction that queues it."""
    for event, rows in _wanted(channel):
        page, at, fields = _ITEMS[event]
        fields = {"id": "id", "agent": "agent__slug", "agent_name": "agent__name", **fields}
        notice: dict[str, Any] = {"channel": channel, "event": event}
        noticed = Notice.objects.filter(**notice, subject=OuterRef("id"), at=OuterRef(at))
        rows = rows.filter(agent=channel.agent_id) if channel.agent_id else rows
        found = rows.filter(~Exists(noticed)).values(*{at, *fields.values()})[:MOST]
        if not found:
            continue
        Notice.objects.bulk_create(Notice(**notice, subject=row["id"], at=row[at]) for row in found)
        start = f"{address()}/{page}"
        items = [
            {name: _as_json(row[column]) for name, column in fields.items()}
            | {"url": f"{start}/{row['id']}/"}
            for row in sorted(found, key=lambda row: row["id"])
        ]
        yield event, items


def with_arguments(items: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Read when they are sent, so that no copy outlives retention or a new mark of secrecy."""
    calls = Call.objects.filter(id__in=[item["id"] for item in items if "tool" in item])
    found = list(calls.only("run", "agent", "name", "args", "edited_args", "secret"))
    shown = {str(key): {"args": args} for key, args in masked_args(found).items()}
    return [item | shown.get(item["id"], {}) for item in items]
