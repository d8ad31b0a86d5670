"""The hash chain over the audit log.

A writer only inserts its entry, and a trigger notes the entry's digest. `seal` links those
digests a moment later, in batches, so that no writer waits for another.
"""

import hashlib
from dataclasses import dataclass

from django.db import connection, transaction
from django.db.models import Exists, OuterRef

from nace_review import db
from nace_review.audit.models import AuditEntry, Link, Unsealed

GENESIS = bytes(32)
BATCH = 5000
SEAL_LOCK = 0x6E6163655F617564
SQL = db.statements(__file__)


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
        taken = cursor.execute(SQL.take, [BATCH]).fetchall()
        last = Link.objects.order_by("position").last()
        position, latest = (last.position, bytes(last.hash)) if last else (0, GENESIS)
        hashes = [latest := next_hash(latest, digest) for _, digest in taken]
        positions = list(range(position + 1, position + 1 + len(taken)))
        cursor.execute(SQL.append, [positions, [entry_id for entry_id, _ in taken], hashes])
    return len(taken)


def seal_if_due() -> None:
    if Unsealed.objects.exists():
        seal()


def verify(earlier_head: str = "") -> Head:
    """Walk the chain in constant memory. `earlier_head` must be one of its hashes."""
    while seal() == BATCH:
        pass
    count, latest, last_id = 0, GENESIS, 0
    found = earlier_head in ("", GENESIS.hex())
    with transaction.atomic(), connection.chunked_cursor() as rows:
        rows.execute(SQL.walk)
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
    outside = (~Exists(each.objects.filter(entry_id=OuterRef("id"))) for each in (Link, Unsealed))
    if entry := AuditEntry.objects.filter(*outside).first():
        raise Broken(f"Entry {entry.pk} is outside the chain: slipped in, or its link removed.")
    if not found:
        raise Broken("The earlier head is not in the chain: the log was cut short or rewritten.")
    return Head(count, latest.hex())
