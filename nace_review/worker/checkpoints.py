"""LangGraph's Postgres checkpoint tables, written only while a run's lease is held."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import orjson
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    get_serializable_checkpoint_metadata,
)
from langgraph.checkpoint.postgres import PostgresSaver

from gate.core.text import storable
from gate.langchain.internals import DeltaSnapshot
from nace_review import db
from nace_review.runs import leases
from nace_review.runs.leases import Lease, Write
from nace_review.worker.serde import Serde, is_plain_text

Writes = Sequence[tuple[str, Any]]
Put = tuple[RunnableConfig, Checkpoint, CheckpointMetadata, ChannelVersions]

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


class Tables(PostgresSaver):
    """The stock tables and reads, on this thread's connection.

    A task's writes wait in `unsaved` for the checkpoint that follows them, or for `save`, so that
    a step costs one statement.
    """

    def __init__(self, lease: Lease, serde: Serde) -> None:
        BaseCheckpointSaver.__init__(self, serde=serde)
        self.unsaved: list[tuple[RunnableConfig, Writes, str, str]] = []
        self.unsaved_input: Put | None = None
        self._lease = lease
        self._in_order = threading.Lock()

    def _cursor(self, *, pipeline: bool = False) -> AbstractContextManager[Any]:  # type: ignore[override]
        self.save()
        return db.cursor(binary=True)

    def save(self, *puts: Put) -> None:
        with self.saving(*puts) as writes:
            leases.write(self._lease, writes)

    @contextmanager
    def saving(self, *puts: Put) -> Iterator[list[Write]]:
        """These checkpoints and all that is unsaved, which the block must write or else raise."""
        with self._in_order:
            first, batch = self.unsaved_input, self.unsaved[:]
            puts = (first, *puts) if first else puts
            yield [self._write(puts, batch)] if puts or batch else []
            del self.unsaved[: len(batch)]
            if first:
                self.unsaved_input = None

    def _write(self, puts: Sequence[Put], batch: Sequence[Any]) -> Write:
        data = bytearray()

        def sliced(row: Any) -> tuple[Any, ...]:
            data.extend(row[-1])
            return (*row[1:-1], len(data) - len(row[-1]) + 1, len(row[-1]))

        split = [self._split(*put) for put in puts]
        rows = {
            "checkpoints": [row for row, _ in split],
            "blobs": [sliced(blob) for _, blobs in split for blob in blobs],
            "writes": list(map(sliced, self._rows_of(batch))),
        }
        params = {name: orjson.dumps(each).decode() for name, each in rows.items()}
        return Write(_SAVE, {**params, "thread": self._lease.run.thread_id, "data": data})

    def _split(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> tuple[Any, list[Any]]:
        """A checkpoint's own row, and those of the values that are stored apart."""
        where, values = config["configurable"], checkpoint["channel_values"]
        thread, ns = where["thread_id"], where["checkpoint_ns"]
        inline = {name: value for name, value in values.items() if _fits_jsonb(value)}
        apart = {k: v for k, v in new_versions.items() if k in values and k not in inline}
        inline |= {name: True for name, v in values.items() if isinstance(v, DeltaSnapshot)}
        notes = get_serializable_checkpoint_metadata(config, metadata)
        row = (
            ns,
            checkpoint["id"],
            where.get("checkpoint_id"),
            {**checkpoint, "channel_values": inline},
            {key: storable(v) if isinstance(v, str) else v for key, v in notes.items()},
        )
        return row, self._dump_blobs(thread, ns, values, apart)

    def _rows_of(self, batch: Sequence[tuple[RunnableConfig, Writes, str, str]]) -> list[Any]:
        rows: dict[tuple[Any, ...], Any] = {}
        for config, writes, task_id, path in batch:
            ns, at = (config["configurable"][key] for key in ("checkpoint_ns", "checkpoint_id"))
            for row in self._dump_writes("", ns, at, task_id, path, writes):
                if (key := (ns, at, task_id, row[5])) not in rows or row[5] < 0:
                    rows[key] = row
        return list(rows.values())


def _fits_jsonb(value: Any) -> bool:
    """Not floats, since jsonb has no NaN and respells 1e20 as an integer."""
    if type(value) is str:
        return is_plain_text(value)
    return value is None or type(value) is bool or (type(value) is int and abs(value) < 2**63)
