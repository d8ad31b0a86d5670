"""Keeps a run's messages for its page, and passes on a model's text while it is written."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from gate.core.messages import Message
from gate.core.text import storable
from gate.core.values import digest
from nace_review.ledger.service import Ledger
from nace_review.runs import events, leases, transcript
from nace_review.runs.leases import Write

GATHER = 0.1  # seconds; a quick attempt is then written once, at its end


class Transcript:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._unsaved: list[tuple[str, Message, str]] = []
        self._withheld: dict[str, str] = {}  # the end of each text, which may begin a secret
        self._due = False
        self._in_order = threading.Lock()

    def add(self, mark: str | int, message: Message, model: str) -> None:
        """`mark` is its id or, if it has none, its place in the conversation."""
        key = digest(mark, message.text if isinstance(mark, int) else "")
        self._unsaved.append((key, message, model))
        if not self._due:
            self._due = True
            asyncio.get_running_loop().call_later(GATHER, self._save_if_left)

    def show(self, message_id: str, text: str) -> None:
        run, text = self._ledger.lease.run, self._withheld.get(message_id, "") + text
        shown, self._withheld[message_id] = self._ledger.masker.finished(text)
        if shown:
            events.publish("text", run.id, run.agent_id, id=message_id, text=storable(shown))

    @contextmanager
    def saving(self) -> Iterator[list[Write]]:
        """The messages that are unsaved, which the block must write or else raise."""
        with self._in_order:
            batch, ledger = self._unsaved[:], self._ledger
            yield [transcript.adding(ledger.lease.run, ledger.blobs, batch)] if batch else []
            del self._unsaved[: len(batch)]

    def _save_if_left(self) -> None:
        self._due = False
        if self._unsaved:
            self._ledger.writer.do_later(self.save)

    def save(self) -> None:
        lease = self._ledger.lease
        with self.saving() as writes:
            leases.write(lease, writes)
        events.publish("messages", lease.run.id, lease.run.agent_id, hurry=False)
