"""Asks an agent's graph a question, through a worker. `gate.process.client.inquiries` has them.

To unpack a checkpoint may run code, so a web process never reads one itself.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.db.models.functions import Now

from nace_review import db
from nace_review.errors import ReviewError
from nace_review.runs import events, wake
from nace_review.streams.models import Inquiry

TASK = "nace_review.inquire"
ANSWER_SECONDS = 70  # seconds, since the agent may have to load first
_local: Callable[[dict[str, Any]], Future[Any]] | None = None


class Unanswered(ReviewError):
    status = 503


class Failed(ReviewError):
    """The agent's graph raised an error."""

    status = 400


def answer_locally(answer: Callable[[dict[str, Any]], Future[Any]] | None) -> None:
    """In a process that executes runs, a question needs no row."""
    global _local
    _local = answer


async def ask(agent_id: int, name: str, *, thread_id: str = "", **args: Any) -> Any:
    question = {"agent_id": agent_id, "name": name, "thread_id": thread_id, "args": args}
    found = await (asyncio.wrap_future(_local(question)) if _local else _ask_a_worker(question))
    if found is None:
        raise Unanswered("No worker answered in time. Check that one is running.")
    if "error" in found:
        raise Failed(found["error"])
    return found["value"]


async def _ask_a_worker(question: dict[str, Any]) -> Any:
    def send() -> Any:
        inquiry = Inquiry.objects.create(question=question)
        wake.send_task(TASK, inquiry.id)
        return inquiry.id

    def take() -> tuple[Any, float]:
        row = Inquiry.objects.filter(id=key)
        if (found := row.values_list("answer", flat=True).first()) is not None:
            row.delete()
        return found, 0 if found else events.REREAD / 4

    key = await db.offload(send)
    return await events.poll(key, lambda: db.offload(take), lambda _: True, ANSWER_SECONDS)


def unclaimed() -> list[UUID]:
    """In case a wake-up was lost. Those that nobody waits for any more are dropped."""
    rows = Inquiry.objects.all()
    if not (found := list(rows.values_list("id", "claimed"))):
        return []
    rows.filter(created_at__lt=Now() - timedelta(seconds=ANSWER_SECONDS)).delete()
    return [key for key, claimed in found if not claimed]


def claim(key: UUID) -> Any:
    row = Inquiry.objects.filter(id=key)
    won = row.filter(claimed=False).update(claimed=True)
    return row.values_list("question", flat=True).first() if won else None


def give_answer(key: UUID, found: Any) -> None:
    Inquiry.objects.filter(id=key).update(answer=found)
    events.notify(str(key))
