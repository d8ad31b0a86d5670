"""LangGraph's Postgres checkpoint tables, written only while a run's lease is held.

Values stay packed here: to unpack one may run code, which only its agent's process does.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

import orjson
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.postgres import PostgresSaver

from gate.core.text import storable
from nace_review import db
from nace_review.runs import leases
from nace_review.runs.leases import Lease, Write

# Rows come as JSON, and their bytes as slices of one parameter. As in LangGraph, only its own
# writes (interrupts, errors), which have negative places, replace earlier ones.
_SAVE = """writes AS (
    INSERT INTO checkpoint_writes
        (thread_id, checkpoint_ns, checkpoint_id, task_id, task_path, idx, channel, type, blob)
    SELECT %(thread)s, w->>0, w->>1, w->>2, w->>3, (w->>4)::int, w->>5, w->>6,
        substring(%(data)b::bytea, (w->>7)::int, (w->>8)::int)
    FROM held, jsonb_array_elements(%(writes)s::jsonb) w
    ON CONFLICT (thread_id, checkpoint_ns, checkpoint_id, task_id, idx)
    DO UPDATE SET channel = excluded.channel, type = excluded.type, blob = excluded.blob
    WHERE excluded.idx < 0
), blobs AS (
    INSERT INTO checkpoint_blobs (thread_id, checkpoint_ns, channel, version, type, blob)
    SELECT %(thread)s, b->>0, b->>1, b->>2, b->>3,
        substring(%(data)b::bytea, (b->>4)::int, (b->>5)::int)
    FROM held, jsonb_array_elements(%(blobs)s::jsonb) b
    ON CONFLICT DO NOTHING
), saved AS (
    INSERT INTO checkpoints
        (thread_id, checkpoint_ns, checkpoint_id, parent_checkpoint_id, checkpoint, metadata)
    SELECT %(thread)s, c->>0, c->>1, c->>2, c->3, c->4
    FROM held, jsonb_array_elements(%(checkpoints)s::jsonb) c
    ON CONFLICT (thread_id, checkpoint_ns, checkpoint_id)
    DO UPDATE SET checkpoint = excluded.checkpoint, metadata = excluded.metadata
)"""

_VERSIONS = """
SELECT version, type, blob FROM checkpoint_blobs
WHERE thread_id = %s AND checkpoint_ns = %s AND channel = %s
    AND split_part(version, '.', 1) BETWEEN %s AND %s
"""


@dataclass(frozen=True, slots=True)
class CheckpointRow:
    namespace: str
    checkpoint_id: str | None  # of its parent
    checkpoint: dict[str, Any]
    metadata: dict[str, Any]
    values: list[tuple[str, str, str, bytes]]  # each a channel, a version, a type and the value


# A namespace, a checkpoint, a task and its path, a place, a channel, a type and the value.
WriteRow = tuple[str, str, str, str, int, str, str, bytes]


class _LeftPacked:
    def loads_typed(self, packed: tuple[str, bytes]) -> Any:
        return packed

    def dumps_typed(self, packed: Any) -> tuple[str, bytes]:
        raise TypeError("Only an agent's process packs values.")


class Tables(PostgresSaver):
    """The stock tables and reads, on this thread's connection.

    Rows wait in `unsaved` for the checkpoint that follows them, or for `save`, so that a step
    costs one statement.
    """

    def __init__(self, lease: Lease) -> None:
        BaseCheckpointSaver.__init__(self, serde=_LeftPacked())
        self.unsaved: list[CheckpointRow | WriteRow] = []
        self._lease = lease
        self._in_order = threading.Lock()

    def at(self, namespace: str | None, checkpoint_id: str | None) -> RunnableConfig:
        where = {"checkpoint_ns": namespace, "checkpoint_id": checkpoint_id}
        return {"configurable": {"thread_id": self._lease.run.thread_id, **where}}

    def versions(self, namespace: str, channel: str, between: tuple[str, str]) -> list[Any]:
        """A channel's values, each with its version and its type."""
        steps = [version.partition(".")[0] for version in between]  # the rest is random
        with self._cursor() as cursor:
            cursor.execute(_VERSIONS, [self._lease.run.thread_id, namespace, channel, *steps])
            return [list(row.values()) for row in cursor]

    def _cursor(self, *, pipeline: bool = False) -> AbstractContextManager[Any]:  # type: ignore[override]
        self.save()
        return db.cursor(binary=True)

    def save(self) -> None:
        with self.saving() as writes:
            leases.write(self._lease, writes)

    @contextmanager
    def saving(self) -> Iterator[list[Write]]:
        """All that is unsaved, which the block must write or else raise."""
        with self._in_order:
            batch = self.unsaved[:]
            yield [self._write(batch)] if batch else []
            del self.unsaved[: len(batch)]

    def _write(self, batch: Any) -> Write:
        data = bytearray()

        def sliced(*row: Any) -> tuple[Any, ...]:
            data.extend(row[-1])
            return (*row[:-1], len(data) - len(row[-1]) + 1, len(row[-1]))

        checkpoints = [row for row in batch if isinstance(row, CheckpointRow)]
        writes: dict[tuple[Any, ...], WriteRow] = {}
        for row in batch:
            if isinstance(row, tuple) and ((key := (*row[:3], row[4])) not in writes or row[4] < 0):
                writes[key] = row
        rows = {
            "checkpoints": list(map(_columns, checkpoints)),
            "blobs": [sliced(row.namespace, *each) for row in checkpoints for each in row.values],
            "writes": [sliced(*row) for row in writes.values()],
        }
        params = {name: orjson.dumps(each).decode() for name, each in rows.items()}
        return Write(_SAVE, {**params, "thread": self._lease.run.thread_id, "data": data})


def _columns(row: CheckpointRow) -> tuple[Any, ...]:
    notes = {key: _note(value) for key, value in row.metadata.items()}
    return row.namespace, row.checkpoint["id"], row.checkpoint_id, row.checkpoint, notes


def _note(value: Any) -> Any:
    if type(value) is int:  # orjson refuses one of more than 64 bits
        return orjson.Fragment(str(value))
    return storable(value) if isinstance(value, str) else value
