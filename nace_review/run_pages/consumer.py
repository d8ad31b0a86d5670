"""A run's WebSocket. It says when the run's page is out of date, and carries the model's text."""

from __future__ import annotations

import asyncio
import json
import logging
from collections import defaultdict
from contextlib import suppress
from typing import Any
from uuid import UUID

from gate.core.text import escaped
from gate.masking.masker import Masker
from nace_review import db
from nace_review.inbox import feed
from nace_review.inbox.consumer import InboxConsumer
from nace_review.inbox.viewers import Credential, scopes_of
from nace_review.ledger.masking import thread_masker
from nace_review.runs import events

GATHER_SECONDS = 0.05
log = logging.getLogger(__name__)
_SQL = db.statements(__file__)


def _state(run_id: UUID, credential: Credential) -> dict[str, Any] | None:
    """None unless the viewer may see the run now."""
    scope = scopes_of([credential]).get(credential)
    for run in db.query(_SQL.state, [run_id]):
        if scope and scope.sees(run["agent_id"], run["starter_id"]):
            return run
    return None


class RunFeed:
    """For one socket. Events only wake it: it reads Postgres, at the least every two seconds."""

    def __init__(self, run_id: UUID) -> None:
        self.run_id = run_id
        self._wake = asyncio.Event()
        self._unsent: defaultdict[str, str] = defaultdict(str)  # text, by its message's id

    def add(self, subscriber: feed.Subscriber) -> None:
        self._task = asyncio.create_task(self._run(subscriber))

    def remove(self, subscriber: feed.Subscriber) -> None:
        self._task.cancel()

    def _hear(self, event: events.Event) -> None:
        if event["type"] == "text":
            self._unsent[event["id"]] += event["text"]
        self._wake.set()

    async def _run(self, subscriber: feed.Subscriber) -> None:
        try:
            async with events.listening(self._hear, self.run_id):
                subscriber.outbox.put_nowait(await self._follow(subscriber))
        except Exception as error:
            log.warning("A run's live updates stopped: %s", type(error).__name__)
            subscriber.outbox.put_nowait(feed.TRY_AGAIN)

    async def _follow(self, subscriber: feed.Subscriber) -> int:
        """Gives the code to close with."""
        seen = None
        while subscriber.outbox.qsize() < feed.MAX_BACKLOG:
            self._wake.clear()
            state = await db.offload(_state, self.run_id, subscriber.credential)
            if state is None:
                return feed.SIGNED_OUT
            news: list[dict[str, Any]] = []
            if self._unsent:
                news += self._text(await db.offload(thread_masker, state["thread_id"]))
            if state["fingerprint"] != seen:
                news.append({"type": "changed" if seen else "ready"})
                seen = state["fingerprint"]
            for item in news or [{"type": "beat"}]:
                subscriber.outbox.put_nowait(json.dumps(item))
            await asyncio.sleep(GATHER_SECONDS)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._wake.wait(), feed.SWEEP_SECONDS)
        return feed.TRY_AGAIN

    def _text(self, masker: Masker) -> list[dict[str, Any]]:
        news = []
        for message_id in list(self._unsent):
            shown, held = masker.finished(self._unsent.pop(message_id))
            if held:
                self._unsent[message_id] = held
            if shown:
                news.append({"type": "text", "id": message_id, "text": escaped(shown)})
        return news


class RunConsumer(InboxConsumer):
    def admit(self) -> Credential | None:
        self.feed = RunFeed(self.scope["url_route"]["kwargs"]["run_id"])
        credential = super().admit()
        return credential if credential and _state(self.feed.run_id, credential) else None
