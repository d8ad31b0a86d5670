"""The checkpointer that a run's graph gets. Values are packed here, and stored by the worker."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from functools import partial
from secrets import token_urlsafe
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    get_checkpoint_id,
    get_serializable_checkpoint_metadata,
)
from langgraph.constants import START, TASKS

from gate.core.modes import Mode, finish
from gate.langchain.internals import CONFIG_KEY_RESUMING, DeltaSnapshot
from gate.process.alive import LiveState
from gate.process.connection import WorkerChannel
from gate.process.facts import RUN_MARK, RunFacts
from gate.process.lists import SavedList, builds_on, is_part, joined
from gate.process.recent_lists import recent_lists
from gate.process.serde import Serde, is_plain_text
from gate.process.texts import Texts
from gate.process.unanswered_calls import answer_in_subgraph

Writes = Sequence[tuple[str, Any]]


class Saver(BaseCheckpointSaver[str]):
    """A step waits for its checkpoint, while a task's writes go in the background."""

    def __init__(self, worker: WorkerChannel, texts: Texts, run: RunFacts, live: LiveState) -> None:
        super().__init__()
        self._worker, self._texts, self._run, self._live = worker, texts, run, live
        self._empty, self._latest = run.new_thread, run.latest
        self._opened: set[str] = set()
        self._lists: dict[tuple[str, str], SavedList] = {}  # by namespace and channel
        self._plain_start = False

    def get_next_version(self, current: str | None, channel: None) -> str:
        """As LangGraph's, but two forks differ even if the agent has seeded `random`."""
        step = int(str(current or 0).partition(".")[0]) + 1
        return f"{step:032}.{token_urlsafe(6)}"

    def resumable(self, thread_id: str, namespace: str) -> bool:
        """A graph that keeps its checkpoints here reads them before it runs any task."""
        return thread_id == self._run.thread_id and namespace in self._opened

    def serve(self, graph: Any) -> None:
        """If the graph's first step only takes in the input, one statement saves both."""
        builder = getattr(graph, "builder", None)
        self._plain_start = builder is not None and not builder.branches.get(START)

    def on_channels(self, config: RunnableConfig, channels: dict[str, Any]) -> None:
        """The hook calls this as a graph starts or resumes."""
        if self._is_ours(config):
            self._live.carry_over(_place(config)["namespace"], channels)

    def _is_ours(self, config: RunnableConfig) -> bool:
        """Another thread may be another person's, so it reads as empty and takes no writes."""
        return str(config["configurable"]["thread_id"]) == self._run.thread_id

    async def _get(self, mode: Mode, config: RunnableConfig) -> CheckpointTuple | None:
        if not self._is_ours(config):
            return None
        where = config["configurable"]
        self._opened.add(ns := where.get("checkpoint_ns", ""))
        if self._empty:
            return None
        stored, self._latest = None if ns or get_checkpoint_id(config) else self._latest, None
        stored = stored or await self._worker.ask(mode, "get_checkpoint", **_place(config))
        if stored is None:
            return None
        packed, versions = stored[1]["channel_values"], stored[1]["channel_versions"]
        # Whoever only reads a state may run reducers on it, so gets none of a run's own objects.
        recent = {
            name: found
            for name, version in versions.items()
            if self._run.id
            and (found := recent_lists.find((self._run.thread_id, ns, name), str(version)))
        }
        saved = await self._unpack(mode, stored, {k: list(v.items) for k, v in recent.items()})
        values = saved.checkpoint["channel_values"]
        for name in _lists_in(values):
            self._lists[ns, name] = (
                recent[name].saved
                if name in recent
                else SavedList.read(values[name], str(versions[name]), packed[name][0])
            )
        self._note_saved(ns, values, packed)
        if ns and saved.metadata.get("parents") != where.get("checkpoint_map"):
            # A subgraph with `checkpointer=True`, last run by an earlier step. LangGraph
            # would have it resume with the step that replays, and so drop its new input.
            where.pop(CONFIG_KEY_RESUMING, None)
        if ns and self._run.follows_unfinished and saved.metadata.get(RUN_MARK) != self._run.id:
            await answer_in_subgraph(mode, self._worker, saved)
        return saved

    async def _put(
        self,
        mode: Mode,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        if not self._is_ours(config):
            return config
        ns, values = config["configurable"]["checkpoint_ns"], checkpoint["channel_values"]
        self._empty, self._latest = False, None
        inline = {name: value for name, value in values.items() if _fits_jsonb(value)}
        apart = [name for name in new_versions if name in values and name not in inline]
        inline |= {name: True for name, v in values.items() if isinstance(v, DeltaSnapshot)}
        packed = await self._pack(mode, ns, {name: values[name] for name in apart}, new_versions)
        self._note_saved(ns, values, packed)
        row = {
            **_place(config),
            "checkpoint": {**checkpoint, "channel_values": inline},
            "metadata": get_serializable_checkpoint_metadata(config, metadata),
            "values": [(name, str(new_versions[name]), *packed[name]) for name in apart],
        }
        if not ns and metadata["source"] == "input" and self._plain_start:
            self._plain_start = False
            self._worker.note("note_checkpoint", row=row)
        else:
            await self._worker.ask(mode, "put_checkpoint", row=row)
        where = {"thread_id": self._run.thread_id, "checkpoint_ns": ns}
        return {"configurable": {**where, "checkpoint_id": checkpoint["id"]}}

    async def _pack(
        self, mode: Mode, ns: str, values: dict[str, Any], versions: ChannelVersions
    ) -> dict[str, tuple[str, bytes]]:
        new, parts, lists = dict(values), {}, {}
        for name in _lists_in(values):
            earlier = self._lists.get((ns, name))
            lists[ns, name], kept = SavedList.of(values[name], str(versions[name]), earlier)
            key = self._run.thread_id, ns, name
            recent_lists.keep(key, lists[ns, name], values[name], earlier, kept)
            if earlier and kept:
                new[name], parts[name] = values[name][kept:], partial(earlier.part_kind, kept)
        packed = await self._texts.using(
            mode, lambda serde: {name: serde.dumps_typed(value) for name, value in new.items()}
        )
        self._lists |= lists
        return packed | {name: (of(packed[name][0]), packed[name][1]) for name, of in parts.items()}

    async def _unpack(self, mode: Mode, stored: Any, known: dict[str, Any]) -> CheckpointTuple:
        config, checkpoint, metadata, parent, writes = stored
        rest = {name: v for name, v in checkpoint["channel_values"].items() if name not in known}
        values = await self._values(mode, _place(config)["namespace"], rest) | known
        whole: Any = {**checkpoint, "channel_values": values}
        pending = await self._texts.using(mode, partial(_writes, writes))
        return CheckpointTuple(config, whole, metadata, parent, pending)

    async def _values(self, mode: Mode, ns: str, stored: dict[str, Any]) -> dict[str, Any]:
        earlier = {
            name: await self._worker.ask(
                mode, "get_versions", namespace=ns, channel=name, between=builds_on(packed[0])
            )
            for name, packed in stored.items()
            if isinstance(packed, list) and is_part(packed[0])
        }

        def unpack(serde: Serde) -> dict[str, Any]:
            return {
                name: joined(each, earlier[name], serde) if name in earlier else _value(each, serde)
                for name, each in stored.items()
            }

        return await self._texts.using(mode, unpack)

    def _note_saved(self, ns: str, values: dict[str, Any], packed: dict[str, Any]) -> None:
        """A list's copies show more quickly than its bytes whether it would come back the same."""
        lists = {name: self._lists[ns, name] for name in _lists_in(values) if name in packed}
        plain = {
            name: saved
            for name, saved in lists.items()
            if len(saved.copies) == len(values[name]) or is_part(packed[name][0])
        }
        self._live.saved(ns, values, packed | plain)

    async def _put_writes(
        self, mode: Mode, config: RunnableConfig, writes: Writes, task_id: str, task_path: str = ""
    ) -> None:
        if not self._is_ours(config):
            return
        packed = await self._texts.using(
            mode, lambda serde: [serde.dumps_typed(value) for _, value in writes]
        )
        place, self._latest = _place(config), None
        self._live.wrote(place["namespace"], writes, packed)
        rows = [
            (WRITES_IDX_MAP.get(channel, number), channel, *packed[number])
            for number, (channel, _) in enumerate(writes)
        ]
        self._worker.note("note_writes", **place, task_id=task_id, task_path=task_path, rows=rows)
        if mode is Mode.BLOCKING:
            await self._worker.ask(mode, "save_writes")

    async def _changes(self, mode: Mode, config: RunnableConfig, channels: Sequence[str]) -> Any:
        if not self._is_ours(config):
            return {channel: {"writes": []} for channel in channels}
        found = await self._worker.ask(mode, "get_changes", **_place(config), channels=channels)

        stored = {
            channel: history["seed"] for channel, history in found.items() if "seed" in history
        }
        for channel, seed in (
            await self._values(mode, _place(config)["namespace"], stored)
        ).items():
            found[channel]["seed"] = seed
        for history in found.values():
            history["writes"] = await self._texts.using(mode, partial(_writes, history["writes"]))
        return found

    async def _list(
        self, mode: Mode, config: RunnableConfig | None, which: Mapping[str, Any]
    ) -> Sequence[CheckpointTuple]:
        where = {"thread_id": self._run.thread_id, **(config or {}).get("configurable", {})}
        if not self._is_ours({"configurable": where}):
            return ()
        found = await self._worker.ask(
            mode,
            "list_checkpoints",
            namespace=where.get("checkpoint_ns"),
            checkpoint_id=where.get("checkpoint_id"),
            metadata=which.get("filter"),
            before=which.get("before") and get_checkpoint_id(which["before"]),
            limit=which.get("limit"),
        )
        return [await self._unpack(mode, stored, {}) for stored in found]

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return finish(self._get(Mode.BLOCKING, config))

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await self._get(Mode.ASYNC, config)

    def put(self, *args: Any) -> RunnableConfig:
        return finish(self._put(Mode.BLOCKING, *args))

    async def aput(self, *args: Any) -> RunnableConfig:
        return await self._put(Mode.ASYNC, *args)

    def put_writes(
        self, config: RunnableConfig, writes: Writes, task_id: str, task_path: str = ""
    ) -> None:
        finish(self._put_writes(Mode.BLOCKING, config, writes, task_id, task_path))

    async def aput_writes(
        self, config: RunnableConfig, writes: Writes, task_id: str, task_path: str = ""
    ) -> None:
        await self._put_writes(Mode.ASYNC, config, writes, task_id, task_path)

    def get_delta_channel_history(self, *, config: RunnableConfig, channels: Sequence[str]) -> Any:
        return finish(self._changes(Mode.BLOCKING, config, channels))

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Any:
        return await self._changes(Mode.ASYNC, config, channels)

    def list(self, config: RunnableConfig | None, **which: Any) -> Iterator[CheckpointTuple]:
        yield from finish(self._list(Mode.BLOCKING, config, which))

    async def alist(
        self, config: RunnableConfig | None, **which: Any
    ) -> AsyncIterator[CheckpointTuple]:
        for found in await self._list(Mode.ASYNC, config, which):
            yield found


def _place(config: RunnableConfig) -> dict[str, Any]:
    namespace = config["configurable"].get("checkpoint_ns", "")
    return {"namespace": namespace, "checkpoint_id": get_checkpoint_id(config)}


def _lists_in(values: dict[str, Any]) -> list[str]:
    return [name for name, value in values.items() if type(value) is list and name != TASKS]


def _writes(stored: Any, serde: Serde) -> Any:
    return [(task, channel, _value(value, serde)) for task, channel, value in stored]


def _value(stored: Any, serde: Serde) -> Any:
    """What is not packed is a scalar, which the checkpoint's own row holds."""
    return serde.loads_typed((stored[0], stored[1])) if isinstance(stored, list) else stored


def _fits_jsonb(value: Any) -> bool:
    """Not floats, since jsonb has no NaN and respells 1e20 as an integer."""
    if type(value) is str:
        return is_plain_text(value)
    return value is None or type(value) is bool or (type(value) is int and abs(value) < 2**63)
