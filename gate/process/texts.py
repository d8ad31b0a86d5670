"""Long texts, which the worker stores once each and checkpoints only refer to."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from typing import TypeVar

from gate.core.modes import Mode
from gate.process.connection import WorkerChannel
from gate.process.serde import Serde

T = TypeVar("T")


class Texts:
    def __init__(self, worker: WorkerChannel) -> None:
        self._worker = worker
        # Keyed by the strings themselves, which keep their hash: looking one up again is free.
        self.references: dict[str, str] = {}
        self.texts: dict[str, str] = {}

    async def using(self, mode: Mode, work: Callable[[Serde], T], *, tuples: bool = False) -> T:
        """Does work that packs or unpacks values, and again if it needed the worker for a text."""
        while True:
            lookup = _Lookup(self)
            try:
                result = work(Serde(lookup, tuples=tuples))
            except Exception as error:
                raise self._worker.cannot_store(error) from error
            if not (lookup.new or lookup.unread):
                return result
            for text in lookup.new:
                self._note({await self._worker.ask(mode, "store_text", text=text): text})
            if unread := list(lookup.unread):
                self._note(await self._worker.ask(mode, "fetch_texts", references=unread))

    def serde(self) -> Serde:
        """For values whose texts are here already."""
        return Serde(_Lookup(self))

    def _note(self, texts: dict[str, str]) -> None:
        self.texts.update(texts)
        self.references.update((text, reference) for reference, text in texts.items())


class _Lookup:
    def __init__(self, known: Texts) -> None:
        self._known = known
        self.new: set[str] = set()
        self.unread: set[str] = set()

    def store_text(self, text: str) -> str:
        if text not in self._known.references:
            self.new.add(text)
        return self._known.references.get(text, "")

    def fetch(self, references: Collection[str]) -> Mapping[str, str]:
        self.unread.update(each for each in references if each not in self._known.texts)
        return defaultdict(str) if self.unread else self._known.texts
