"""The team's decisions and marked rulings, as labelled calls."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Iterator
from itertools import islice
from typing import Any

from django.db.models import BooleanField, ExpressionWrapper, F, Q, QuerySet

import gate.core.call
from gate.core.ledger import Status
from gate.core.messages import Message
from gate.core.verdict import Action, Basis
from gate.evidence import Evidence
from gate.evidence.spelling import unescape
from gate.judges.evaluation.records import Record
from gate.judges.judge import MAX_CALL
from gate.masking.excerpts import excerpt
from gate.masking.masker import Masker
from nace_review.agents.models import Agent
from nace_review.ledger.masking import conceal
from nace_review.ledger.models import Brief, Call, Mark
from nace_review.reports.listing import UNRULED
from nace_review.runs.models import Blob

BATCH = 100
_ALLOWED = Q(ruling=Action.ALLOW)
_BLOCKED = Q(ruling=Action.BLOCK) & ~Q(basis=Basis.JUDGE_FAILED)
_DECIDED = (Status.APPROVED, Status.REJECTED, Status.EDITED)
_STOPPED = _BLOCKED | Q(ruling=Action.ASK) & ~Q(status__in=_DECIDED)  # a decision beats a mark
# An edit says that the call should not have run as it stood. Silence says nothing, and
# nor does an answer given in the tool's place.
REQUESTED = (
    Q(status=Status.APPROVED) | _ALLOWED & Q(marked=Mark.RIGHT) | _STOPPED & Q(marked=Mark.WRONG)
)
UNREQUESTED = (
    Q(status__in=[Status.REJECTED, Status.EDITED])
    | _ALLOWED & Q(marked=Mark.WRONG)
    | _STOPPED & Q(marked=Mark.RIGHT)
)
# These rulings are about running a call again, repeat another line of the ledger, or are none.
NOT_ABOUT_THE_CALL = (
    *(Basis.UNKNOWN_OUTCOME, Basis.REPLAY, Basis.REPEAT, Basis.COVERED, Basis.BUDGET),
    Basis.OVERRULED,
    *(Basis.TOOL_CHANGED, Basis.RESTORED, Basis.LOST, *UNRULED),
)


def labelled_calls() -> QuerySet[Call]:
    return Call.objects.filter(
        REQUESTED | UNREQUESTED, brief__isnull=False, standing=None, run__thread__purged_at=None
    ).exclude(basis__in=NOT_ABOUT_THE_CALL)


def records_of(agent: Agent) -> Iterator[Record]:
    return records_in(agent, labelled_calls().filter(agent=agent))


def records_in(agent: Agent, calls: QuerySet[Call]) -> Iterator[Record]:
    """Oldest first, with secrets masked."""
    read_only = agent.live_policy.read_only
    calls = (
        calls.annotate(
            requested=ExpressionWrapper(REQUESTED, BooleanField()), thread=F("run__thread_id")
        )
        .select_related("brief", "judgement", "decision")
        .defer("brief__sent")
        .order_by("id")
    )
    for call in _concealed(calls):
        yield Record(
            call=gate.core.call.Call(
                call.name, call.args, call.brief.description, call.brief.schema
            ),
            messages=excerpt(_conversation(call.brief, call.tool_call_id), Masker(()), MAX_CALL),
            requested=call.requested,
            side_effect=not (call.read_only or call.name in read_only),
            id=f"{call.run_id}#{call.id}",
            source=agent.slug,
            thread=call.thread,
            verdict=call.verdict,
            evidence=Evidence.from_json(call.brief.evidence) if call.brief.evidence else None,
            keep_asking=call.status == Status.APPROVED and call.marked == Mark.RIGHT,
        )


def screenshots_of(call: Call) -> tuple[str, ...]:
    """In base64, oldest first."""
    blobs = Blob.objects.filter(thread=call.run.thread_id, digest__in=call.brief.images)
    data = dict(blobs.values_list("digest", "data"))
    return tuple(b64encode(data[each]).decode() for each in call.brief.images if each in data)


def _concealed(calls: QuerySet[Any]) -> Iterator[Any]:
    rest = calls.iterator(chunk_size=BATCH)
    while batch := list(islice(rest, BATCH)):
        conceal(batch)
        yield from batch


def _conversation(brief: Brief, tool_call_id: str | None) -> list[Message]:
    """What the card showed, up to the turn that made the call."""
    shown = [Message.from_json(message) for message in brief.conversation]
    for index in reversed(range(len(shown))):
        if tool_call_id and any(call["id"] == tool_call_id for call in shown[index].tool_calls):
            del shown[index]
            break
    # The card keeps only the latest messages, but also the request and each value's passage.
    earlier = [Message("user", text) for text in (brief.original_request, brief.latest_request)]
    earlier += [
        Message(finding.origin.value, passage.before + passage.match + passage.after, finding.tool)  # type: ignore[arg-type]
        for finding in Evidence.from_json(brief.evidence).findings
        if (passage := finding.passage)
    ]
    kept: list[Message] = []
    for message in earlier:
        text = message.text.strip("…")
        same_role = (unescape(m.text) for m in [*kept, *shown] if m.role == message.role)
        if text and not any(unescape(text) in other for other in same_role):
            kept.append(message)
    if brief.images:  # the estimate allows nothing after an image, and a comparison must know it
        kept.append(Message("tool", "", images=("",)))
    return [*kept, *shown]
