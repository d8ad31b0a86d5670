"""The filtered history as CSV or JSON Lines, in constant memory."""

from __future__ import annotations

import csv
import io
import json
import re
import threading
import weakref
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain
from typing import Any
from uuid import UUID

import orjson
from django.conf import settings
from django.db.models import BooleanField
from django.db.models.expressions import RawSQL
from django.http import StreamingHttpResponse

from gate.masking.credentials import may_hold_credentials
from gate.masking.masker import Masker
from nace_review import db
from nace_review.accounts.actor import Actor
from nace_review.agents.models import Agent, PolicyVersion
from nace_review.errors import Busy
from nace_review.fields import exact_json
from nace_review.ledger import masking
from nace_review.reports.download import while_read
from nace_review.reports.filters import Filters
from nace_review.reports.listing import SQL
from nace_review.reports.search import Search

COLUMNS = (
    *("id", "created_at", "agent", "run", "tool_call_id", "name", "args", "edited_args"),
    *("ruling", "basis", "reason", "policy_version", "risk", "p_destructive", "p_matches_request"),
    *("status", "decided_by", "decided_at", "message", "execution", "finished_at", "marked"),
    "approvers",
)
BATCH = 500
# An export keeps a request thread to its end, and decisions must still find one.
AT_ONCE = max(settings.WEB_THREADS // 4, 1)
_slots = threading.BoundedSemaphore(AT_ONCE)
_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
# What a terminal would obey, what reorders text, and what UTF-8 can't hold.
_UNSAFE = re.compile(
    "[\0-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]",
)
# Where a cell may begin: many spreadsheets are set to split at semicolons or tabs.
_FORMULA = re.compile(r"""(^|[;\t\n])(?=(?:"|[^\S\t\n])*[=+\-@＝＋－＠]|^\t)""")
_AGENT, _RUN, _NAME, _VERSION = map(COLUMNS.index, ("agent", "run", "name", "policy_version"))
_ARGS, _EDITED, _REASON, _MESSAGE = map(COLUMNS.index, ("args", "edited_args", "reason", "message"))
_STATUS, _DECIDER, _APPROVERS = map(COLUMNS.index, ("status", "decided_by", "approvers"))
_FREE_TEXT = [
    *map(COLUMNS.index, ("agent", "tool_call_id", "name", "reason", "decided_by", "message")),
    _APPROVERS,
]

Row = list[Any]  # in the order of COLUMNS, with the arguments as JSON text


class _Download:
    """Holds a slot until it is closed, be it read or not."""

    def __init__(self, chunks: Iterator[str]) -> None:
        if not _slots.acquire(blocking=False):
            raise Busy("The server is busy with other exports. Try again when one has ended.")
        self._chunks = chunks
        self._release = weakref.finalize(self, _slots.release)  # at most once

    def close(self) -> None:
        self._release()

    def __iter__(self) -> Iterator[str]:
        return self._chunks


def response(
    actor: Actor, filters: Filters, form: str = "csv", *, for_excel: bool = False
) -> StreamingHttpResponse:
    """`form` is "csv" or "jsonl". Raises Busy if too many exports are under way."""
    write, kind = {"csv": (as_csv, "text/csv"), "jsonl": (as_jsonl, "application/x-ndjson")}[form]
    # Excel reads UTF-8 only after a byte-order mark, which a program would take for a letter.
    mark = ["\ufeff"] if for_excel and form == "csv" else []
    return StreamingHttpResponse(
        _Download(while_read(chain(mark, write(batches(actor, filters))))),
        content_type=f"{kind}; charset=utf-8",
        headers={"Content-Disposition": f'attachment; filename="calls.{form}"'},
    )


def batches(actor: Actor, filters: Filters) -> Iterator[list[Row]]:
    slug = cache(lambda key: Agent.with_removed.get(id=key).slug)
    version = cache(lambda key: key and PolicyVersion.objects.get(id=key).number)
    search = Search(actor, filters)
    for ids in search.batches(BATCH):
        rows = _read(search, ids)
        maskers = masking.run_maskers([(row[_RUN], row[_AGENT], row.pop()) for row in rows])
        shown = []
        for row in rows:
            masker = maskers[row[_RUN]]
            texts = f"{row[_ARGS]} {row[_EDITED]} {row[_REASON]} {row[_MESSAGE]}"
            if (masker.met or may_hold_credentials(texts)) and _mask(row, masker):
                args = json.loads(row[_ARGS])
                if not search.shows_words(row[_NAME], args, row[_REASON], row[_MESSAGE]):
                    continue
            row[_AGENT], row[_VERSION] = slug(row[_AGENT]), version(row[_VERSION])
            row[_APPROVERS] = _approvers(row)
            shown.append(row)
        yield shown


def _read(search: Search, ids: list[UUID]) -> list[Row]:
    array = "{" + ",".join(each.hex for each in ids) + "}"
    chosen = RawSQL("ledger_call.id = ANY(%s::uuid[])", [array], BooleanField())
    calls, params = search.calls.filter(chosen).query.sql_with_params()
    with db.cursor() as cursor:
        rows = cursor.connection.cursor(row_factory=lambda _: list)
        return rows.execute(SQL.export.replace("{calls}", calls), params).fetchall()


def _approvers(row: Row) -> list[str]:
    """Everyone whose approval let the call run. Older calls name only who decided."""
    if row[_STATUS] not in ("approved", "edited"):
        return []
    if row[_APPROVERS]:
        return [each["by"] for each in json.loads(row[_APPROVERS])]
    return [row[_DECIDER]] if row[_DECIDER] else []


def _mask(row: Row, masker: Masker) -> bool:
    """Says whether the row may have had a secret."""
    for place in (_ARGS, _EDITED):
        row[place] = row[place] and exact_json(masker.args(row[_NAME], json.loads(row[place])))
    row[_REASON], row[_MESSAGE] = masker.text([row[_REASON], row[_MESSAGE]])
    return masker.met


def as_jsonl(batches: Iterable[list[Row]]) -> Iterator[str]:
    for rows in batches:
        lines: list[str] = []
        for row in rows:
            for place in (_ARGS, _EDITED):
                row[place] = row[place] and orjson.Fragment(_readable(row[place]))
            lines += _escaped(orjson.dumps(dict(zip(COLUMNS, row, strict=True))).decode()), "\n"
        yield "".join(lines)


def as_csv(batches: Iterable[list[Row]]) -> Iterator[str]:
    yield ",".join(COLUMNS) + "\r\n"
    for rows in batches:
        for row in rows:
            for place in (_ARGS, _EDITED):
                # In JSON a semicolon is always inside a string, where an escape means the same.
                row[place] = row[place] and _readable(row[place]).replace(";", "\\u003b")
            row[_APPROVERS] = ", ".join(row[_APPROVERS])
            for place in _FREE_TEXT:
                if (value := row[place]) and not (value[0].isalnum() and _is_plain(value)):
                    row[place] = _FORMULA.sub(r"\1'", _escaped(value))
        text = io.StringIO()
        csv.writer(text).writerows(rows)
        yield text.getvalue()


def _readable(stored: str) -> str:
    """JSON is stored in ASCII. Harmless characters are given back as themselves."""
    return _escaped(_json(json.loads(stored))) if "\\u" in stored else stored


def _is_plain(text: str) -> bool:
    return text.isprintable() and ";" not in text


def _escaped(text: str) -> str:
    if text.isprintable():
        return text
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
