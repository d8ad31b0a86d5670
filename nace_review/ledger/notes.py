"""Private notes, which reviewers write for each other. No other module reads `Decision.note`."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from nace_review.accounts.actor import Actor
from nace_review.ledger.masking import thread_masker
from nace_review.ledger.models import Call
from nace_review.runs import access

# For a statement that has a call as `c`. Show it only to those who `may_read`.
LATEST_SQL = """(
    SELECT note FROM ledger_decision WHERE call_id = c.id AND note != '' AND c.ruling != 'allow'
    ORDER BY id DESC LIMIT 1
)"""


@dataclass(frozen=True)
class Note:
    by: str
    type: str
    note: str
    created_at: datetime


def may_read(actor: Actor, reviewer_groups: Collection[int]) -> bool:
    """To have started the run is not enough."""
    return actor.is_operator or access.reviews(actor, reviewer_groups)


def notes_on(call: Call, reader: Actor) -> list[Note]:
    """Oldest first, with secrets masked."""
    written = call.decisions.exclude(note="").order_by("id")
    rows = list(written.values_list("reviewer", "type", "note", "created_at"))
    if not rows or not may_read(reader, access.reviewer_groups()[call.agent_id]):
        return []
    masker = thread_masker(call.run.thread_id)
    return [Note(by, kind, masker.text(note), at) for by, kind, note, at in rows]
