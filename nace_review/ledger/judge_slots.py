"""The limit on requests to the judge in flight, which all processes share."""

from __future__ import annotations

from collections import deque
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress

from gate.core.modes import Mode
from nace_review import db

LOCKS = 0x4E414345  # the first half of each advisory lock's name


class JudgeSlots:
    """A slot is an advisory lock, which Postgres frees by itself when its process dies."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._thread = ThreadPoolExecutor(1, "judge-slots")  # one connection holds all our locks
        self._held: dict[object, int] = {}
        self._queue: deque[object] = deque()

    @asynccontextmanager
    async def take(self, mode: Mode) -> AsyncIterator[None]:
        request = object()
        self._queue.append(request)
        try:
            try:
                await mode.until(lambda: self._is_next(request))
                while not await mode.offload(self._thread, self._lock, request):
                    await mode.sleep(0.02)
            finally:
                self._queue.remove(request)
            yield
        finally:
            self._thread.submit(self._unlock, request)

    def _is_next(self, request: object) -> bool:
        return self._queue.index(request) < self._limit - len(self._held)

    def _lock(self, request: object) -> bool:
        free = sorted(set(range(self._limit)) - set(self._held.values()))
        sql = "SELECT n FROM unnest(%s::int[]) n WHERE pg_try_advisory_lock(%s, n) LIMIT 1"
        with suppress(*db.Unreachable):
            for row in db.reconnecting(db.query, sql, [free, LOCKS]):
                self._held[request] = row["n"]
        return request in self._held

    def _unlock(self, request: object) -> None:
        if (slot := self._held.pop(request, None)) is not None:
            with suppress(*db.Unreachable):
                db.reconnecting(db.query, "SELECT pg_advisory_unlock(%s, %s::int)", [LOCKS, slot])
