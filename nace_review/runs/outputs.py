"""Stores a run's output so that the messages which it shares with earlier runs take no more room.

A long conversation's new messages go among the thread's blobs, as a page that names the page before
it. Reading the column puts them back. An agent's process makes the keys, from the messages.
"""

from __future__ import annotations

import json
import zlib
from typing import Any, NamedTuple

from nace_review import db
from nace_review.fields import ExactJSON, exact_json

KEY = 24  # characters
_PAGED = " "  # before the JSON, where no output's own text has one
_PAGE = "output "  # before a page's key, so that it can't pass for a screenshot's hash
_FIRST_STORED = f"""
SELECT k.key FROM string_to_table(%s, ' ') k (key), LATERAL (
    SELECT FROM runs_blob WHERE thread_id = %s AND digest = '{_PAGE}' || k.key LIMIT 1
) b LIMIT 1
"""
_PAGES = f"""
WITH RECURSIVE page AS (
    SELECT data, 0 AS age FROM runs_blob WHERE thread_id = %(thread)s AND digest = %(digest)s
    UNION ALL
    SELECT b.data, age + 1 FROM page JOIN runs_blob b ON b.thread_id = %(thread)s
        AND b.digest = '{_PAGE}' || encode(substring(page.data FOR {KEY}), 'escape')
)
SELECT substring(data FROM {KEY + 1}) AS messages FROM page ORDER BY age DESC
"""


class OutputPage(NamedTuple):
    key: str
    follows: str  # the key of a page that is stored, or none


class Output(ExactJSON):
    def from_db_value(self, value: str | None, *context: Any) -> Any:
        if value is None or not value.startswith(_PAGED):
            return super().from_db_value(value)
        thread_id, digest, output = json.loads(value)
        pages = db.query(_PAGES, {"thread": thread_id, "digest": digest})
        texts = (zlib.decompress(page["messages"]) for page in pages)
        return output | {"messages": [message for text in texts for message in json.loads(text)]}

    def deconstruct(self) -> Any:
        """To a migration it is the same column of JSON."""
        name, _, args, options = super().deconstruct()
        return name, f"{ExactJSON.__module__}.{ExactJSON.__name__}", args, options


def first_stored(thread_id: str, keys: str) -> str:
    """Of keys with spaces between them, the first that has a page."""
    return next((row["key"] for row in db.query(_FIRST_STORED, [keys, thread_id])), "")


def columns(thread_id: str, output: Any, page: OutputPage | None) -> dict[str, Any]:
    """For the statement that ends a run. With a `page`, the output has only that one's messages."""
    if page is None:
        return {"output": exact_json(output), "page": None, "page_data": None}
    digest, messages = _PAGE + page.key, zlib.compress(json.dumps(output["messages"]).encode(), 1)
    data = page.follows.ljust(KEY).encode() + messages
    text = exact_json([thread_id, digest, output | {"messages": None}])
    return {"output": f"{_PAGED}{text}", "page": digest, "page_data": data}
