"""A front desk's reply while its children write it, for a client that streams messages."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import astuple, dataclass, field
from uuid import UUID, uuid5

from gate.langchain.messages import read_message
from nace_review.front_desk import children
from nace_review.front_desk.models import Child
from nace_review.runs.models import RunStatus
from nace_review.streams import log
from nace_review.streams.log import StreamEvent

_OF_A_MODEL = ("ai", "AIMessageChunk")


@dataclass
class Words:
    """How far the client has been told. Children are read in the order of the request."""

    ended: int = 0  # children
    batch: int = 0  # the last that was read, of the next child's stream
    speaking: str = ""  # the id of its last message that had text
    dropped: list[str] = field(default_factory=list)  # messages that a crash cut off

    @classmethod
    def at(cls, mark: str | None) -> Words:
        return cls(*json.loads(mark or "[]"))

    @property
    def mark(self) -> str:
        return json.dumps(astuple(self))

    def reply_id(self, parent: UUID) -> str:
        """A client can't take words back, so a reply that starts over is another message."""
        return str(uuid5(parent, self.dropped[-1]) if self.dropped else parent)

    def read(self, parent: UUID) -> tuple[list[str], UUID | None]:
        """The new text, and the run that will add to it, unless that waits for a person.

        If this adds to `dropped`, the text is that of the whole reply so far.
        """
        texts: list[str] = []
        left = list(Child.objects.filter(routing=parent).select_related("run__agent")[self.ended :])
        for child in left:
            if run := child.run:  # its status was read first, since that changes last
                while rows := log.batches(run.id, self.batch):
                    for self.batch, events in rows:
                        for event in map(StreamEvent._make, json.loads(events)):
                            if event.mode == "metadata" and self.speaking:  # its step starts over
                                self.dropped.append(self.speaking)
                                self.ended, self.batch, self.speaking = 0, 0, ""
                                return self.read(parent)
                            texts += self._of(event)
                if run.active:
                    return texts, None if run.status == RunStatus.WAITING else run.id
            last = run and children.last_message(run)
            if not (isinstance(last, dict) and last.get("id") == self.speaking):
                texts += self._saying(str(child.id), [children.answer_of(child)])
            if child is not left[-1]:  # now, since a word is held back until it has ended
                texts.append(children.GAP)
            self.ended, self.batch, self.speaking = self.ended + 1, 0, ""
        return texts, None

    def _of(self, event: StreamEvent) -> Iterator[str]:
        """Only what a model says. A child's tool calls and their results are not the client's."""
        if event.mode == "tokens":
            yield from self._saying(event.data["id"], event.data["texts"])
        elif event.mode == "messages" and (chunk := event.data["chunk"])["type"] in _OF_A_MODEL:
            text = read_message({"type": "ai", "content": chunk["content"]}).text
            yield from self._saying(chunk["id"], [text])

    def _saying(self, message: str, texts: list[str]) -> Iterator[str]:
        for text in () if message in self.dropped else filter(None, texts):
            if self.speaking not in ("", message):
                yield children.GAP
            self.speaking = message
            yield text
