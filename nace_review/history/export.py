"""The filtered history as CSV or JSON Lines, in constant memory."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import cache
from itertools import islice
from typing import Any

from django.http import StreamingHttpResponse

from nace_review.accounts.actor import Actor
from nace_review.agents.models import Agent, PolicyVersion
from nace_review.history import search
from nace_review.history.filters import Filters

COLUMNS = (
    *("id", "created_at", "agent", "run", "tool_call_id", "name", "args", "edited_args"),
    *("ruling", "basis", "reason", "policy_version", "risk", "p_destructive", "p_matches_request"),
    *("status", "decided_by", "decided_at", "message", "execution", "finished_at", "marked"),
)
ROWS_A_CHUNK = 200
_json = json.JSONEncoder(ensure_ascii=False).encode
# What a terminal would obey, what reorders text, and what UTF-8 can't hold.
_UNSAFE = re.compile(
    "[\0-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]",
)
# Where a cell may begin: many spreadsheets are set to split at semicolons or tabs.
_FORMULA = re.compile(r"""(^|[;\t\n])(?=(?:"|[^\S\t\n])*[=+\-@＝＋－＠]|^\t)""")


def response(actor: Actor, filters: Filters, form: str = "csv") -> StreamingHttpResponse:
    """`form` is "csv" or "jsonl"."""
    write, kind = {"csv": (as_csv, "text/csv"), "jsonl": (as_jsonl, "application/x-ndjson")}[form]
    return StreamingHttpResponse(
        write(records(actor, filters)),
        content_type=f"{kind}; charset=utf-8",
        headers={"Content-Disposition": f'attachment; filename="calls.{form}"'},
    )


def records(actor: Actor, filters: Filters) -> Iterator[dict[str, Any]]:
    slug = cache(lambda key: Agent.with_removed.get(id=key).slug)
    version = cache(lambda key: key and PolicyVersion.objects.get(id=key).number)
    for call in search.find(actor, filters):
        verdict = call.verdict or {}
        values = (
            *(str(call.id), _time(call.created_at), slug(call.agent_id), str(call.run_id)),
            *(call.tool_call_id, call.name, call.args, call.edited_args),
            *(call.ruling, call.basis, call.reason, version(call.policy_id), call.risk),
            *(verdict.get("p_destructive"), verdict.get("p_matches_request")),
            *(call.status, call.decided_by, _time(call.decided_at), call.message),
            *(call.execution, _time(call.finished_at), call.marked),
        )
        yield dict(zip(COLUMNS, values, strict=True))


def as_jsonl(rows: Iterable[dict[str, Any]]) -> Iterator[str]:
    for chunk in _chunks(rows):
        yield "".join(f"{_escaped(_json(row))}\n" for row in chunk)


def as_csv(rows: Iterable[dict[str, Any]]) -> Iterator[str]:
    yield ",".join(COLUMNS) + "\r\n"
    for chunk in _chunks(rows):
        text = io.StringIO()
        csv.writer(text).writerows(map(_cell, row.values()) for row in chunk)
        yield text.getvalue()


def _cell(value: Any) -> Any:
    if isinstance(value, dict):
        # In JSON a semicolon is always inside a string, where an escape means the same.
        return _escaped(_json(value)).replace(";", "\\u003b")
    if not isinstance(value, str) or (value[:1].isalnum() and _is_plain(value)):
        return value
    return _FORMULA.sub(r"\1'", _escaped(value))


def _is_plain(text: str) -> bool:
    return text.isprintable() and ";" not in text


def _escaped(text: str) -> str:
    if text.isprintable():
        return text
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def _chunks(rows: Iterable[dict[str, Any]]) -> Iterator[list[dict[str, Any]]]:
    rest = iter(rows)
    return iter(lambda: list(islice(rest, ROWS_A_CHUNK)), [])


def _time(moment: datetime | None) -> str | None:
    return moment.isoformat() if moment else None
