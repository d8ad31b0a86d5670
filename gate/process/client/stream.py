"""Streams a graph in the modes that a client asked for, and hands the events to the worker."""

from __future__ import annotations

import asyncio
import time
from collections import Counter
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from langchain_core.messages import AIMessageChunk
from langchain_core.messages.ai import add_ai_message_chunks
from langchain_core.runnables import RunnableConfig

from gate.core.interrupts import APPROVAL
from gate.process.client.encoding import as_json
from gate.process.client.parts import Parts, Path
from gate.process.client.request import ClientRequest
from gate.process.connection import WorkerChannel
from gate.process.facts import RunFacts

GATHER = 0.04  # seconds for which events are collected, once some have just been sent
EAGER = 3  # chunks of a message that go at once. The first may be empty, or half a word.
OWN_MODES = ("values", "updates", "messages")  # which the attempt itself reads
_STATE_AT: dict[str, Path] = {"values": (), "checkpoints": ("values",), "tasks": ("input",)}
Namespace = tuple[str, ...]


class ClientStream:
    """An event is a mode, a namespace, data and the gaps in it that `Parts` left."""

    def __init__(self, worker: WorkerChannel, run: RunFacts, request: ClientRequest) -> None:
        self._worker, self._request = worker, request
        self._parts = Parts(run.parts)
        self._events: list[Any] = []
        self._state: Any = None  # the outermost graph's, until it has been sent
        self._sent_state: Any = None
        self._repeats_state = run.streamed and not run.crashed  # as a graph that resumes does
        self._metadata: dict[str, tuple[Any, Any]] = {}  # by message: its own, and the gap for it
        self._calling: dict[Any, list[AIMessageChunk]] = {}  # by message
        self._chunks: Counter[str] = Counter()  # by message
        self._due: asyncio.TimerHandle | None = None
        self._quiet_from = 0.0

    async def follow(
        self, graph: Any, given: Any, config: RunnableConfig, **options: Any
    ) -> AsyncGenerator[tuple[str, Any], None]:
        """Gives the outermost graph's `OWN_MODES`, as `astream` would."""
        asked, keys = self._request.modes, graph.output_channels
        modes = [mode for mode in dict.fromkeys([*OWN_MODES, *asked]) if mode != "events"]
        options |= {"stream_mode": modes, "subgraphs": self._request.subgraphs}
        stream = self._with_events if "events" in asked else type(graph).astream
        try:
            async with aclosing(stream(graph, given, config, **options)) as items:
                async for *where, mode, item in items:
                    namespace = where[0] if where else ()
                    self._saw(mode, namespace, item)
                    if namespace or mode not in OWN_MODES:
                        continue
                    if mode == "values" and not isinstance(keys, str) and not _is_pause(item):
                        item = {key: item[key] for key in keys if key in item}
                    yield mode, item
        finally:
            self.close(self._state)

    def close(self, state: Any) -> None:
        """The thread keeps the last state, whether or not the client asked for it."""
        if state is not None:
            self._sent_state = self._parts.split(state, ())
        self._send(last=True)

    async def _with_events(
        self, graph: Any, given: Any, config: RunnableConfig, **options: Any
    ) -> AsyncGenerator[Any, None]:
        async with aclosing(graph.astream_events(given, config, version="v2", **options)) as events:
            async for event in events:
                if event["event"] == "on_chain_stream" and not event["parent_ids"]:
                    yield event["data"]["chunk"]
                elif event["event"] == "on_chat_model_stream":
                    if chunk := self._whole_calls(event["run_id"], event["data"]["chunk"]):
                        self._add("events", (), {**event, "data": {"chunk": chunk}})
                elif "langsmith:hidden" not in event["tags"] and not _is_pause(event["data"]):
                    self._add("events", (), event)

    def _saw(self, mode: str, namespace: Namespace, item: Any) -> None:
        if _is_pause(item):
            return
        if mode == "values" and not namespace:
            self._state = item
            if self._repeats_state:
                self._repeats_state = False
                return
        if mode not in self._request.modes:
            return
        if mode == "messages":
            self._add_message(namespace, *item)
        elif not (mode == "updates" and item.get("__metadata__", {}).get("cached")):
            self._add(mode, namespace, item)

    def _add(self, mode: str, namespace: Namespace, item: Any) -> None:
        state_at = _STATE_AT.get(mode)
        if mode == "debug":
            state_at = ("payload", "values" if item["type"] == "checkpoint" else "input")
        data, gaps = self._parts.split(item, state_at)
        if mode == "values" and not namespace:
            self._state, self._sent_state = None, (data, gaps)
        self._events.append([mode, namespace, data, gaps])
        self._send_soon()

    def _add_message(self, namespace: Namespace, message: Any, metadata: Any) -> None:
        if not (message := self._whole_calls(message.id, message)):
            return
        known = self._metadata.get(message.id)
        if known is None or known[0] is not metadata:
            gap = self._parts.gap(("metadata",), "one", "(metadata)", metadata)
            known = self._metadata[message.id] = (metadata, [gap])
        last = self._events[-1] if self._events else None
        if not _is_only_text(message):
            self._events.append(["messages", namespace, {"chunk": as_json(message)}, known[1]])
        elif last and last[0] == "tokens" and last[3] is known[1]:
            last[2]["texts"].append(message.content)
        else:
            data = {"id": message.id, "texts": [message.content]}
            data["response_metadata"] = as_json(message.response_metadata)
            self._events.append(["tokens", namespace, data, known[1]])
        self._chunks[message.id] += 1
        if self._chunks[message.id] <= EAGER and isinstance(message, AIMessageChunk):
            self._send()
        else:
            self._send_soon()

    def _whole_calls(self, key: Any, chunk: Any) -> Any:
        """A tool call goes out in one chunk, since a secret in half of one can't be masked."""
        if not isinstance(chunk, AIMessageChunk):
            return chunk
        if not (chunk.tool_call_chunks or key in self._calling):
            return chunk
        self._calling.setdefault(key, []).append(chunk)
        if chunk.chunk_position != "last":
            return None
        return add_ai_message_chunks(*self._calling.pop(key))

    def _send_soon(self) -> None:
        if not self._due:
            wait = max(self._quiet_from - time.monotonic(), 0)
            self._due = asyncio.get_running_loop().call_later(wait, self._send)

    def _send(self, last: bool = False) -> None:
        if self._due:
            self._due.cancel()
        sent = {"events": self._events, "parts": self._parts.new, "state": self._sent_state}
        self._events, self._parts.new, self._sent_state, self._due = [], [], None, None
        self._quiet_from = time.monotonic() + GATHER
        self._worker.tell("note_events", **sent, last=last)


def _is_pause(item: Any) -> bool:
    """The worker tells the client of pauses, since it knows which of them are the gate's."""
    if not isinstance(item, dict):
        return False
    inner = item.get("payload", item.get("chunk"))
    if "__interrupt__" in item or (isinstance(inner, dict) and _is_pause(inner)):
        return True
    if "result" in item and isinstance(raised := item.get("interrupts"), list):
        return bool(raised) and all(APPROVAL in str(each) for each in raised)
    return APPROVAL in str(item.get("error") or item.get("message") or "")


def _is_only_text(message: Any) -> bool:
    """Most chunks are, and so are kept as their text alone."""
    if type(message) is not AIMessageChunk or type(message.content) is not str:
        return False
    extras = message.additional_kwargs or message.tool_call_chunks or message.usage_metadata
    plain = message.response_metadata.keys() <= {"model_provider"}
    return plain and not (extras or message.name or message.chunk_position)
