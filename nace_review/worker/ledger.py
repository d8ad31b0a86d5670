"""The ledger for a hosted run, which can replay a call's outcome and wait in place."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from gate.core.call import Call
from gate.core.ledger import Entry, Execution, Outcome
from gate.core.messages import Message
from gate.core.modes import Mode
from gate.core.scene import Scene
from gate.core.verdict import Basis
from gate.judges.judge import Judge
from gate.langchain.past import PastCall
from gate.masking.masker import schema_secrets
from nace_review import db
from nace_review.agents.inputs import read_input
from nace_review.agents.models import INPUT
from nace_review.ledger import models, outputs, writes
from nace_review.ledger.joins import call_from_row
from nace_review.ledger.masking import thread_masker
from nace_review.ledger.service import Ledger
from nace_review.ledger.undone import Undone
from nace_review.runs.leases import ClaimedRun, earlier_runs, holding
from nace_review.runs.models import Run
from nace_review.runs.writer import Writer


class HostedLedger(Ledger):
    def __init__(self, writer: Writer, claim: ClaimedRun, judge: Judge | None) -> None:
        super().__init__(writer, _calls_so_far(writer), judge)
        run, calls = self.lease.run, self.history.where()
        self.precedents.answered_at = [each.answered_at for each in claim.interrupts]
        if self.masker.patterns or _may_inherit_secrets(claim, bool(calls)):
            self.masker = thread_masker(run.thread_id)
        self.masker.marked(INPUT, [run.input, run.context])
        self._outputs = outputs.outputs_of(calls)
        # A long thread's earlier runs are read only if this one makes a call.
        self._before = None if claim.follows else self._read_thread([])
        self._reading = asyncio.Lock()

    def _read_thread(self, earlier: list[Run]) -> tuple[list[Message], list[Message]]:
        """What was sent to the thread, and what the tools of its earlier runs gave."""
        fields, runs = self.lease.policy.user_input, [*earlier, self.lease.run]
        self.precedents.undone = Undone(runs)
        sent = [each for r in runs for each in read_input(r.input, fields, r.said, r.context)]
        return sent, outputs.of_earlier_runs(self.lease.run) if earlier else []

    def past(self) -> list[PastCall]:
        return [
            PastCall(str(r.id), r.step, r.name, r.args, r.tool_call_id, r.wrote, r.key)
            for r in self.history.where()
        ]

    async def scene(self, history: Sequence[Message]) -> Scene:
        """What a person said comes from the record, and never from the agent's process."""
        async with self._reading:
            said, earlier = self._before = self._before or await self.writer.do(
                Mode.ASYNC, lambda: self._read_thread(earlier_runs(self.lease.run))
            )
        return Scene(history, said, (*earlier, *self._outputs))

    async def submit(self, mode: Mode, call: Call, scene: Scene, **columns: Any) -> Entry:
        self.writer.require_going()
        known = len(self.history.rows)
        entry = await super().submit(mode, call, scene, **columns)
        limit = self.lease.policy.max_refusals
        repeated = len(self.history.rows) > known and self.row(entry).basis == Basis.REPEAT
        if repeated and len(self.history.where(basis=Basis.REPEAT)) >= limit:
            reason = f"The agent repeated a refused call {limit} times, last of all {call.name}."
            raise self.writer.halt(reason)
        return entry

    async def finish(
        self, mode: Mode, entry: Entry, outcome: Outcome, packed: bytes | None = None
    ) -> None:
        await super().finish(mode, entry, outcome, packed)
        if output := outcome.output:  # kept as evidence, since its message may be summarised away
            in_message = output.tool_call_id  # which until then shows any image
            self._outputs.append(replace(output, images=()) if in_message else output)

    def stored_outcome(self, row: models.Call) -> bytes | None:
        packed = models.Result.objects.values_list("outcome", flat=True).get(call=row)
        return None if packed is None else bytes(packed)


def _calls_so_far(writer: Writer) -> list[models.Call]:
    """Read once the lease is ours: a decision is then either in these rows, or sets `nudged`."""
    run = writer.lease.run
    rows = db.query(writes.SQL.of_run, [run.id]) if run.attempts > 1 else []
    if any(row["execution"] == Execution.STARTED for row in rows):
        with holding(writer.lease):
            writes.cut_off(run.id)
        return _calls_so_far(writer)
    return list(map(call_from_row, rows))


def _may_inherit_secrets(claim: ClaimedRun, has_calls: bool) -> bool:
    """From an earlier run, an answer or the input, none of which the run's own calls tell of."""
    follows = not (claim.new_thread or has_calls)
    marked = schema_secrets("", claim.lease.run.agent.input_schema or {})
    return follows or bool(claim.interrupts or marked)
