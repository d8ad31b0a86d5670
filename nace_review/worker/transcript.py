"""Keeps a run's messages for its page, and passes on a model's text while it is written."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from langchain_core.messages import AIMessageChunk

from gate.core.media import scrub_media
from gate.core.text import storable
from gate.core.values import digest, plain
from gate.langchain.messages import read_message
from nace_review.runs import events, leases, transcript
from nace_review.runs.leases import Write
from nace_review.worker.ledger import HostedLedger

GATHER = 0.1  # seconds; a quick attempt is then written once, at its end


class Transcript:
    """`new_at_first` is how many messages of the first state are not yet kept; None: maybe all."""

    def __init__(self, ledger: HostedLedger, new_at_first: int | None) -> None:
        self.state: Any = None
        self.over = False
        self._ledger = ledger
        self._new_at_first = new_at_first
        self._seen: set[Any] = set()
        self._unsaved: list[tuple[Any, Any]] = []
        self._text: dict[str, list[str]] = {}
        self._due = False
        self._in_order = threading.Lock()

    @property
    def messages(self) -> list[Any]:
        found = self.state.get("messages") if isinstance(self.state, dict) else None
        return found if isinstance(found, list) else []

    def saw_state(self, state: Any) -> None:
        if isinstance(state, dict) and "__interrupt__" in state:
            return
        self.state = state
        marks = [
            getattr(message, "id", None) or place for place, message in enumerate(self.messages)
        ]
        if self._new_at_first is not None:
            self._seen.update(marks[: max(len(marks) - self._new_at_first, 0)])
            self._new_at_first = None
        fresh = [
            pair for pair in zip(marks, self.messages, strict=True) if pair[0] not in self._seen
        ]
        if fresh:
            self._seen.update(mark for mark, _ in fresh)
            self._unsaved += fresh
            self._save_soon()

    def saw_chunk(self, chunk: Any) -> None:
        if isinstance(chunk, AIMessageChunk) and (text := chunk.text):
            self._text.setdefault(str(chunk.id), []).append(str(text))
            self._save_soon()

    def output(self) -> Any:
        """The last state as JSON. Messages keep a placeholder for media, which is stored apart."""
        # Arguments at the limit of nesting have run, and sit further down in a message.
        output = plain(self.state, depth=-10)
        if self.messages:
            output["messages"] = self._ledger.masker.text(scrub_media(output["messages"]))
        return output

    def save(self) -> None:
        lease = self._ledger.lease
        with self.saving() as writes:
            leases.write(lease, writes)
        events.publish("messages", lease.run.id, lease.run.agent_id, hurry=False)

    @contextmanager
    def saving(self) -> Iterator[list[Write]]:
        """The messages that are unsaved, which the block must write or else raise."""
        with self._in_order:
            batch = self._unsaved[:]
            yield [self._adding(batch)] if batch else []
            del self._unsaved[: len(batch)]

    def _save_soon(self) -> None:
        if not self._due:
            self._due = True
            asyncio.get_running_loop().call_later(GATHER, self._pass_on)

    def _pass_on(self) -> None:
        run, text = self._ledger.lease.run, self._text
        self._due, self._text = False, {}
        if self.over:
            return
        for message_id, parts in text.items():
            shown, held = self._ledger.masker.finished("".join(parts))
            if held:  # it may be the start of a secret
                self._text[message_id] = [held]
            if shown:
                events.publish("text", run.id, run.agent_id, id=message_id, text=storable(shown))
        if self._unsaved:
            self._ledger.writer.do_later(self.save)

    def _adding(self, batch: list[tuple[Any, Any]]) -> Write:
        keyed = []
        for mark, item in batch:
            with suppress(ValueError):  # `messages` may be a list of anything
                message = read_message(item)
                key = digest(mark, message.text if isinstance(mark, int) else "")
                model = getattr(item, "response_metadata", {}).get("model_name") or ""
                keyed.append((key, message, model))
        return transcript.adding(self._ledger.lease.run, self._ledger.blobs, keyed)
