"""The ledger for a hosted run, which can replay a call's outcome and wait in place."""

from __future__ import annotations

import asyncio
import threading
from contextlib import suppress
from dataclasses import replace
from typing import Any

from django.conf import settings

from gate.core.call import Call
from gate.core.ledger import Entry, Execution, Outcome, Status
from gate.core.modes import Mode
from gate.core.scene import Scene
from gate.core.verdict import Basis
from gate.errors import Halted
from gate.judges.judge import Judge
from gate.langchain.past import PastCall
from nace_review import db
from nace_review.ledger import models, writes
from nace_review.ledger.service import Ledger
from nace_review.runs.leases import holding
from nace_review.runs.writer import Writer
from nace_review.worker import outcomes
from nace_review.worker.serde import Serde

_places_to_wait = threading.Semaphore(settings.MAX_WAITING_IN_PLACE)


class HostedLedger(Ledger):
    def __init__(self, writer: Writer, judge: Judge | None) -> None:
        super().__init__(writer, _calls_so_far(writer), judge)
        self.waiting: set[str] = set()  # the calls that wait in place
        self._serde = Serde(self.blobs, tuples=True)
        self._errors: dict[str, Outcome] = {}  # so that a retry meets the very same exception

    def past(self) -> list[PastCall]:
        return [
            PastCall(str(row.id), row.step, row.name, row.args, row.tool_call_id, row.wrote)
            for row in self.history.where()
        ]

    async def submit(self, mode: Mode, call: Call, scene: Scene, **columns: Any) -> Entry:
        self.writer.require_going()
        # The call's key names its checkpoint, which must therefore outlast a crash too.
        await mode.until(lambda: not self.writer.checkpointing)
        known = len(self.history.rows)
        entry = await super().submit(mode, call, scene, **columns)
        limit = self.lease.policy.max_refusals
        repeated = len(self.history.rows) > known and self.row(entry).basis == Basis.REPEAT
        if repeated and len(self.history.where(basis=Basis.REPEAT)) >= limit:
            reason = f"The agent repeated a refused call {limit} times, last of all {call.name}."
            raise self.writer.halt(reason)
        return entry

    async def wait(self, mode: Mode, entry: Entry) -> Entry:
        if mode.stalls_a_loop:
            reason = (
                "It needs a person, and can't wait here without stopping other runs. "
                "In async code, call the tool with `await tool.ainvoke(...)`."
            )
            return await self.block(mode, entry, reason)
        places = _places_to_wait
        if not places.acquire(blocking=False):
            reason = "It needs a person, and too many calls on this worker already wait in place."
            return await self.block(mode, entry, reason)
        self.waiting.add(entry.id)
        try:
            await self.show_whether_waiting(mode)
            row = self.row(entry)
            while row.status == Status.PENDING:
                await mode.sleep(0.1)
                row = await self._write(mode, writes.reread, row)
        except asyncio.CancelledError:  # its caller gave up, as on a timeout
            with suppress(Halted):
                await self.withdraw(mode, [entry])
                await self.show_whether_waiting(mode)
            raise
        finally:
            places.release()
            self.waiting.discard(entry.id)
        await self.show_whether_waiting(mode)
        return self.entry(self.history.note(row))

    async def finish(self, mode: Mode, entry: Entry, outcome: Outcome) -> None:
        if outcome.error:
            self._errors[entry.id] = outcome
        await super().finish(mode, entry, outcome)

    def pack(self, outcome: Outcome) -> bytes | None:
        if outcome.execution in (Execution.SUCCEEDED, Execution.FAILED):
            return outcomes.pack(outcome, self._serde)
        return outcomes.pack(replace(outcome, error=None), self._serde) if outcome.result else None

    async def outcome(self, mode: Mode, entry: Entry) -> Outcome:
        return self._errors.get(entry.id) or await self.writer.do(mode, self._stored, entry)

    def _stored(self, entry: Entry) -> Outcome:
        packed = models.Result.objects.values_list("outcome", flat=True).get(call=self.row(entry))
        if packed is None and entry.execution is Execution.SUSPENDED:
            return Outcome(entry.execution)
        packed = bytes(packed or b"")
        if outcomes.is_lost(packed) and self.row(entry).reads_only(self.lease.policy):
            return Outcome(Execution.NOT_RUN)
        return outcomes.unpack(packed, entry.execution, self._serde)


def _calls_so_far(writer: Writer) -> list[models.Call]:
    """Read once the lease is ours: a decision is then either in these rows, or sets `nudged`."""
    run = writer.lease.run
    rows = db.query(writes.SQL.of_run, [run.id]) if run.attempts > 1 else []
    if any(row["execution"] == Execution.STARTED for row in rows):
        with holding(writer.lease):
            writes.cut_off(run.id)
        return _calls_so_far(writer)
    return list(map(models.Call.from_row, rows))
