"""Stores a run's output so that the messages which it shares with earlier runs take no more room.

Whole pages of messages go among the thread's blobs, by hash. Reading the column puts them back.
"""

from __future__ import annotations

import hashlib
import json
from typing import Any

from nace_review import db
from nace_review.fields import ExactJSON, exact_json

PAGE = 8  # messages
_PAGED = " "  # before the JSON, where no output's own text has one
_STORED = "SELECT digest FROM runs_blob WHERE thread_id = %s AND digest = ANY(%s)"
_READ = "SELECT digest, data FROM runs_blob WHERE thread_id = %s AND digest = ANY(%s)"
_STORE = """
INSERT INTO runs_blob (thread_id, digest, data)
SELECT %s, * FROM unnest(%s::text[], %s::bytea[]) ON CONFLICT DO NOTHING
"""


class Output(ExactJSON):
    def from_db_value(self, value: str | None, *context: Any) -> Any:
        if value is None or not value.startswith(_PAGED):
            return super().from_db_value(value)
        thread_id, digests, output = json.loads(value)
        pages = {row["digest"]: row["data"] for row in db.query(_READ, [thread_id, digests])}
        earlier = (message for digest in digests for message in json.loads(pages[digest]))
        return output | {"messages": [*earlier, *output["messages"]]}

    def deconstruct(self) -> Any:
        """To a migration it is the same column of JSON."""
        name, _, args, options = super().deconstruct()
        return name, f"{ExactJSON.__module__}.{ExactJSON.__name__}", args, options


def stored(thread_id: str, output: Any) -> str | None:
    """The text for the column, once any new pages are stored."""
    messages = output.get("messages") if isinstance(output, dict) else None
    if not isinstance(messages, list) or len(messages) <= PAGE:
        return exact_json(output)
    end = len(messages) // PAGE * PAGE
    texts = [json.dumps(messages[at : at + PAGE]).encode() for at in range(0, end, PAGE)]
    digests = [hashlib.sha256(text).hexdigest() for text in texts]
    known = {row["digest"] for row in db.query(_STORED, [thread_id, digests])}
    if new := {key: text for key, text in zip(digests, texts, strict=True) if key not in known}:
        db.query(_STORE, [thread_id, list(new), list(new.values())])
    return f"{_PAGED}{exact_json([thread_id, digests, output | {'messages': messages[end:]}])}"
