"""A run's events as the stream modes show them."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any

from nace_review.api.agent_server.following import Page
from nace_review.streams.log import KnownParts, StreamEvent

ENDING = 100  # where the frames of a run's end are counted from, after any of the event before
Frame = tuple[tuple[int, int], str, Any]  # its place in the stream, its name, its data
_TOOL_EVENTS = {
    "tool-started": "on_tool_start",
    "tool-output-delta": "on_tool_event",
    "tool-finished": "on_tool_end",
    "tool-error": "on_tool_error",
}
_EMPTY_CHUNK: dict[str, Any] = {
    "additional_kwargs": {},
    "type": "AIMessageChunk",
    "name": None,
    "tool_calls": [],
    "invalid_tool_calls": [],
    "usage_metadata": None,
    "tool_call_chunks": [],
    "chunk_position": None,
}


def chunks_of(event: StreamEvent) -> list[dict[str, Any]]:
    """The messages, or chunks of one, that a `messages` or `tokens` event has."""
    data = event.data
    if event.mode == "messages":
        return [data["chunk"]]
    blank = _EMPTY_CHUNK | {"id": data["id"], "response_metadata": data["response_metadata"]}
    return [{"content": text, **blank} for text in data["texts"]]


class Modes:
    """Give it all of a run's pages, in order. A frame's place is the same whatever is asked for."""

    def __init__(
        self, parts: KnownParts, modes: Collection[str], subgraphs: bool, after: tuple[int, int]
    ) -> None:
        self._parts, self._modes, self._subgraphs, self._after = parts, modes, subgraphs, after
        self._so_far: dict[str, Any] = {}  # each message, for the `messages` mode
        self._state: StreamEvent | None = None

    def frames(self, page: Page) -> Iterator[Frame]:
        for position, event in page:
            if event.namespace and not (self._subgraphs or event.mode == "lifecycle"):
                continue
            if event.mode in ("tokens", "messages"):
                found = self._messages(position, event)
            elif event.mode == "end":
                found = self._ending(position, event.data)
            else:
                found = self._other(position, event)
            suffix = "".join(f"|{segment}" for segment in event.namespace)
            for place, name, data in found:
                if place > self._after:
                    yield place, name + suffix, data

    def _other(self, position: int, event: StreamEvent) -> Iterator[Frame]:
        mode, data = event.mode, event.data
        if mode == "values" and not event.namespace:
            self._state = event
        if position < self._after[0]:
            return
        if mode in ("start", "metadata", "review"):  # whatever the client asked for
            yield (position, 0), "custom" if mode == "review" else "metadata", data
        elif mode == "interrupts":
            if "updates" in self._modes:
                yield (position, 0), "updates", {"__interrupt__": data}
            if "values" in self._modes:
                yield (position, 1), "values", self._last_values() | {"__interrupt__": data}
        elif mode in self._modes:
            data = self._parts.fill(data, event.gaps)
            yield (position, 0), mode, _tool_event(data) if mode == "tools" else data

    def _last_values(self) -> dict[str, Any]:
        state = self._state and self._parts.fill(self._state.data, self._state.gaps)
        return state if isinstance(state, dict) else {}

    def _messages(self, first: int, event: StreamEvent) -> Iterator[Frame]:
        metadata = self._parts.fill({}, event.gaps)["metadata"]
        tuples, whole = "messages-tuple" in self._modes, "messages" in self._modes
        for position, chunk in enumerate(chunks_of(event), first):
            if tuples:
                yield (position, 0), "messages", [chunk, metadata]
            if not whole:
                continue
            if chunk["id"] not in self._so_far:
                yield (position, 1), "messages/metadata", {chunk["id"]: {"metadata": metadata}}
            if chunk["type"] == "AIMessageChunk":
                yield (position, 2), "messages/partial", [self._add(chunk)]
            else:
                self._so_far[chunk["id"]] = None
                yield (position, 2), "messages/complete", [chunk]

    def _add(self, chunk: dict[str, Any]) -> dict[str, Any]:
        from langchain_core.messages import AIMessageChunk, message_chunk_to_message  # slow

        before, more = self._so_far.get(chunk["id"]), AIMessageChunk(**chunk)
        self._so_far[chunk["id"]] = message = before + more if before else more
        return vars(message_chunk_to_message(message))

    def _ending(self, position: int, data: dict[str, Any]) -> Iterator[Frame]:
        found = [("custom", review) for review in data["reviews"]]
        if "values" in data:
            if self._after[0] > 0:
                found.append(("gap", {"reason": "expired"}))
                position = self._after[0]
            if "values" in self._modes or not self._modes:
                found.append(("values", data["values"]))
        last = {"run_id": data["run_id"], "status": data["status"]}
        found.append(("error", data["error"]) if "error" in data else ("end", last))
        for place, (name, shown) in enumerate(found, ENDING):
            yield (position, place), name, shown


def _tool_event(data: dict[str, Any]) -> dict[str, Any]:
    """LangGraph's own fields, beside those that the JavaScript SDK reads."""
    theirs = {
        "toolCallId": "tool_call_id",
        "name": "tool_name",
        "data": "delta",
        "error": "message",
    }
    renamed = {new: data[old] for new, old in theirs.items() if old in data}
    return data | renamed | {"event": _TOOL_EVENTS.get(data["event"], data["event"])}
