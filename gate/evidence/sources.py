"""A conversation's text by author, ready to be searched and quoted."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import accumulate

from gate.core.messages import Message
from gate.evidence.findings import Passage
from gate.evidence.needles import Span
from gate.evidence.spelling import fold, unescape, unmask

CONTEXT = 160  # characters quoted on each side of a value
MAX_SHOWN = 500
_BREAK = "\0"  # between messages, so that one search covers them all and no match spans two


def shorten(text: str) -> str:
    return text if len(text) <= MAX_SHOWN else text[:MAX_SHOWN] + "…"


class Source:
    """Everything that some roles wrote, as one text."""

    def __init__(self, indexes: list[int], text: str) -> None:
        self.indexes = indexes
        self.text = text
        self.folded = fold(text)

    @classmethod
    def of(cls, messages: Sequence[Message], roles: tuple[str, ...]) -> Source:
        indexes = [index for index, message in enumerate(messages) if message.role in roles]
        texts = [messages[index].text.replace(_BREAK, "\ufffd") for index in indexes]
        return cls(indexes, _decoded(texts, unescape))

    @property
    def unmasked(self) -> Source:
        return self._unmasked or self

    @cached_property
    def _unmasked(self) -> Source | None:
        """Never `self`: a cycle would keep the whole text until a rare garbage collection."""
        text = _decoded(self.text.split(_BREAK), unmask)
        return None if text == self.text else Source(self.indexes, text)

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(len(text) + 1 for text in self.text.split(_BREAK))]

    def index(self, span: Span) -> int:
        """Of the message that holds the span."""
        return self.indexes[bisect_right(self._starts, span[0]) - 1]

    def quote(self, span: Span) -> Passage:
        start, end = span
        position = bisect_right(self._starts, start) - 1
        first, last = self._starts[position], self._starts[position + 1] - 1
        left, right = max(first, start - CONTEXT), min(last, end + CONTEXT)
        return Passage(
            before=("…" if left > first else "") + self.text[left:start],
            match=shorten(self.text[start:end]),
            after=self.text[end:right] + ("…" if right < last else ""),
        )


def _decoded(texts: list[str], decode: Callable[[str], str]) -> str:
    text = decode(_BREAK.join(texts))
    if text.count(_BREAK) < len(texts) or not texts:
        return text
    # Decoding made a NUL, which would pass for the end of a message.
    return _BREAK.join(decode(text).replace(_BREAK, "\ufffd") for text in texts)


class SearchedText:
    """Reads the messages on first use, and each role's text only when it is needed."""

    def __init__(self, messages: Sequence[Message]) -> None:
        self._lazy = messages
        self._read: list[Message] | None = None
        self._sources: dict[tuple[str, ...], Source] = {}

    @property
    def messages(self) -> list[Message]:
        # Reading a scene may wait for another thread, so not under cached_property's lock.
        if self._read is None:
            self._read = list(self._lazy)
        return self._read

    def source(self, *roles: str) -> Source:
        if roles not in self._sources:
            self._sources[roles] = Source.of(self.messages, roles)
        return self._sources[roles]

    @cached_property
    def _tool_names(self) -> dict[str, str]:
        calls = (call for message in self.messages for call in message.tool_calls)
        return {call.get("id", ""): call.get("name", "") for call in calls}

    def tool_name(self, index: int) -> str:
        message = self.messages[index]
        return message.name or self._tool_names.get(message.tool_call_id, "")
