"""Masks a model's text while it is written. A chunk waits while a secret may be under way."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from gate.masking.masker import Masker
from nace_review.streams.log import StreamEvent

Slot = tuple[Any, Any]  # a container, and the key under which it has some of the text
_TEXT_KEYS = ("text", "thinking", "reasoning")


def message_of(event: StreamEvent) -> Any:
    """What tells apart the message that this event is a chunk of. None for any other event."""
    if event.mode == "tokens":
        return event.data["id"]
    chunk = _chunk(event)
    if not chunk or chunk["type"] != "AIMessageChunk":
        return None
    return chunk["id"] if event.mode == "messages" else (event.data["run_id"],)


def is_last(event: StreamEvent) -> bool:
    return bool((chunk := _chunk(event)) and chunk.get("chunk_position") == "last")


class Withheld:
    """The chunks of one message that have yet to go out."""

    def __init__(self) -> None:
        self.events: list[StreamEvent] = []

    def release(self, masker: Masker, *, ended: bool) -> list[StreamEvent]:
        slots = [slot for event in self.events for slot in _slots(event)]
        text = "".join(holder[key] for holder, key in slots)
        shown, rest = (masker.text(text), "") if ended else masker.finished(text)
        if slots and shown + rest != text:  # the chunks' borders can't be kept
            for holder, key in slots:
                holder[key] = ""
            slots[0][0][slots[0][1]] = shown
            if len(slots) == 1 and rest:
                slots[0][0][slots[0][1]] += rest
                return []
            slots[-1][0][slots[-1][1]] += rest
        return self._take(len(shown))

    def _take(self, length: int) -> list[StreamEvent]:
        """As many whole chunks as have no more than that much text."""
        taken = []
        while self.events:
            event, fits = self.events[0], 0
            slots = list(_slots(event))
            while fits < len(slots) and len(text := slots[fits][0][slots[fits][1]]) <= length:
                length, fits = length - len(text), fits + 1
            if fits < len(slots):
                if event.mode == "tokens" and fits:
                    texts = event.data["texts"]
                    taken.append(event._replace(data={**event.data, "texts": texts[:fits]}))
                    del texts[:fits]
                break
            taken.append(self.events.pop(0))
        return taken


def _chunk(event: StreamEvent) -> Any:
    if event.mode == "events" and event.data["event"] == "on_chat_model_stream":
        return event.data["data"]["chunk"]
    return event.data["chunk"] if event.mode == "messages" else None


def _slots(event: StreamEvent) -> Iterator[Slot]:
    if event.mode == "tokens":
        texts = event.data["texts"]
        yield from ((texts, place) for place in range(len(texts)))
        return
    chunk = _chunk(event)
    if isinstance(chunk["additional_kwargs"].get("reasoning_content"), str):
        yield chunk["additional_kwargs"], "reasoning_content"
    if isinstance(content := chunk["content"], str):
        yield chunk, "content"
        return
    for place, block in enumerate(content):
        if isinstance(block, str):
            yield content, place
        else:
            yield from ((block, key) for key in _TEXT_KEYS if isinstance(block.get(key), str))
