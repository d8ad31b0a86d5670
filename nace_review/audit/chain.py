"""The hash chain over the audit log.

A writer only inserts its entry, and a trigger notes the entry's digest. `seal` links those
digests a moment later, in batches, so that no writer waits for another.
"""

import hashlib
from dataclasses import dataclass
from typing import Any

from django.db import connection, transaction

from nace_review.audit.models import Link, Unsealed

GENESIS = bytes(32)
BATCH = 5000
SEAL_LOCK = 0x6E6163655F617564

TAKE = """
WITH taken AS (
    DELETE FROM audit_unsealed
    WHERE entry_id = ANY (ARRAY(SELECT entry_id FROM audit_unsealed ORDER BY 1 LIMIT %s))
    RETURNING entry_id, digest
)
SELECT entry_id, digest FROM taken ORDER BY 1
"""
APPEND = """
INSERT INTO audit_link (position, entry_id, hash)
SELECT * FROM unnest(%s::bigint[], %s::bigint[], %s::bytea[])
"""
WALK = """
SELECT l.position, l.hash, l.entry_id, (extract(epoch FROM e.at) * 1000000)::bigint,
       e.kind, e.actor, e.subject, e.data
FROM audit_link l LEFT JOIN audit_entry e ON e.id = l.entry_id
ORDER BY l.position
"""
FIRST_UNLINKED = """
SELECT min(id) FROM audit_entry e
WHERE NOT EXISTS (SELECT FROM audit_link WHERE entry_id = e.id)
  AND NOT EXISTS (SELECT FROM audit_unsealed WHERE entry_id = e.id)
"""


class Broken(Exception):
    """The log is not as it was written."""


@dataclass(frozen=True)
class Head:
    entries: int
    hash: str


def digest_of(entry_id: int, microseconds: int, *texts: str) -> bytes:
    """What the trigger computes. Checking must not rely on a function in the database."""
    parts = [str(entry_id), str(microseconds), *(f"{len(text)}:{text}" for text in texts)]
    return hashlib.sha256(" ".join(parts).encode()).digest()


def next_hash(previous: bytes, digest: bytes) -> bytes:
    return hashlib.sha256(previous + digest).digest()


def seal() -> int:
    """Link one batch of entries, and say how many."""
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_xact_lock(%s)", [SEAL_LOCK])
        taken = cursor.execute(TAKE, [BATCH]).fetchall()
        last = Link.objects.order_by("position").last()
        position, latest = (last.position, bytes(last.hash)) if last else (0, GENESIS)
        hashes = [latest := next_hash(latest, digest) for _, digest in taken]
        positions = list(range(position + 1, position + 1 + len(taken)))
        cursor.execute(APPEND, [positions, [entry_id for entry_id, _ in taken], hashes])
    return len(taken)


def seal_on_tick(**kwargs: Any) -> None:
    if Unsealed.objects.exists():
        seal()


def verify(earlier_head: str = "") -> Head:
    """Walk the chain in constant memory. `earlier_head` must be one of its hashes."""
    while seal() == BATCH:
        pass
    count, latest, last_id = 0, GENESIS, 0
    found = earlier_head in ("", GENESIS.hex())
    with transaction.atomic(), connection.chunked_cursor() as rows:
        rows.execute(WALK)
        for position, stored, entry_id, microseconds, *texts in rows:
            count += 1
            if position != count:
                after = f"after entry {last_id} and " if last_id else ""
                raise Broken(f"What came {after}before entry {entry_id} was removed.")
            if microseconds is None:
                raise Broken(f"Entry {entry_id} was removed.")
            latest = next_hash(latest, digest_of(entry_id, microseconds, *texts))
            if latest != stored:
                raise Broken(f"Entry {entry_id} was altered or reordered.")
            found, last_id = found or latest.hex() == earlier_head, entry_id
    with connection.cursor() as cursor:
        if (unlinked := cursor.execute(FIRST_UNLINKED).fetchone()[0]) is not None:
            raise Broken(f"Entry {unlinked} is outside the chain: slipped in, or its link removed.")
    if not found:
        raise Broken("The earlier head is not in the chain: the log was cut short or rewritten.")
    return Head(count, latest.hex())
