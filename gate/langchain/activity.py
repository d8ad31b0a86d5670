"""What is going on in a run: the work that is under way, and the held calls that wait in it."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gate.langchain.tool_call import ToolCall

_around: ContextVar[tuple[int, ...]] = ContextVar("work_around", default=())


class Stopwatch:
    """Of some pieces of work. It stands still while a call waits in any of them."""

    def __init__(self, work: Sequence[object]) -> None:
        self.work = work
        self._began = time.monotonic()
        self._stopped_at: float | None = None
        self._went_on_at = float("-inf")

    @property
    def stopped(self) -> bool:
        return self._stopped_at is not None

    @property
    def seconds(self) -> float:
        return (self._stopped_at or time.monotonic()) - self._began

    @property
    def last_stopped(self) -> float:
        return time.monotonic() if self.stopped else self._went_on_at

    def set(self, stopped: bool) -> None:
        now = time.monotonic()
        if stopped:
            self._stopped_at = self._stopped_at or now
        elif self._stopped_at:
            self._began += now - self._stopped_at
            self._went_on_at, self._stopped_at = now, None


class Activity:
    """A piece of work, such as a graph's task or a call of a tool, goes by its `id`."""

    def __init__(self) -> None:
        self.waiting: dict[str, ToolCall] = {}  # by the id of its entry
        self._under_way: set[int] = set()
        self._watches: set[Stopwatch] = set()
        self._lock = threading.Lock()

    @contextmanager
    def doing(self, work: object) -> Iterator[None]:
        token = _around.set((*_around.get(), id(work)))
        self._under_way.add(id(work))
        try:
            yield
        finally:
            self._under_way.discard(id(work))
            _around.reset(token)

    def wait(self, entry_id: str, call: ToolCall) -> None:
        call.within = {*_around.get(), *map(id, call.place.tasks)}
        self.waiting[entry_id] = call
        self._set_watches()

    def go_on(self, entry_id: str) -> None:
        self.waiting.pop(entry_id, None)
        self._set_watches()

    @contextmanager
    def timing(self, work: Sequence[object]) -> Iterator[Stopwatch]:
        self._watches.add(watch := Stopwatch(work))
        self._set_watches()
        try:
            yield watch
        finally:
            self._watches.discard(watch)

    def _set_watches(self) -> None:
        with self._lock:
            for watch in list(self._watches):
                watch.set(any(map(self.waiting_in, watch.work)))

    def waiting_in(self, work: object) -> list[ToolCall]:
        return [call for call in list(self.waiting.values()) if id(work) in call.within]

    @property
    def idle(self) -> bool:
        """Whether all the work that is under way waits for a held call."""
        return not self._under_way.difference(*(c.within for c in list(self.waiting.values())))
