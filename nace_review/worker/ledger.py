"""The ledger for a hosted run, which can replay a call's outcome and wait in place."""

from __future__ import annotations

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
from nace_review.runs.leases import Claim, holding
from nace_review.runs.writer import Writer


class HostedLedger(Ledger):
    def __init__(self, writer: Writer, claim: Claim, judge: Judge | None) -> None:
        super().__init__(writer, _calls_so_far(writer), judge)
        run, calls = self.lease.run, self.history.where()
        self.precedents.answered_at = [each.answered_at for each in claim.interrupts]
        self.precedents.undone = Undone([*claim.earlier_runs, run])
        if self.masker.patterns or _may_inherit_secrets(claim, bool(calls)):
            self.masker = thread_masker(run.thread_id)
        self.masker.marked(INPUT, [run.input, run.context])
        self._said = _sent_to_thread(claim)
        self._outputs = [*outputs.of_earlier_runs(claim.earlier_runs), *outputs.outputs_of(calls)]

    def past(self) -> list[PastCall]:
        return [
            PastCall(str(row.id), row.step, row.name, row.args, row.tool_call_id, row.wrote)
            for row in self.history.where()
        ]

    def scene(self, history: Sequence[Message]) -> Scene:
        """What a person said comes from the record, and never from the agent's process."""
        return Scene(history, self._said, tuple(self._outputs))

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


def _may_inherit_secrets(claim: Claim, has_calls: bool) -> bool:
    """From an earlier run, an answer or the input, none of which the run's own calls tell of."""
    follows = not (claim.new_thread or has_calls)
    marked = schema_secrets("", claim.lease.run.agent.input_schema or {})
    return follows or bool(claim.interrupts or marked)


def _sent_to_thread(claim: Claim) -> list[Message]:
    fields, runs = claim.lease.policy.user_input, (*claim.earlier_runs, claim.lease.run)
    return [each for run in runs for each in read_input(run.input, fields, run.said, run.context)]
