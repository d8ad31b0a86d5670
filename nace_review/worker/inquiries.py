"""Passes a web process's question to an agent's process, which may meanwhile only read."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable
from typing import Any
from uuid import UUID

from gate.core.policy import Policy
from gate.core.values import clip
from gate.errors import GateError, Halted
from gate.masking.masker import Masker
from gate.process.wire import Frame
from nace_review import db
from nace_review.agents.models import Agent
from nace_review.ledger.masking import thread_masker
from nace_review.ledger.masking.for_clients import for_client
from nace_review.runs.blobs import Blobs
from nace_review.runs.end_users import decrypted
from nace_review.runs.leases import Lease
from nace_review.runs.models import Run
from nace_review.streams import inquiries
from nace_review.worker import requests
from nace_review.worker.checkpoints import Tables
from nace_review.worker.supervisor import Supervisor


class _ReadOnlyRequests(requests.Reads):
    """A guest of the process, with no lease."""

    working = True

    def __init__(self, thread_id: str) -> None:
        nobodys = Lease(Run(thread_id=thread_id), Policy(), None)
        self.tables, self.blobs = Tables(nobodys), Blobs(nobodys)

    async def _read(self, name: str, args: dict[str, Any]) -> Any:
        try:
            return await getattr(self, name)(**args)
        except Exception as error:
            raise Halted(f"The thread can't be read: {type(error).__name__}") from error

    def handle(self, name: str, args: dict[str, Any]) -> Awaitable[Any]:
        if name not in requests.NAMES or name not in vars(requests.Reads):
            raise Halted("Outside a run, a graph can only read its thread.")
        return self._read(name, args)

    def cut_off(self, cause: BaseException) -> None:
        """The question that is being asked fails of the same cause."""


async def answer(
    supervisor: Supervisor, agent_id: int, name: str, thread_id: str, args: dict[str, Any]
) -> Any:
    """Gives a `value` or an `error`, masked. None if the agent took too long."""
    agent, context, masker = await db.offload(_facts, agent_id, thread_id)
    asked = {"name": name, "thread_id": thread_id, "context": args.pop("context", context)}
    try:
        asked["end_user"] = decrypted(args.pop("end_user", None))
        async with asyncio.timeout(inquiries.ANSWER_SECONDS):
            process = await supervisor.process_for(agent)
            channel = process.admit(_ReadOnlyRequests(thread_id))
            try:
                value = await process.ask(channel, "inquire", **asked, args=args)
            finally:
                process.send(Frame(channel, 0, "drop_inquiry", None))
                process.dismiss(channel)
    except TimeoutError:
        return None
    except GateError as error:
        return {"error": clip(masker.text(str(error)), 2000)}
    return {"value": await asyncio.to_thread(for_client, value, masker) if thread_id else value}


async def answer_row(supervisor: Supervisor, key: UUID) -> None:
    if (question := await db.offload(inquiries.claim, key)) and (
        found := await answer(supervisor, **question)
    ):
        await db.offload(inquiries.give_answer, key, found)


def _facts(agent_id: int, thread_id: str) -> tuple[Agent, Any, Masker]:
    """A factory gets the context of the thread's last run, and so makes the same graph."""
    agent = Agent.with_removed.get(id=agent_id)
    if not thread_id:
        return agent, None, Masker(())
    latest = Run.objects.filter(thread=thread_id).order_by("-id").values_list("context", flat=True)
    return agent, latest.first(), thread_masker(thread_id)
