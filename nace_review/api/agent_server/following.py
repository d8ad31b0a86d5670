"""Follows a run's events from its start. It waits on the server's loop, with no thread of its own.

News of a batch only saves a read: whatever is missed is read from the database.
"""

from __future__ import annotations

import asyncio
import time
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from contextlib import aclosing, suppress
from typing import Any

import orjson

from gate.core.ledger import Status
from nace_review import db
from nace_review.api.agent_server import finding, starting
from nace_review.api.agent_server.finding import UNDER_WAY
from nace_review.api.agent_server.subgraphs import Subgraphs
from nace_review.ledger.masking import masker_of, thread_masker
from nace_review.ledger.masking.for_clients import for_client, review_of
from nace_review.ledger.models import Call
from nace_review.runs import events
from nace_review.runs.models import ACTIVE, Run, RunStatus, Thread
from nace_review.streams import log
from nace_review.streams.log import StreamEvent
from nace_review.streams.models import ClientRun

HEARTBEAT = 5.0  # seconds
FIRST_READ = 0.1  # seconds that a new run has to send news, before it is looked up
RECHECK = 15.0  # seconds for which a check of the client's access stands
Page = list[
    tuple[int, StreamEvent]
]  # each with its position in the stream. An empty one is a heartbeat.
Check = Callable[[], Awaitable[Any]]


class Follower:
    """The first event is a `start`, and the last an `end`, at the position of the one before it."""

    def __init__(self, run: ClientRun, check: Check, *, new: bool = False) -> None:
        """Of a `new` run there is nothing to read yet, unless it was quicker than this."""
        self.run, self.parts = run, log.KnownParts(run.thread_id)
        self._check, self._checked = check, time.monotonic()
        self._number = self._position = 0
        self._news: deque[events.Event] = deque(maxlen=64)
        self._changed = asyncio.Event()
        self._stale, self._paused = not new, False
        self._timeout = FIRST_READ if new else HEARTBEAT
        self._progress: dict[str, Any] = {}
        self._held: set[str] = set()
        self._subgraphs = Subgraphs() if "lifecycle" in run.options.get("stream_mode", ()) else None

    async def pages(self, *, linger: bool = False) -> AsyncGenerator[Page, None]:
        """With `linger`, it stays on at an interrupt, which staff may answer too."""
        run, ended_at = self.run, -1
        async with (
            events.listening(self._hear, log.topic(run.id)),
            events.listening(self._hear, run.run_id or run.id),
        ):
            yield [(0, StreamEvent("start", [], {"run_id": str(run.id), "attempt": 1}, []))]
            while True:
                self._changed.clear()
                for batch in self._from_news():
                    yield await self._page(batch)
                # A run that waits for a reviewer is still under way, so that needs no read.
                self._stale, self._paused = self._stale or (self._paused and not self._held), False
                if self._stale:
                    self._stale = False
                    for batch in await self._read():
                        yield await self._page(batch)
                    if self._stale:
                        continue
                    found = self._progress
                    if found["status"] not in UNDER_WAY:
                        if ended_at < self._position:
                            ended_at = self._position
                            yield await self._ending()
                        if not linger or found["ending"] or found["run_status"] not in ACTIVE:
                            return
                while not await self._wait():
                    self.parts.texts.clear()
                    yield []

    @property
    def ended(self) -> bool:
        return self._progress.get("status", "pending") not in UNDER_WAY

    async def result(self) -> Any:
        """What the run left, once `pages` is through."""
        if self._progress["status"] == "error":
            return {"__error__": _error(self._progress["error"])}
        return await db.offload(self._values)

    def _hear(self, event: events.Event) -> None:
        if "events" in event:
            self._news.append(event)
        elif event["type"] == "run" and event["status"] == RunStatus.WAITING:
            self._paused = True
        elif event["type"] in ("news", "resync") or (
            event["type"] == "run" and event["status"] not in ("queued", "running")
        ):
            self._stale = True
        else:
            return
        self._changed.set()

    async def _wait(self) -> bool:
        """False if there is nothing to do but to show that the stream is alive."""
        waits = self._progress.get("run_status", "") in (RunStatus.WAITING, None)
        timeout, self._timeout = self._timeout, HEARTBEAT
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._changed.wait()
        if time.monotonic() - self._checked > RECHECK:
            with suppress(*db.Unreachable):
                await self._check()
            self._checked, self._stale = time.monotonic(), True
        if self._changed.is_set():
            return True
        if self._stale or not waits:
            self._stale = True
            self._changed.set()
        return timeout < HEARTBEAT

    def _from_news(self) -> Iterator[str]:
        while self._news:
            news = self._news.popleft()
            self._stale |= news["number"] > self._number + 1
            if news["number"] == self._number + 1:
                self._number += 1
                self.parts.texts.update(((each[0], each[1]), each[3]) for each in news["parts"])
                yield news["events"]

    async def _read(self) -> list[str]:
        def read() -> list[tuple[int, str]]:
            (self._progress,) = finding.progress(self.run)  # first, since it changes last
            if self._progress["followed"] and self._progress["status"] not in UNDER_WAY:
                starting.start_next(self.run.thread_id)
            return log.batches(self.run.id, self._number)

        rows = await db.offload(read)
        self._stale |= len(rows) == log.PAGE
        self._number = rows[-1][0] if rows else self._number
        return [batch for _, batch in rows]

    async def _page(self, batch: str) -> Page:
        found = [StreamEvent(*each) for each in orjson.loads(batch)]
        if wanted := self.parts.lacks(gap for each in found for gap in each.gaps):
            await db.offload(self.parts.fetch, wanted)
        page = []
        for event in self._subgraphs.with_lifecycle(found) if self._subgraphs else found:
            page.append((self._position + 1, event))
            self._position += len(event.data["texts"]) if event.mode == "tokens" else 1
            if event.mode == "review":
                pending = event.data["status"] == Status.PENDING
                (self._held.add if pending else self._held.discard)(event.data["id"])
        return page

    async def _ending(self) -> Page:
        found = self._progress
        reviews = await db.offload(self._decided) if self._held else []
        data = {"run_id": str(self.run.id), "status": found["status"], "reviews": reviews}
        if found["status"] == "error":
            data["error"] = _error(found["error"])
        elif not self._number and found["status"] == "success":  # it has no events, or no longer
            data["values"] = await db.offload(self._values)
        return [(self._position, StreamEvent("end", [], data, []))]

    def _decided(self) -> list[dict[str, Any]]:
        calls = Call.objects.detailed().filter(id__in=self._held).exclude(status=Status.PENDING)
        return [review_of(call, masker_of(call)) for call in calls.order_by("id")]

    def _values(self) -> Any:
        run_id, thread_id = self._progress["run_id"], self.run.thread_id
        later = Run.objects.filter(thread=thread_id, id__gt=run_id or self.run.id)
        thread = Thread.objects.only("state").get(id=thread_id)
        values = None if later.exists() else log.last_state(thread)
        if values is None:
            output = Run.objects.filter(id=run_id).values_list("output", flat=True).first()
            values = for_client(output, thread_masker(thread_id)) if output is not None else {}
        if self._progress["interrupted"] and isinstance(values, dict):
            values["__interrupt__"] = finding.interrupts_of(thread_id)
        return values


async def runs_of(
    thread_id: str, first: int, check: Check
) -> AsyncGenerator[tuple[int, Follower | None], None]:
    """A follower for each run from the `first` on, with its place. None is a heartbeat."""
    runs = ClientRun.objects.filter(thread=thread_id).order_by("id")
    place, started, checked = first, asyncio.Event(), time.monotonic()
    async with events.listening(lambda _: started.set(), starting.thread_topic(thread_id)):
        started.set()
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(HEARTBEAT):
                    await started.wait()
            if time.monotonic() - checked > RECHECK:
                await check()
                checked = time.monotonic()
            elif not started.is_set():
                yield place, None
                continue
            started.clear()
            while found := await db.offload(runs[place:].first):
                await check()  # the thread may have been made since, and by someone else
                yield place, Follower(found, check)
                place += 1


async def until_end(follower: Follower) -> AsyncGenerator[None, None]:
    """Yields at each heartbeat."""
    async with aclosing(follower.pages()) as pages:
        async for page in pages:
            if not page:
                yield


def _error(text: str) -> dict[str, str]:
    kind, colon, message = text.partition(": ")
    named = colon and kind.isidentifier()
    return {"error": kind if named else "RunFailed", "message": message if named else text}
