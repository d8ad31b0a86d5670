"""What a channel has not been told yet. It is read from committed rows, at no cost to runs."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from nace_review import db
from nace_review.accounts.links import address
from nace_review.ledger.masking import conceal
from nace_review.ledger.models import Call
from nace_review.notifications.models import Channel, Event

MOST = 1000  # of each event at a time
# A run's end is stamped a little before it is committed, and clocks differ.
OVERLAP = timedelta(minutes=2)

_CALL = "s.run_id::text AS run, s.name AS tool, s.deadline"
_WAITING = "s.status = 'pending' AND s.created_at >= %(since)s"
_DUE = """s.status = 'pending' AND s.deadline BETWEEN now() AND now() + %(remind)s
    AND s.deadline - now() <= now() - s.created_at"""
_ENDED = "s.finished_at >= %(ended_since)s"


def _unnoticed(table: str, columns: str, at: str, condition: str) -> str:
    return f"""
    WITH fresh AS (
        SELECT s.id, s.{at} AS at FROM {table} s
        WHERE {condition} AND s.agent_id = coalesce(%(agent)s, s.agent_id) AND NOT EXISTS (
            SELECT FROM notifications_notice n
            WHERE channel_id = %(channel)s AND event = %(event)s AND subject = s.id AND at = s.{at}
        ) LIMIT {MOST}
    ), noticed AS (
        INSERT INTO notifications_notice (channel_id, event, subject, at)
        SELECT %(channel)s, %(event)s, id, at FROM fresh
    )
    SELECT s.id::text, a.slug AS agent, {columns}
    FROM fresh JOIN {table} s USING (id) JOIN agents_agent a ON a.id = s.agent_id ORDER BY s.id
    """


_SOURCES = {
    Event.HELD: ("calls", _unnoticed("ledger_call", _CALL, "created_at", _WAITING)),
    Event.DUE: ("calls", _unnoticed("ledger_call", _CALL, "deadline", _DUE)),
    Event.ASKED: (
        "interrupts",
        _unnoticed(
            "runs_interrupt", "s.run_id::text AS run", "created_at", f"{_WAITING} AND NOT carded"
        ),
    ),
    Event.ENDED: ("runs", _unnoticed("runs_run", "s.thread_id, s.status", "finished_at", _ENDED)),
}


def take(channel: Channel) -> Iterator[tuple[Event, list[dict[str, Any]]]]:
    """Also notes that it has been taken, so call it in the transaction that queues it."""
    wanted = {
        Event.HELD: channel.on_wait,
        Event.ASKED: channel.on_wait,
        Event.DUE: channel.on_wait and channel.remind_minutes,
        Event.ENDED: channel.on_end,
    }
    params = {
        "channel": channel.id,
        "agent": channel.agent_id,
        "since": channel.since,
        "ended_since": max(channel.since, channel.ends_read_at - OVERLAP),
        "remind": timedelta(minutes=channel.remind_minutes),
    }
    for event in (event for event, on in wanted.items() if on):
        page, sql = _SOURCES[event]
        items = db.query(sql, {**params, "event": event.value})
        if not items:
            continue
        start = f"{address()}/{page}"
        for item in items:
            item["url"] = f"{start}/{item['id']}/"
            if "deadline" in item:
                item["deadline"] = item["deadline"].isoformat()
        yield event, items


def with_arguments(items: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Read when they are sent, so that no copy outlives retention or a new mark of secrecy."""
    calls = Call.objects.filter(id__in=[item["id"] for item in items if "tool" in item])
    found = list(calls.only("run", "agent", "name", "args", "edited_args", "secret"))
    conceal(found)
    shown = {str(call.id): {"args": call.args} for call in found}
    return [item | shown.get(item["id"], {}) for item in items]
