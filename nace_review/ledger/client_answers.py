"""A client's answers to a graph's own interrupts. None of them decides a call."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from gate.core.interrupts import InterruptKind, client_answer_schema
from gate.core.ledger import Status
from nace_review.errors import Conflict
from nace_review.ledger import decisions, writes
from nace_review.ledger.models import Call
from nace_review.runs.models import Interrupt
from nace_review.schemas import require_json, require_valid


def answer(answers: Mapping[Interrupt, Any], *, by: str) -> None:
    """In a transaction that has locked their run.

    The cards of an approval step are withdrawn, not approved. So when the graph then makes the
    call, the gate rules on it as on any other.
    """
    for interrupt, value in answers.items():
        # Checked first: a graph saves a malformed answer, which then breaks every later one.
        require_json(value, "command.resume")
        schema = interrupt.response_schema
        if interrupt.carded or interrupt.kind == InterruptKind.INBOX:
            schema = client_answer_schema(interrupt.value, schema)
        if interrupt.carded:
            cards = Call.objects.filter(run=interrupt.run_id, interrupt=interrupt)
            if cards.filter(status__in=[Status.REJECTED, Status.EDITED, Status.RESPONDED]).exists():
                raise Conflict("A reviewer has begun to answer this, so they must finish it.")
            writes.withdraw(cards, by)
        require_valid(schema or {}, value, "command.resume")
        decisions.record_answer(interrupt, value, by)
