"""The checkpointer that a run's graph gets."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from typing import Any, TypeVar

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.constants import START

from gate.core.modes import Mode, finish
from gate.langchain.internals import CONFIG_KEY_RESUMING
from nace_review.runs.writer import Writer
from nace_review.worker.checkpoints import Put, Tables, Writes
from nace_review.worker.serde import Serde
from nace_review.worker.unanswered_calls import answer_in_subgraph

T = TypeVar("T")
LINGER = 0.02  # seconds that a task's writes wait for a checkpoint to go with


class Saver(BaseCheckpointSaver[str]):
    """Does the work of `Tables` on the database threads, for sync and async graphs alike.

    As in LangGraph, a step waits for its checkpoint, and a task's writes go in the background.
    Call `tables.save` before the run is released.
    """

    def __init__(
        self, writer: Writer, serde: Serde, *, empty: bool, after_unfinished: bool
    ) -> None:
        """`empty`: the thread is new, so there is nothing to read until something is written.

        `after_unfinished`: an earlier run stopped short, and may have left tool calls open.
        """
        super().__init__(serde=serde)
        self.tables = Tables(writer.lease, serde)
        self.get_next_version = self.tables.get_next_version  # type: ignore[method-assign]
        self._writer = writer
        self._thread = writer.lease.run.thread_id
        self._empty, self._after_unfinished = empty, after_unfinished
        self._opened: set[str] = set()
        self._plain_start = False
        self._own_limit: int | None = None
        self._inner_steps: Counter[str] = Counter()

    def resumable(self, thread_id: str, namespace: str) -> bool:
        """A graph that keeps its checkpoints here reads them before it runs any task."""
        return thread_id == self._thread and namespace in self._opened

    def _is_ours(self, config: RunnableConfig) -> bool:
        """Another thread may be another person's, so it reads as empty and takes no writes."""
        return str(config["configurable"]["thread_id"]) == self._thread

    async def _get(self, mode: Mode, config: RunnableConfig) -> CheckpointTuple | None:
        if not self._is_ours(config):
            return None
        where = config["configurable"]
        self._opened.add(ns := where.get("checkpoint_ns", ""))
        saved = None if self._empty else await self._writer.do(mode, self.tables.get_tuple, config)
        if saved and ns:
            if saved.metadata.get("parents") != where.get("checkpoint_map"):
                # A subgraph with `checkpointer=True`, last run by an earlier step. LangGraph
                # would have it resume with the step that replays, and so drop its new input.
                where.pop(CONFIG_KEY_RESUMING, None)
            if self._after_unfinished:
                await answer_in_subgraph(mode, self._writer, saved)
        return saved

    def serve(self, graph: Any) -> None:
        """If the graph's first step only takes in the input, one statement saves both."""
        self._own_limit = (graph.config or {}).get("recursion_limit")
        builder = getattr(graph, "builder", None)
        self._plain_start = builder is not None and not builder.branches.get(START)

    async def _put(self, mode: Mode, *put: Any) -> RunnableConfig:
        config, checkpoint, metadata, _ = put
        if not self._is_ours(config):
            return config
        ns = config["configurable"]["checkpoint_ns"]
        self._empty = False
        if not ns and metadata["source"] == "input" and self._plain_start:
            self.tables.unsaved_input, self._plain_start = put, False
        else:
            await self._save(mode, put)
        if metadata["source"] == "loop":
            self._count_step(ns)
        where = {"thread_id": self._thread, "checkpoint_ns": ns, "checkpoint_id": checkpoint["id"]}
        return {"configurable": where}

    def _count_step(self, namespace: str) -> None:
        """LangGraph starts a graph's `recursion_limit` anew at each pause."""
        run, own = self._writer.lease.run, self._own_limit
        self._inner_steps[namespace] += 1
        run.steps += not namespace
        steps = self._inner_steps[namespace] if namespace else run.steps
        if own and not namespace and steps > own:
            raise self._writer.halt(f"The graph reached its recursion_limit of {own}.")
        if steps > run.agent.max_steps + 1:  # the first only takes in the input
            raise self._writer.halt(f"The run reached its limit of {run.agent.max_steps} steps.")

    async def _save(self, mode: Mode, put: Put) -> None:
        mark = object()

        def save() -> None:
            self.tables.save(put)
            # Not left to the loop, which a call that waits for this may be blocking.
            self._writer.checkpointing.discard(mark)

        self._writer.checkpointing.add(mark)
        try:
            await self._writer.do(mode, save)
        finally:
            self._writer.checkpointing.discard(mark)

    def _note(self, config: RunnableConfig, writes: Writes, task_id: str, path: str) -> None:
        self._writer.require_going()
        if self._is_ours(config):
            self.tables.unsaved.append((config, writes, task_id, path))

    def _save_if_left(self, writes: Writes) -> None:
        if any(entry[1] is writes for entry in self.tables.unsaved[:]):
            self._writer.do_later(self.tables.save)

    def _blocking(self, work: Callable[..., T], *args: Any) -> T:
        return finish(self._writer.do(Mode.BLOCKING, work, *args))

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
        self._note(config, writes, task_id, task_path)
        self._blocking(self.tables.save)

    async def aput_writes(
        self, config: RunnableConfig, writes: Writes, task_id: str, task_path: str = ""
    ) -> None:
        self._note(config, writes, task_id, task_path)
        asyncio.get_running_loop().call_later(LINGER, self._save_if_left, writes)

    def get_delta_channel_history(self, *, config: RunnableConfig, channels: Sequence[str]) -> Any:
        return self._blocking(self._changes, config, channels)

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Any:
        return await self._writer.do(Mode.ASYNC, self._changes, config, channels)

    def _changes(self, config: RunnableConfig, channels: Sequence[str]) -> Any:
        if not self._is_ours(config):
            return {channel: {"writes": []} for channel in channels}
        return self.tables.get_delta_channel_history(config=config, channels=channels)

    def list(self, config: RunnableConfig | None, **which: Any) -> Iterator[CheckpointTuple]:
        yield from self._blocking(self._list, config, which)

    async def alist(
        self, config: RunnableConfig | None, **which: Any
    ) -> AsyncIterator[CheckpointTuple]:
        for found in await self._writer.do(Mode.ASYNC, self._list, config, which):
            yield found

    def _list(self, config: RunnableConfig | None, which: Any) -> tuple[CheckpointTuple, ...]:
        where = {"thread_id": self._thread, **(config or {}).get("configurable", {})}
        config = {"configurable": where}
        return tuple(self.tables.list(config, **which)) if self._is_ours(config) else ()
