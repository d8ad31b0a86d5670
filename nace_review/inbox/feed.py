"""Tells a process's open inboxes what changed.

An event only says which rows to read. They are read and rendered once for all sockets, together
with everyone's access. A sweep compares the feed's view with Postgres, so a lost event is only
late.
"""

from __future__ import annotations

import asyncio
import json
import logging
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from django.template.loader import render_to_string

from nace_review import db
from nace_review.inbox.queue import SQL, Row, rows_by_id
from nace_review.inbox.viewers import Credential, scopes_of
from nace_review.runs import events
from nace_review.runs.access import RunScope

SWEEP_SECONDS = 2
SWEEPS_PER_HEARTBEAT = 5
MAX_BATCH = 200
MAX_BACKLOG = 5000
SIGNED_OUT, TRY_AGAIN = 4401, 1013
log = logging.getLogger(__name__)


class PendingCard(NamedTuple):
    type: str
    agent_id: int
    run: str


@dataclass(eq=False)
class Subscriber:
    credential: Credential
    scope: RunScope | None = None  # until its first message
    outbox: asyncio.Queue[str | int] = field(default_factory=asyncio.Queue)  # an int closes


class Feed:
    def __init__(self) -> None:
        self._subscribers: set[Subscriber] = set()
        self._task: asyncio.Task[None] | None = None
        self._reset()

    def add(self, subscriber: Subscriber) -> None:
        if self._task is None:
            self._reset()
            self._task = asyncio.create_task(self._run())
        self._subscribers.add(subscriber)
        self._wake.set()

    def remove(self, subscriber: Subscriber) -> None:
        self._subscribers.discard(subscriber)
        if not self._subscribers and self._task:
            self._task.cancel()
            self._task = None

    def _reset(self) -> None:
        self._wake = asyncio.Event()
        self._dirty: dict[str, str] = {}  # types by id
        self._decided: set[str] = set()  # of those, the ones that were not pending all along
        self._changed: set[str] = set()  # the ones that wait on, with a new approval or holder
        self._waiting: dict[str, PendingCard] = {}
        self._counts: Counter[int] = Counter()
        self._sum = 0

    def _hear(self, event: events.Event) -> None:
        if event["type"] == "interrupt" or (event["type"] == "call" and event["held"]):
            self._dirty[event["id"]] = event["type"]
            if event["status"] != "pending":
                self._decided.add(event["id"])
            elif event.get("changed"):
                self._changed.add(event["id"])
            self._wake.set()

    async def _run(self) -> None:
        try:
            # A listener of its own, which a cancelled predecessor can't take away as it ends.
            async with events.listening(lambda event: self._hear(event)):
                for key, waiting in (await db.offload(_all_pending)).items():
                    self._note(key, waiting)
                await self._follow()
        except Exception as error:
            # Each page says that it is disconnected, and starts afresh when it gets back in.
            log.warning("The inbox's live updates stopped: %s", type(error).__name__)
            for subscriber in list(self._subscribers):
                self._close(subscriber, TRY_AGAIN)

    async def _follow(self) -> None:
        clock = asyncio.get_running_loop().time
        due, sweeps = clock() + SWEEP_SECONDS, 0
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout_at(due):
                    await self._wake.wait()
            self._wake.clear()
            beat = False
            if clock() >= due:
                await self._sweep()
                due, sweeps = clock() + SWEEP_SECONDS, sweeps + 1
                beat = sweeps % SWEEPS_PER_HEARTBEAT == 0
            await self._deliver(beat)

    async def _sweep(self) -> None:
        if (await db.offload(db.query, SQL.pending_checksum))[0]["sum"] != self._sum:
            truth = await db.offload(_all_pending)
            for key in sorted(truth.keys() ^ self._waiting.keys()):
                self._dirty[key] = (truth.get(key) or self._waiting[key]).type

    async def _deliver(self, beat: bool) -> None:
        batch = {key: self._dirty.pop(key) for key in list(self._dirty)[:MAX_BATCH]}
        decided = self._decided & batch.keys()
        self._decided -= decided
        changed = self._changed & batch.keys()
        self._changed -= changed
        if self._dirty:
            self._wake.set()
        subscribers = list(self._subscribers)
        rows, scopes = await db.offload(_read, batch, {s.credential for s in subscribers})
        audiences: defaultdict[RunScope, list[Subscriber]] = defaultdict(list)
        for subscriber in subscribers:
            if (scope := scopes.get(subscriber.credential)) is None:
                self._close(subscriber, SIGNED_OUT)
                continue
            if scope != subscriber.scope:
                self._send([subscriber], scope, {"type": "resync" if subscriber.scope else "ready"})
                subscriber.scope = scope
            elif beat:
                self._send([subscriber], scope, {"type": "beat"})
            audiences[scope].append(subscriber)
        for key in batch:
            if key in rows:
                if key in decided:  # a refused edit or answer is pending again, and that is news
                    self._note(key, None)
                self._announce(*rows[key], audiences, changed=key in changed)
            elif gone := self._waiting.get(key):  # its run was deleted
                self._note(key, None)
                news = {"type": gone.type, "id": key, "run": gone.run, "status": "cancelled"}
                for scope in (scope for scope in audiences if scope.sees(gone.agent_id)):
                    self._send(audiences[scope], scope, news)

    def _announce(
        self, row: Row, html: str, audiences: dict[RunScope, list[Subscriber]], *, changed: bool
    ) -> None:
        pending = row.status == "pending"
        known = pending and row.id in self._waiting
        if known and not changed:
            return
        self._note(row.id, PendingCard(row.type, row.agent_id, row.run) if pending else None)
        names = ("type", "id", "run", "agent", "name", "status", "execution")
        news = {name: getattr(row, name) for name in names} | ({"changed": True} if known else {})
        for scope, subscribers in audiences.items():
            if scope.sees(row.agent_id, row.starter_id):
                queued = pending and scope.sees(row.agent_id)
                self._send(subscribers, scope, news | {"row": html} if queued else news)

    def _note(self, key: str, waiting: PendingCard | None) -> None:
        for entry, sign in ((self._waiting.pop(key, None), -1), (waiting, 1)):
            if entry:
                self._counts[entry.agent_id] += sign
                self._sum += sign * int(key.replace("-", "")[-15:], 16)
        if waiting:
            self._waiting[key] = waiting

    def _send(self, subscribers: list[Subscriber], scope: RunScope, news: dict[str, Any]) -> None:
        waiting = sum(count for agent, count in self._counts.items() if scope.sees(agent))
        text = json.dumps(news | {"waiting": waiting})
        for subscriber in subscribers:
            subscriber.outbox.put_nowait(text)
            if subscriber.outbox.qsize() > MAX_BACKLOG:
                self._close(subscriber, TRY_AGAIN)

    def _close(self, subscriber: Subscriber, code: int) -> None:
        while not subscriber.outbox.empty():
            subscriber.outbox.get_nowait()
        subscriber.outbox.put_nowait(code)
        if subscriber in self._subscribers:
            self.remove(subscriber)


def _all_pending() -> dict[str, PendingCard]:
    return {row.pop("id"): PendingCard(**row) for row in db.query(SQL.all_pending)}


def _read(
    batch: dict[str, str], credentials: set[Credential]
) -> tuple[dict[str, tuple[Row, str]], dict[Credential, RunScope]]:
    ids = ([key for key in batch if batch[key] == kind] for kind in ("call", "interrupt"))
    rows = {row.id: (row, _html(row)) for row in rows_by_id(*ids)}
    # Access is read last: whoever lost it before a change was made never hears of the change.
    return rows, scopes_of(credentials)


def _html(row: Row) -> str:
    return render_to_string("inbox/row.html", {"row": row}) if row.status == "pending" else ""


feed = Feed()
