"""The ledger of an MCP client whose gateway is this web process. It is kept as an outside run."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import replace
from typing import Any
from uuid import UUID, uuid4

from django.conf import settings

from gate.core.call import Call
from gate.core.ledger import Entry, Execution, Outcome, Status
from gate.core.modes import Mode
from gate.core.scene import Scene
from nace_review import db
from nace_review.accounts.actor import Actor
from nace_review.agents.models import Agent
from nace_review.api.outside import ledger
from nace_review.api.outside.ledger import NOW, Change
from nace_review.errors import ReviewError
from nace_review.runs import outside
from nace_review.schemas import require_json

logger = logging.getLogger(__name__)
FAULTS = (ReviewError, *db.Unreachable)
POLL_SECONDS = 20


class ClientLedger:
    """Its run is opened by the first call. A fault denies the call, as in `RemoteLedger`."""

    def __init__(self, actor: Actor, agent: Agent, client_name: str) -> None:
        self._actor, self._agent, self._key = actor, agent, uuid4().hex
        self._name = client_name
        self._run: UUID | None = None
        self._heartbeats: asyncio.Task[None] | None = None

    async def submit(self, mode: Mode, call: Call, scene: Scene) -> Entry:
        unrecorded = Entry("", call.key, Status.PENDING, Execution.NOT_RUN, call.args)
        return await _or_denied(unrecorded, self._submit(call, scene))

    async def _submit(self, call: Call, scene: Scene) -> Entry:
        require_json(call.args, "args")
        run = self._run or await self._open()
        return await ledger.submitting(
            lambda: ledger.submit(ledger.lease_for_call(self._actor, run), call, list(scene))
        )

    async def _open(self) -> UUID:
        """Calls may race to here: the key gives them all the same run."""
        opened = await db.offload(
            lambda: outside.open_run(
                self._key, self._name, gateway=True, agent=self._agent, acting_user=self._actor
            )
        )
        if self._run is None:
            self._run = opened.id
            self._heartbeats = asyncio.create_task(self._send_heartbeats(opened.id))
        return opened.id

    async def _send_heartbeats(self, run: UUID) -> None:
        while True:
            await asyncio.sleep(settings.LEASE_SECONDS / 5)
            with suppress(*FAULTS):
                await db.offload(ledger.renewed, self._actor, run)

    async def close(self) -> None:
        def end(run: UUID) -> None:
            outside.end(outside.own_lease(run, acting_user=self._actor), 0)

        if self._run and self._heartbeats:
            self._heartbeats.cancel()
            with suppress(*FAULTS):  # then its lease lapses, to the same effect
                await db.offload(end, self._run)

    async def wait(self, mode: Mode, entry: Entry) -> Entry:
        assert self._run
        while entry.status is Status.PENDING:
            try:
                entry = await ledger.decided(self._actor, self._run, UUID(entry.id), POLL_SECONDS)
            except db.Unreachable:
                await asyncio.sleep(1)
            except ReviewError as fault:
                return _denied(entry, fault)
        return entry

    async def start(self, mode: Mode, entry: Entry, args: dict[str, Any]) -> Entry:
        return await self._apply(entry, ledger.start_if_due)

    async def block(self, mode: Mode, entry: Entry, reason: str) -> Entry:
        return await self._apply(entry, lambda kept, now: kept.block(NOW, now, reason))

    async def return_edit(self, mode: Mode, entry: Entry, faults: dict[str, str]) -> Entry:
        return await self._apply(entry, lambda kept, now: kept.return_edit(NOW, now, faults))

    async def withdraw(self, mode: Mode, entries: list[Entry]) -> None:
        for entry in entries:
            await self._apply(entry, lambda kept, now: kept.withdraw(NOW, [now]))

    async def finish(self, mode: Mode, entry: Entry, outcome: Outcome) -> None:
        if (await self._apply(entry, lambda kept, now: kept.finish(NOW, now, outcome))).code:
            logger.warning("The result of call %s was not recorded", entry.id)

    async def outcome(self, mode: Mode, entry: Entry) -> Outcome:
        """No key is submitted twice, so nothing is replayed."""
        return Outcome(entry.execution)

    async def _apply(self, entry: Entry, change: Change) -> Entry:
        assert self._run
        work = db.offload(ledger.apply, self._actor, self._run, UUID(entry.id), change)
        return await _or_denied(entry, work)


async def _or_denied(entry: Entry, change: Awaitable[Entry]) -> Entry:
    try:
        return await change
    except FAULTS as fault:
        return _denied(entry, fault)


def _denied(entry: Entry, fault: Exception) -> Entry:
    code, cause = "deny.server_unreachable", "The database is not answering."
    if isinstance(fault, ReviewError):
        code, cause = "deny.blocked", str(fault)
    message = f"The call could not be checked, so it did not run. {cause}"
    return replace(entry, status=Status.BLOCKED, code=code, message=message)
