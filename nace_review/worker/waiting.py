"""A run that stays in its agent's process while it waits for a person."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from django.conf import settings

from nace_review.runs import events
from nace_review.runs.writer import Writer

_ANSWERS = ("call", "interrupt", "resync")


class Stay:
    """`staying` has the others of this worker, of which there may be only so many."""

    def __init__(self, writer: Writer, staying: set[Stay]) -> None:
        self.waits = 0
        self.ended = False
        self._writer, self._staying = writer, staying
        self._sleepers: set[asyncio.Event] = set()
        self._stop_watching: Callable[[], object] | None = None

    def has_room(self, alive: list[str]) -> bool:
        """A run that has nothing `alive` could be replayed, so such runs get only half the room."""
        room = settings.MAX_WAITING_IN_PLACE // (1 if alive else 2)
        return self in self._staying or len(self._staying) < room

    def note(self, alive: list[str]) -> None:
        *most, last = alive or [""]
        self._writer.lease.run.alive = f"{', '.join(most)} and {last}" if most else last

    def wake(self) -> None:
        for sleeper in self._sleepers:
            sleeper.set()

    def end(self) -> None:
        """Its attempt has stopped."""
        self.ended = True
        self.wake()

    @contextmanager
    def waiting(self) -> Iterator[asyncio.Event]:
        """Gives an event that is set whenever there may be an answer."""
        self._sleepers.add(news := asyncio.Event())
        self._staying.add(self)
        self.waits += 1
        if not self._stop_watching:
            hear = partial(self._hear, asyncio.get_running_loop())
            self._stop_watching = events.watch(self._writer.lease.run.id, hear)
        try:
            yield news
        finally:
            self._sleepers.discard(news)
            if not self._sleepers:
                self._staying.discard(self)
                self._stop_watching()
                self._stop_watching = None

    @property
    def is_waiting(self) -> bool:
        return bool(self._sleepers)

    def _hear(self, loop: asyncio.AbstractEventLoop, event: events.Event) -> None:
        if event["type"] in _ANSWERS or event.get("status") == "cancelled":
            loop.call_soon_threadsafe(self.wake)
