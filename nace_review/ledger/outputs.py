"""What a thread's tools have given, as evidence of where a call's arguments came from."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from django.db import transaction

from gate.core.messages import Message
from gate.evidence.terms import search_terms
from nace_review import db
from nace_review.ledger.models import Call, Result
from nace_review.ledger.writes import SQL
from nace_review.runs.models import Run

CANDIDATES = 20  # results that are read for each destination


def outputs_of(calls: Iterable[Call]) -> list[Message]:
    given = ((call, call.result) for call in calls)
    return [
        Message("tool", r["text"], call.name, call.tool_call_id or "") for call, r in given if r
    ]


def of_earlier_runs(run: Run) -> list[Message]:
    return _read(Result.objects.filter(call__run__thread=run.thread_id).exclude(call__run=run))


def naming(args: Any, run: Run) -> list[Message]:
    """An outside process's results that may hold one of these destinations, however long ago."""
    if not (wanted := search_terms(args, str(run.id))):
        return []
    with transaction.atomic():
        db.query(SQL.by_index_only)
        params = {"wanted": json.dumps(wanted), "most": CANDIDATES}
        found = [row["call_id"] for row in db.query(SQL.results_with_terms, params)]
    return _read(Result.objects.filter(call__in=found, call__run=run)) if found else []


def _read(results: Any) -> list[Message]:
    """With an id, an output is only evidence, and not one of the latest that the judge reads."""
    rows = results.exclude(shown=None).order_by("call").values_list("shown", "call__name", "call")
    return [Message("tool", shown["text"], name, str(key)) for shown, name, key in rows]
