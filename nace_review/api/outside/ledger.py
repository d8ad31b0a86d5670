"""The ledger for an outside process, one request at a time.

Any web process may get the next request, so nothing is kept between them.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any, Self, TypeVar
from uuid import UUID

from django.conf import settings
from django.utils import timezone

from gate.core.call import Call
from gate.core.ledger import Entry, Execution, Next, Status
from gate.core.messages import Message
from gate.core.modes import Mode, finish
from gate.core.scene import Scene
from gate.core.text import storable
from gate.core.values import clip, digest, same
from gate.errors import Halted
from gate.judges.settings import judge_name
from nace_review import db
from nace_review.accounts.actor import Actor
from nace_review.errors import Conflict, Invalid, NotFound
from nace_review.ledger import outputs
from nace_review.ledger.call_history import LOOK_BACK
from nace_review.ledger.decisions import expire_overdue
from nace_review.ledger.joins import DETAILED, JOINS, call_from_row
from nace_review.ledger.judge import shared_judge
from nace_review.ledger.service import Ledger
from nace_review.runs import events, leases, outside, transcript
from nace_review.runs.leases import Lease, LeaseLost
from nace_review.runs.models import RunStatus
from nace_review.runs.writer import Writer

T = TypeVar("T")
RECENT = 20  # calls whose secrets are masked in the next, and messages kept for the run's page
NOW = Mode.BLOCKING
_PARTS = {"detailed": DETAILED, "joins": JOINS, **vars(leases.SQL)}
SQL = db.statements(__file__, recent=str(RECENT), look_back=str(LOOK_BACK), **_PARTS)
# Calls wait for the judge here, so that a slow judge takes no thread from the pages.
_judging = ThreadPoolExecutor(64, "outside")


class ProcessLedger(Ledger):
    """A process may live for months, so only the calls that bear on the request are read."""

    def __init__(self, lease: Lease, statement: str, **params: Any) -> None:
        rows = db.query(statement, {"run": lease.run.id, **params})
        super().__init__(Writer(lease), map(call_from_row, rows), shared_judge())

    @classmethod
    def before(cls, lease: Lease, call: Call) -> Self:
        known_by = {"key": call.key, "parent": call.parent, "likeness": call.likeness}
        return cls(lease, SQL.before, name=storable(call.name), **known_by)

    @classmethod
    def about(cls, lease: Lease, call_id: UUID) -> tuple[Self, Entry]:
        ledger = cls(lease, SQL.about, call=call_id)
        if call_id not in ledger.history.rows:
            raise NotFound("There is no such call.")
        return ledger, ledger.entry(ledger.history.rows[call_id])

    def complete(self, work: Coroutine[Any, Any, T]) -> T:
        """Where a hosted run would halt, the request is refused."""
        try:
            return finish(work)
        except Halted as halt:
            if isinstance(halt.__cause__, db.Unreachable):
                raise halt.__cause__ from None
            if (stop := self.writer.stop) and not stop.requeue:
                raise Invalid({"call": clip(self.masker.text(stop.reason), 500)}) from None
            raise Conflict("The call or its run has moved on meanwhile.") from None

    async def show(self, entry: Entry, messages: list[Message]) -> None:
        """Puts the conversation, and whether the run waits, on the run's page."""
        run = self.lease.run
        recent = [] if run.through_gateway else Scene(messages).recent(RECENT)  # its calls show all
        if recent:
            await self.writer.do(NOW, self._add_to_transcript, recent)
        if entry.status is Status.PENDING:
            await self.show_whether_waiting(NOW)

    def _add_to_transcript(self, recent: list[Message]) -> None:
        run = self.lease.run
        new = {digest(digest(message.to_json()), ""): message for message in recent}
        for row in db.query(SQL.shown, {"thread": run.thread_id, "keys": list(new)}):
            del new[row["key"]]
        if new:
            adding = transcript.adding(run, self.blobs, [(*each, "") for each in new.items()])
            if not db.query(SQL.show, self.lease.params | adding.params):
                raise LeaseLost
            events.publish("messages", run.id, run.agent_id, hurry=False)


Change = Callable[[ProcessLedger, Entry], Any]  # gives a coroutine, if there is anything to do


def renewed(actor: Actor, run: UUID) -> outside.ProcessLease:
    """A lease that was renewed a moment ago is left alone, which saves a call a commit."""
    lease = outside.own_lease(run, acting_user=actor)
    fresh_until = timezone.now() + timedelta(seconds=settings.LEASE_SECONDS * 0.9)
    if not (lease.run.active and fresh_until < (lease.run.lease_until or fresh_until)):
        outside.renew(lease)
    return lease


def start_if_due(ledger: ProcessLedger, entry: Entry) -> Any:
    due = entry.next is Next.START and entry.execution is not Execution.UNKNOWN
    return due and ledger.start(NOW, entry, ledger.row(entry).final_args)


async def decided(actor: Actor, run: UUID, call: UUID, seconds: float) -> Entry:
    """The call once it is no longer pending, or else after `seconds`."""
    return await events.poll(
        run,
        lambda: db.offload(check, actor, run, call),
        lambda event: event.get("id") == str(call),
        seconds,
    )


def _about(actor: Actor, run: UUID, call: UUID) -> tuple[ProcessLedger, Entry]:
    return ProcessLedger.about(outside.own_lease(run, acting_user=actor), call)


def check(actor: Actor, run: UUID, call: UUID) -> tuple[Entry, float]:
    """Renews nothing: a proxy may keep this request open after its process has gone."""
    ledger, entry = _about(actor, run, call)
    if entry.status is not Status.PENDING:
        if ledger.lease.run.status == RunStatus.WAITING:
            ledger.complete(ledger.show_whether_waiting(NOW))
        return entry, 0
    expires_in = ((ledger.row(entry).deadline or timezone.now()) - timezone.now()).total_seconds()
    if expires_in <= 0:
        expire_overdue()
    return entry, max(expires_in, 0.05)


def apply(actor: Actor, run: UUID, call: UUID, change: Change) -> Entry:
    ledger, entry = db.call(_about, actor, run, call)
    if work := change(ledger, entry):
        ledger.complete(work)
    changed = ledger.entry(ledger.row(entry))
    if (entry.next is Next.WAIT) != (changed.next is Next.WAIT):
        ledger.complete(ledger.show_whether_waiting(NOW))
    return changed


async def submitting(work: Callable[..., T], *args: Any) -> T:
    """Runs work that calls `submit`. With no judge to wait for, it all stays on one thread."""
    if judge_name():
        return await asyncio.wrap_future(_judging.submit(work, *args))
    return await db.offload(work, *args)


def lease_for_call(actor: Actor, run: UUID) -> outside.ProcessLease:
    lease = db.call(renewed, actor, run)
    lease.run.agent.require_enabled()  # for each call, since a process may live for months
    return lease


def submit(lease: Lease, call: Call, messages: list[Message]) -> Entry:
    """Call it within `submitting`. A repeated key gets the same call."""
    call = replace(call, request_unseen=lease.run.through_gateway)
    ledger = db.call(ProcessLedger.before, lease, call)
    if (row := ledger.history.find(call.key)) is None:
        scene = Scene(messages, look_up=partial(db.call, outputs.naming, call.args, lease.run))
        try:
            entry = ledger.complete(ledger.submit(NOW, call, scene))
        except Conflict:  # unless the same request, sent twice, got in first
            ledger = db.call(ProcessLedger.before, lease, call)
            if (row := ledger.history.find(call.key)) is None:
                raise
        else:
            ledger.complete(ledger.show(entry, messages))
            return entry
    if row.name != call.name or not same(row.args, call.args):
        raise Conflict("This key was used for another call.")
    return ledger.entry(row)
