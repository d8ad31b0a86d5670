"""A thread's events as the channels of the newer protocol show them."""

from __future__ import annotations

import time
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from typing import Any

import orjson

from nace_review.api.agent_server import shapes, wire
from nace_review.api.agent_server.following import Check, runs_of
from nace_review.api.agent_server.modes import chunks_of
from nace_review.api.agent_server.streaming import gathered
from nace_review.streams.log import KnownParts, StreamEvent

Shown = tuple[str, Any]  # a method, and its data
_STATUS = {"success": "completed", "error": "failed", "interrupted": "interrupted"}
_ROLES = {"AIMessageChunk": "ai", "ai": "ai", "human": "human", "system": "system"}
RUN_BITS, STEP_BITS = 36, 12  # of a `seq`, below its run's place and below its event's position
ENDING = 2 ** (STEP_BITS - 1)  # where the steps of a run's end are counted from


async def of_thread(
    thread_id: str, first: int, wanted: shapes.Subscription, check: Check
) -> AsyncGenerator[bytes, None]:
    yield wire.HEARTBEAT
    async with aclosing(runs_of(thread_id, first, check)) as runs:
        async for place, follower in runs:
            if follower is None:
                yield wire.HEARTBEAT
                continue
            channels = _Channels(follower.parts, place, wanted)
            async with aclosing(follower.pages(linger=True)) as pages:
                async for page in pages:
                    frames = (frame for each in page for frame in channels.frames(*each))
                    for data in gathered(frames) if page else [wire.HEARTBEAT]:
                        yield data


class _Channels:
    """For one run. Give it all of its events, in order."""

    def __init__(self, parts: KnownParts, place: int, wanted: shapes.Subscription) -> None:
        self._parts, self._place, self._wanted = parts, place, wanted
        self._blocks: dict[str, dict[Any, dict[str, Any]]] = {}  # of each unfinished message
        self._usage: dict[str, Any] = {}
        self._run_id = ""

    def frames(self, first: int, event: StreamEvent) -> Iterator[bytes]:
        wanted, where = self._wanted, {"namespace": event.namespace}
        if event.mode in ("tokens", "messages"):
            metadata = orjson.loads(orjson.dumps(self._parts.fill({}, event.gaps)))["metadata"]
            where["node"] = metadata.get("langgraph_node")
            groups = [list(self._message(chunk, metadata)) for chunk in chunks_of(event)]
        else:
            groups = [list(self._other(event))]
        for position, group in enumerate(groups, first):
            for step, (method, data) in enumerate(group, ENDING if event.mode == "end" else 1):
                seq = (self._place << RUN_BITS) + (position << STEP_BITS) + step
                if seq > (wanted.since or 0) and _matches(wanted, method, event.namespace, data):
                    params = {**where, "timestamp": int(time.time() * 1000), "data": data}
                    if method in ("values", "tasks"):
                        params["data"] = self._parts.fill(data, event.gaps)
                    head = {"type": "event", "seq": seq, "event_id": f"{self._run_id}-{seq}"}
                    yield wire.event(method, {**head, "method": method, "params": params}, str(seq))

    def _other(self, event: StreamEvent) -> Iterator[Shown]:
        mode, data = event.mode, event.data
        if mode == "start":
            self._run_id = data["run_id"]
            yield "lifecycle", {"event": "running", "run_id": self._run_id}
        elif mode == "end":
            yield from (("custom", _review(each)) for each in data["reviews"])
            yield from [("values", data["values"])] if "values" in data else ()
            error = {"error": data["error"]["message"]} if "error" in data else {}
            yield "lifecycle", {"event": _STATUS[data["status"]], "run_id": self._run_id, **error}
        elif mode == "interrupts":
            for each in data:
                asked = {"payload": each["value"], "value": each["value"]}
                yield "input.requested", {"interrupt_id": each["id"], **asked}
        elif mode == "updates":
            for node, values in self._parts.fill(data, event.gaps).items():
                yield "updates", {"node": node, "values": values or {}}
        elif mode == "checkpoints":
            parent = (data["parent_config"] or {}).get("configurable", {}).get("checkpoint_id")
            facts = {name: data["metadata"].get(name) for name in ("step", "source")}
            own = data["config"]["configurable"]["checkpoint_id"]
            yield mode, {"id": own, **facts, **({"parent_id": parent} if parent else {})}
        elif mode == "review":
            yield "custom", _review(data)
        elif mode == "custom":
            yield mode, {"payload": self._parts.fill(data, event.gaps)}
        elif mode == "lifecycle":
            call = data.get("tool_call_id")
            yield (
                mode,
                data | ({"cause": {"type": "toolCall", "tool_call_id": call}} if call else {}),
            )
        elif mode == "tools":
            yield mode, self._parts.fill(data, event.gaps)
        elif mode in ("values", "tasks"):
            yield mode, data

    def _message(self, chunk: dict[str, Any], metadata: dict[str, Any]) -> Iterator[Shown]:
        key, role = chunk["id"], _ROLES.get(chunk["type"])
        if role is None:  # a tool's result is on the `tools` channel
            return

        def shown(event: str, **facts: Any) -> Shown:
            return "messages", {"event": event, "id": key, **facts}

        if key not in self._blocks:
            scalars = {k: v for k, v in metadata.items() if not isinstance(v, list | dict)}
            yield shown("message-start", role=role, metadata=scalars)
        blocks = self._blocks.setdefault(key, {})
        for kind, text in _texts(chunk):
            if kind not in blocks:
                blocks[kind] = {"type": kind, kind: ""}
                yield shown("content-block-start", index=len(blocks) - 1, content={**blocks[kind]})
            blocks[kind][kind] += text
            delta = {"type": f"{kind}-delta", kind: text}
            yield shown("content-block-delta", index=list(blocks).index(kind), delta=delta)
        for call in chunk.get("tool_calls") or ():
            blocks[len(blocks)] = call
            begun = {"type": "tool_call_chunk", "id": call["id"], "name": call["name"], "args": ""}
            yield shown("content-block-start", index=len(blocks) - 1, content=begun)
        if chunk.get("usage_metadata"):
            self._usage[key] = {"usage": chunk["usage_metadata"]}
        if chunk.get("chunk_position", "last") == "last":
            for index, block in enumerate(self._blocks.pop(key).values()):
                yield shown("content-block-finish", index=index, content=block)
            yield shown("message-finish", **self._usage.pop(key, {}))


def _texts(chunk: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Each is `text` or `reasoning`, and some of it."""
    content = chunk["content"]
    for block in content if isinstance(content, list) else [content]:
        fields = {"text": block} if isinstance(block, str) else block
        for name, kind in (("text", "text"), ("thinking", "reasoning"), ("reasoning", "reasoning")):
            if isinstance(text := fields.get(name), str) and text:
                yield kind, text


def _review(notice: dict[str, Any]) -> dict[str, Any]:
    return {"name": notice["type"], "payload": notice}


def _matches(wanted: shapes.Subscription, method: str, namespace: list[str], data: Any) -> bool:
    names = {method.partition(".")[0]}
    if method == "custom" and "name" in data:
        names.add(f"custom:{data['name']}")
    if names.isdisjoint(wanted.channels):
        return False
    return not wanted.namespaces or any(
        len(prefix) <= len(namespace)
        and (wanted.depth is None or len(namespace) - len(prefix) <= wanted.depth)
        and all(a in (b, b.partition(":")[0]) for a, b in zip(prefix, namespace, strict=False))
        for prefix in wanted.namespaces
    )
