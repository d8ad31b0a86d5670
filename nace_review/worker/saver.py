"""LangGraph's Postgres checkpointer, writing only while its run's lease is held."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, TypeVar

import orjson
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    get_serializable_checkpoint_metadata,
)
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.serde.types import _DeltaSnapshot
from langgraph.pregel._loop import PregelLoop

from gate.modes import Mode, finish
from nace_review import db
from nace_review.fields import storable
from nace_review.runs.actions.leases import HELD, LeaseLost
from nace_review.worker.keeper import Keeper
from nace_review.worker.serde import Serde, is_plain_text

T = TypeVar("T")
Writes = Sequence[tuple[str, Any]]

_PUT = f"""
WITH {HELD}, blobs AS (
    INSERT INTO checkpoint_blobs (thread_id, checkpoint_ns, channel, version, type, blob)
    SELECT %(thread)s, %(ns)s, b.*
    FROM held,
        unnest(%(channels)s::text[], %(versions)s::text[], %(types)s::text[], %(data)b::bytea[]) b
    ON CONFLICT DO NOTHING
)
INSERT INTO checkpoints
    (thread_id, checkpoint_ns, checkpoint_id, parent_checkpoint_id, checkpoint, metadata)
SELECT %(thread)s, %(ns)s, %(id)s, %(parent)s, %(checkpoint)s::jsonb, %(metadata)s::jsonb FROM held
ON CONFLICT (thread_id, checkpoint_ns, checkpoint_id)
DO UPDATE SET checkpoint = excluded.checkpoint, metadata = excluded.metadata
RETURNING true
"""
# As in LangGraph, only its own writes (interrupts, errors), at negative places, are replaced.
_PUT_WRITES = f"""
WITH {HELD}, writes AS (
    INSERT INTO checkpoint_writes
        (thread_id, checkpoint_ns, checkpoint_id, task_id, task_path, idx, channel, type, blob)
    SELECT %(thread)s, %(ns)s, %(id)s, %(task)s, %(path)s, w.*
    FROM held,
        unnest(%(places)s::int[], %(channels)s::text[], %(types)s::text[], %(data)b::bytea[]) w
    ON CONFLICT (thread_id, checkpoint_ns, checkpoint_id, task_id, idx)
    DO UPDATE SET channel = excluded.channel, type = excluded.type, blob = excluded.blob
    WHERE excluded.idx < 0
)
SELECT true FROM held
"""


class _Saved:
    """Under `durability="sync"`, a subgraph with no checkpointer waits for a save that it never
    began, and LangGraph fails for want of the attribute. This is what it finds instead."""

    def result(self) -> None: ...

    def __await__(self) -> Iterator[None]:
        return iter(())


PregelLoop._put_checkpoint_fut = _Saved()  # type: ignore[assignment]


class _Tables(PostgresSaver):
    """The stock tables and reads, on this thread's connection. Each write is one statement."""

    def __init__(self, keeper: Keeper, serde: Serde) -> None:
        BaseCheckpointSaver.__init__(self, serde=serde)
        self._lease = keeper.lease

    def _cursor(self, *, pipeline: bool = False) -> AbstractContextManager[Any]:  # type: ignore[override]
        return db.cursor(binary=True)

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        thread, ns = config["configurable"]["thread_id"], config["configurable"]["checkpoint_ns"]
        values = checkpoint["channel_values"]
        inline = {name: value for name, value in values.items() if _fits_jsonb(value)}
        apart = {
            name: values[name] for name in new_versions if name in values and name not in inline
        }
        inline |= {name: True for name, v in values.items() if isinstance(v, _DeltaSnapshot)}
        blobs = self._dump_blobs(thread, ns, apart, {name: new_versions[name] for name in apart})
        notes = get_serializable_checkpoint_metadata(config, metadata)
        self._write(
            _PUT,
            ("channels", "versions", "types", "data"),
            [row[2:] for row in blobs],
            thread=thread,
            ns=ns,
            id=checkpoint["id"],
            parent=config["configurable"].get("checkpoint_id"),
            checkpoint=orjson.dumps({**checkpoint, "channel_values": inline}).decode(),
            metadata=orjson.dumps(
                {k: storable(v) if isinstance(v, str) else v for k, v in notes.items()}
            ).decode(),
        )
        saved = {"thread_id": thread, "checkpoint_ns": ns, "checkpoint_id": checkpoint["id"]}
        return {"configurable": saved}

    def put_writes(
        self, config: RunnableConfig, writes: Writes, task_id: str, task_path: str = ""
    ) -> None:
        where = config["configurable"]
        thread, ns, at = where["thread_id"], where["checkpoint_ns"], where["checkpoint_id"]
        rows = {r[5]: r[5:] for r in self._dump_writes(thread, ns, at, task_id, task_path, writes)}
        names = ("places", "channels", "types", "data")
        facts = {"thread": thread, "ns": ns, "id": at, "task": task_id, "path": task_path}
        self._write(_PUT_WRITES, names, list(rows.values()), **facts)

    def _write(self, sql: str, names: Sequence[str], rows: Sequence[Any], **facts: Any) -> None:
        arrays = {name: [row[place] for row in rows] for place, name in enumerate(names)}
        if not db.query(sql, {**self._lease.params, **arrays, **facts}):
            raise LeaseLost


def _fits_jsonb(value: Any) -> bool:
    """Not floats, since jsonb has no NaN and respells 1e20 as an integer."""
    if type(value) is str:
        return is_plain_text(value)
    return value is None or type(value) is bool or (type(value) is int and abs(value) < 2**63)


class Saver(BaseCheckpointSaver[str]):
    """Does the work of `_Tables` on the database threads, for sync and async graphs alike."""

    def __init__(self, keeper: Keeper, serde: Serde) -> None:
        super().__init__(serde=serde)
        self._keeper = keeper
        self._tables = _Tables(keeper, serde)
        self._opened: set[tuple[str, str]] = set()
        self.get_next_version = self._tables.get_next_version  # type: ignore[method-assign]

    def resumable(self, thread_id: str, namespace: str) -> bool:
        """A graph that keeps its checkpoints here reads them before it runs any task."""
        return (
            thread_id == self._keeper.lease.run.thread_id and (thread_id, namespace) in self._opened
        )

    async def _get(self, mode: Mode, config: RunnableConfig) -> CheckpointTuple | None:
        where, run = config["configurable"], self._keeper.lease.run
        self._opened.add((str(where["thread_id"]), where.get("checkpoint_ns", "")))
        if str(where["thread_id"]) != run.thread_id:
            return None  # another thread is another person's
        return await self._keeper.do(mode, self._tables.get_tuple, config)

    async def _put(self, mode: Mode, config: RunnableConfig, *rest: Any) -> RunnableConfig:
        mark = object()
        self._keeper.checkpointing.add(mark)
        try:
            saved = await self._keeper.do(mode, self._tables.put, config, *rest)
        finally:
            self._keeper.checkpointing.discard(mark)
        if not config["configurable"]["checkpoint_ns"] and rest[1]["source"] == "loop":
            self._keeper.count_step()
        return saved

    def _blocking(self, work: Callable[..., T], *args: Any) -> T:
        return finish(self._keeper.do(Mode.BLOCKING, work, *args))

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return finish(self._get(Mode.BLOCKING, config))

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await self._get(Mode.ASYNC, config)

    def put(self, config: RunnableConfig, *rest: Any) -> RunnableConfig:
        return finish(self._put(Mode.BLOCKING, config, *rest))

    async def aput(self, config: RunnableConfig, *rest: Any) -> RunnableConfig:
        return await self._put(Mode.ASYNC, config, *rest)

    def put_writes(
        self, config: RunnableConfig, writes: Writes, task_id: str, task_path: str = ""
    ) -> None:
        self._blocking(self._tables.put_writes, config, writes, task_id, task_path)

    async def aput_writes(
        self, config: RunnableConfig, writes: Writes, task_id: str, task_path: str = ""
    ) -> None:
        await self._keeper.do(
            Mode.ASYNC, self._tables.put_writes, config, writes, task_id, task_path
        )

    def get_delta_channel_history(self, **which: Any) -> Any:
        return self._blocking(partial(self._tables.get_delta_channel_history, **which))

    async def aget_delta_channel_history(self, **which: Any) -> Any:
        read = partial(self._tables.get_delta_channel_history, **which)
        return await self._keeper.do(Mode.ASYNC, read)

    def list(self, config: RunnableConfig | None, **which: Any) -> Iterator[CheckpointTuple]:
        yield from self._blocking(tuple, self._tables.list(config, **which))

    async def alist(
        self, config: RunnableConfig | None, **which: Any
    ) -> AsyncIterator[CheckpointTuple]:
        for found in await self._keeper.do(Mode.ASYNC, tuple, self._tables.list(config, **which)):
            yield found
