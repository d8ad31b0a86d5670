"""The deployment's judge, and the limit on requests in flight that all processes share."""

from __future__ import annotations

from collections import deque
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache

from django.conf import settings
from django.db.models import Q

from gate.drex.classifier import NaceClassifier
from gate.drex.hosts import drex_is_on
from gate.judge import Judge
from gate.modes import Mode
from nace_review import db
from nace_review.runs.models import Call

LOCKS = 0x4E414345  # the first half of each advisory lock's name


@cache
def configured_judge() -> Judge | None:
    """None: the gate is keyless."""
    return Judge(NaceClassifier()) if drex_is_on() else None


@cache
def shared_judge() -> Judge | None:
    """The configured judge, taking turns with every other process on this database."""
    judge = configured_judge()
    return judge and replace(judge, turn=Turns(settings.JUDGE_CONCURRENCY).take)


class Turns:
    """A turn is an advisory lock, which Postgres frees by itself when its process dies."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._thread = ThreadPoolExecutor(1, "judge-turns")  # one connection holds all our locks
        self._held: dict[object, int] = {}
        self._line: deque[object] = deque()

    @asynccontextmanager
    async def take(self, mode: Mode) -> AsyncIterator[None]:
        ticket = object()
        self._line.append(ticket)
        try:
            try:
                await mode.until(lambda: self._is_next(ticket))
                while not await mode.offload(self._thread, self._lock, ticket):
                    await mode.sleep(0.02)
            finally:
                self._line.remove(ticket)
            yield
        finally:
            self._thread.submit(self._unlock, ticket)

    def _is_next(self, ticket: object) -> bool:
        return self._line.index(ticket) < self._limit - len(self._held)

    def _lock(self, ticket: object) -> bool:
        free = sorted(set(range(self._limit)) - set(self._held.values()))
        sql = "SELECT n FROM unnest(%s::int[]) n WHERE pg_try_advisory_lock(%s, n) LIMIT 1"
        with suppress(*db.Unreachable):
            for row in db.reconnecting(db.query, sql, [free, LOCKS]):
                self._held[ticket] = row["n"]
        return ticket in self._held

    def _unlock(self, ticket: object) -> None:
        if (turn := self._held.pop(ticket, None)) is not None:
            with suppress(*db.Unreachable):
                db.reconnecting(db.query, "SELECT pg_advisory_unlock(%s, %s::int)", [LOCKS, turn])


@dataclass(frozen=True)
class Trouble:
    cause: str
    at: datetime


def judge_trouble() -> Trouble | None:
    """Why the judge failed, if it did on the last call that it was given."""
    if not drex_is_on():
        return None
    judged = Call.objects.filter(Q(risk__isnull=False) | Q(basis="judge_failed"))
    cause, at = judged.order_by("-id").values_list("judge_error", "created_at").first() or (
        "",
        None,
    )
    return Trouble(cause, at) if cause and at else None
