"""A thread's checkpoints as a whole. They stay packed, since to unpack one may run code."""

from __future__ import annotations

import json
from collections.abc import Collection

from nace_review import db

CHECKPOINT_TABLES = ("checkpoints", "checkpoint_blobs", "checkpoint_writes")


def delete_checkpoints(threads: Collection[str]) -> None:
    for table in CHECKPOINT_TABLES:
        db.query(f"DELETE FROM {table} WHERE thread_id = ANY(%s)", [list(threads)])


def copy(source: str, target: str, *more_tables: str) -> None:
    """In one statement, so that a run that is under way can't leave the copy with half a step."""
    inserts = (
        f"""copied_{table} AS (
            INSERT INTO {table} SELECT (jsonb_populate_record(t, %(change)s::jsonb)).*
            FROM {table} t WHERE thread_id = %(source)s
        )"""
        for table in (*CHECKPOINT_TABLES, "runs_blob", *more_tables)
    )
    change = json.dumps({"thread_id": target})
    db.query(f"WITH {', '.join(inserts)} SELECT", {"source": source, "change": change})
