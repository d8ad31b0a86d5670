"""Sends the worker a run's messages, each once, for the run's page and for the judge."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import repeat
from typing import Any

from langchain_core.messages import AIMessageChunk

from gate.errors import Unstorable
from gate.langchain.messages import read_message
from gate.process.connection import WorkerChannel
from gate.process.facts import RunFacts
from gate.process.lists import shared_start

GATHER = 0.1  # seconds for which a model's text is collected


class MessageSender:
    def __init__(self, worker: WorkerChannel) -> None:
        self._worker = worker
        # By a message's identity: the message, so that the identity lasts, its content, its number.
        self._sent: dict[int, tuple[Any, Any, int | None]] = {}
        self._count = 0
        self._last: tuple[list[Any], list[Any], list[int]] = ([], [], [])
        self._in_order = threading.Lock()

    def history(self, items: Sequence[Any]) -> list[int]:
        """`numbers`, for a conversation that begins much as the last one did."""
        items, (before, had, numbers) = list(items), self._last
        contents = list(map(getattr, items, repeat("content"), repeat(None)))
        kept = min(shared_start(items, before), shared_start(contents, had))
        numbers = numbers[:kept] + self.numbers(items[kept:])
        if len(numbers) == len(items) and None not in contents[kept:]:  # all are messages
            self._last = items, contents, numbers
        return numbers

    def numbers(self, items: Iterable[Any]) -> list[int]:
        """By which the worker knows them. `messages` may also hold things that are none."""
        numbers, new = [], []
        with self._in_order:
            for item in items:
                content = item.get("content") if type(item) is dict else getattr(item, "content", 0)
                known = self._sent.get(id(item))
                if known is None or known[1] is not content:
                    number = None
                    with suppress(ValueError):
                        new.append(self._read(item))
                        number, self._count = self._count, self._count + 1
                    known = self._sent[id(item)] = (item, content, number)
                if known[2] is not None:
                    numbers.append(known[2])
            if new:
                self._worker.note("note_messages", messages=new)
        return numbers

    def _read(self, item: Any) -> Any:
        try:
            return read_message(item)
        except Unstorable as error:
            raise self._worker.cannot_store(error) from error


class StateWatcher:
    """Follows the outermost graph's state, and what its models write."""

    def __init__(self, worker: WorkerChannel, sender: MessageSender, run: RunFacts) -> None:
        self.state: Any = None
        self._worker, self._sender = worker, sender
        self._new_at_first = _new_messages(run)
        self._seen: set[Any] = set()
        self._before: list[Any] = []
        self._text: dict[str, list[str]] = {}

    @property
    def messages(self) -> list[Any]:
        found = self.state.get("messages") if isinstance(self.state, dict) else None
        return found if isinstance(found, list) else []

    def saw_state(self, state: Any) -> None:
        if isinstance(state, dict) and "__interrupt__" in state:
            return
        self.state = state
        kept, self._before = shared_start(self.messages, self._before), list(self.messages)
        items = self._before[kept:]
        marks = [getattr(each, "id", None) or place for place, each in enumerate(items, kept)]
        if self._new_at_first is not None:
            self._seen.update(marks[: max(len(marks) - self._new_at_first, 0)])
            self._new_at_first = None
        fresh = [
            (mark, number, getattr(item, "response_metadata", {}).get("model_name") or "")
            for mark, item in zip(marks, items, strict=True)
            if mark not in self._seen
            for number in self._sender.numbers([item])
        ]
        if fresh:
            self._seen.update(mark for mark, *_ in fresh)
            self._worker.note("extend_transcript", messages=fresh)

    def saw_chunk(self, chunk: Any) -> None:
        if isinstance(chunk, AIMessageChunk) and (text := chunk.text):
            if not self._text:
                asyncio.get_running_loop().call_later(GATHER, self._pass_on)
            self._text.setdefault(str(chunk.id), []).append(str(text))

    def _pass_on(self) -> None:
        text, self._text = self._text, {}
        self._worker.tell("show_text", texts={key: "".join(parts) for key, parts in text.items()})


def _new_messages(run: RunFacts) -> int | None:
    """How many messages of the first state the worker has not kept. None: maybe all."""
    if run.crashed or run.follows_unfinished:
        return None
    sent = (run.input or {}).get("messages", []) if run.attempts == 1 else []
    return len(sent) if isinstance(sent, list) else 1
