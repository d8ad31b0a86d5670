"""The gate's ledger, in Postgres, for whoever holds a run's lease."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Any
from uuid import UUID

from django.conf import settings
from django.utils import timezone

from gate import schemas
from gate.call import Call, misfit
from gate.errors import Halted
from gate.gate import output_of
from gate.judge import Judge, Judgement
from gate.ledger import CLEARED, Entry, Execution, Outcome, Status
from gate.modes import Mode
from gate.past import PastCall
from gate.pipeline import Assessment, assess, weigh
from gate.scene import Scene
from gate.secrets import Masker
from gate.values import canonical, clip
from gate.verdict import Action, Basis, Ruling, Verdict
from nace_review.agents.versions import changes
from nace_review.runs.actions import calls, leases
from nace_review.runs.actions.runs import RESTORED
from nace_review.runs.models import Interrupt
from nace_review.worker import outcomes
from nace_review.worker.blobs import Blobs
from nace_review.worker.book import CUT_OFF, RETRIED, Book, Row, next_key, reads_only
from nace_review.worker.drafts import draft
from nace_review.worker.keeper import Fate, Keeper
from nace_review.worker.serde import Serde
from nace_review.worker.toolbox import toolbox_of

MAX_ARGS = 32 * 2**20  # characters of JSON
MAX_SHOWN_RESULT = 1_000_000
_AGENT_ASKS = Ruling(Action.ASK, Basis.AGENT_ASKS, "The agent's own approval step asks about it.")
_UNGATED = Ruling(Action.ALLOW, Basis.UNGATED, "It ran outside the gate, so nothing ruled on it.")
_places_to_wait = threading.Semaphore(settings.MAX_WAITING_IN_PLACE)


class RunLedger:
    """Make it on a database thread. `rows` are the run's earlier calls."""

    def __init__(self, keeper: Keeper, rows: Iterable[Row], judge: Judge | None) -> None:
        self.keeper = keeper
        self.lease = keeper.lease
        self.book = Book(rows, crashed=bool(self.lease.run.crashes))
        self.blobs = Blobs(self.lease)
        self.waiting: set[str] = set()  # the calls that wait in place
        self.answered_at: list[datetime | None] = []  # when the run's open questions were
        self._judge = judge
        self._serde = Serde(self.blobs, tuples=True)
        self._errors: dict[str, Outcome] = {}  # so that a retry meets the very same exception
        self._toolbox = toolbox_of(self.lease.run.agent)
        self.masker = Masker((*self.lease.policy.secret, *self._toolbox.secrets))
        for row in self.book.rows.values():
            self.masker.include(row.secret)
            self.masker.marked(row.name, row.args)
            self.masker.marked(row.name, row.edited_args)

    def past(self) -> list[PastCall]:
        return [
            PastCall(
                str(row.id),
                row.step,
                row.name,
                row.args,
                row.tool_call_id,
                wrote=row.execution != Execution.NOT_RUN and not row.read_only,
            )
            for row in self.book.rows.values()
        ]

    def entry(self, row: Row) -> Entry:
        return self.book.entry(row, self.lease.policy, self.masker)

    async def open(self, mode: Mode, call: Call, scene: Scene) -> Entry:
        self.keeper.require_going()
        # The call's key names its checkpoint, which must therefore outlast a crash too.
        await mode.until(lambda: not self.keeper.checkpointing)
        row = self.book.find(call.key)
        if row is None and (row := self.book.card_for(call)):
            await self._adopt(mode, row, call)
        if row is None and call.retried:
            abandoned = self.book.abandoned_like(call)
            row = next((each for each in abandoned if each.likeness == call.likeness), None)
        if row is None:
            row = await self._new(mode, call, scene)
        elif why := self._reason_to_ask_again(row, call):
            row = await self._ask_again(mode, row, call, scene, why)
        elif row.abandoned:  # its result is used after all
            await self.keeper.do(mode, calls.mark_abandoned, self.lease, [row], False)
        return self.book.entry(row, self.lease.policy, self.masker, confirmed=call.confirmed)

    def _reason_to_ask_again(self, row: Row, call: Call) -> Ruling | None:
        """Why a call that the ledger already has needs a new card."""
        run, reads = self.lease.run, call.confirmed and reads_only(row, self.lease.policy)
        if row.status == Status.CANCELLED:
            return Ruling(Action.ASK, Basis(row.basis), row.reason)
        waits = row.execution == Execution.NOT_RUN and row.status in (*CLEARED, Status.PENDING)
        if waits and (changed := changes(row.tool_version, call.version)):
            reason = f"Its tool's {' and '.join(changed)} changed while the call waited."
            return Ruling(Action.ASK, Basis.TOOL_CHANGED, reason)
        if row.status not in CLEARED or (reads and row.status == Status.ALLOWED):
            return None
        if row.execution == Execution.FAILED and _before(row.finished_at, run.retried_at):
            return RETRIED
        if reads:
            return None
        if row.execution == Execution.UNKNOWN:
            return CUT_OFF
        if run.restored_at and row.execution in (Execution.NOT_RUN, Execution.SUSPENDED):
            moments: list[datetime | None] = [row.decided_at or row.created_at]
            if row.execution == Execution.SUSPENDED:  # it goes on from an answer or an inner card
                moments += [*self.answered_at, *(r.decided_at for r in self.book.rows.values())]
            if not any(_before(run.restored_at, moment) for moment in moments):
                return RESTORED
        return None

    async def card(
        self, mode: Mode, call: Call, scene: Scene, interrupt: Interrupt, choices: Iterable[str]
    ) -> None:
        """Records a call that the graph's own approval step asks about."""
        await self._rule(mode, call, scene, interrupt_id=interrupt.id, choices=list(choices))

    async def wait(self, mode: Mode, entry: Entry) -> Entry:
        if mode.stalls_a_loop:
            reason = (
                "It needs a person, and can't wait here without stopping other runs. "
                "In async code, call the tool with `await tool.ainvoke(...)`."
            )
            return await self.refuse(mode, entry, reason)
        places = _places_to_wait
        if not places.acquire(blocking=False):
            reason = "It needs a person, and too many calls on this worker already wait in place."
            return await self.refuse(mode, entry, reason)
        self.waiting.add(entry.id)
        try:
            await self.keeper.do(mode, leases.show_waiting_in_place, self.lease)
            row = self._row(entry)
            while row.status == Status.PENDING:
                await mode.sleep(0.1)
                row = await self.keeper.do(mode, calls.reread, self.lease, row.id)
        except asyncio.CancelledError:  # its caller gave up, as on a timeout
            with suppress(Halted):
                await self.withdraw(mode, [entry])
                await self.keeper.do(mode, leases.show_waiting_in_place, self.lease)
            raise
        finally:
            places.release()
            self.waiting.discard(entry.id)
        await self.keeper.do(mode, leases.show_waiting_in_place, self.lease)
        return self.entry(self.book.note(row))

    async def start(self, mode: Mode, entry: Entry, args: dict[str, Any]) -> Entry:
        row = self._row(entry)
        while not (reason := self.lease.policy.blocking_rule(row.name, args)):
            if await self.keeper.do(mode, calls.start, self.lease, row, args):
                earlier = self.book.rows.get(row.follows_id) if row.follows_id else None
                if earlier and earlier.abandoned:  # a person has now looked at it
                    await self.keeper.do(mode, calls.mark_abandoned, self.lease, [earlier], False)
                return self.entry(row)
        return await self.refuse(mode, entry, reason)

    async def refuse(self, mode: Mode, entry: Entry, reason: str) -> Entry:
        reason = self.masker.text(reason)
        row = await self.keeper.do(mode, calls.block, self.lease, self._row(entry), reason)
        return self.entry(self.book.note(row))

    async def return_edit(self, mode: Mode, entry: Entry, faults: dict[str, str]) -> Entry:
        row, masked = self._row(entry), self.masker.text(faults)
        row = await self.keeper.do(mode, calls.return_edit, self.lease, row, masked)
        return self.entry(self.book.note(row))

    async def abandon(self, mode: Mode, entry_ids: list[str]) -> None:
        rows = [self.book.rows[UUID(each)] for each in entry_ids]
        ran = [row for row in rows if row.execution != Execution.NOT_RUN]
        if writes := [row for row in ran if not reads_only(row, self.lease.policy)]:
            await self.keeper.do(mode, calls.mark_abandoned, self.lease, writes, True)
        for row in writes:
            self.book.note(row)

    async def finish(self, mode: Mode, entry: Entry, outcome: Outcome) -> None:
        if outcome.error:
            self._errors[entry.id] = outcome
        row = self._row(entry)
        self.book.ending.add(row.id)
        row.execution = Execution.UNKNOWN  # for a retry that comes before this is written
        try:
            await self.keeper.do_anyway(mode, self._finish, row, outcome)
        finally:
            self.book.ending.discard(row.id)

    async def outcome(self, mode: Mode, entry: Entry) -> Outcome:
        return self._errors.get(entry.id) or await self.keeper.do(mode, self._stored, entry)

    async def withdraw(self, mode: Mode, entries: list[Entry]) -> None:
        ids = [UUID(entry.id) for entry in entries]
        for row in await self.keeper.do(mode, calls.withdraw, self.lease, ids):
            self.book.note(row)

    def _row(self, entry: Entry) -> Row:
        return self.book.rows[UUID(entry.id)]

    async def _new(self, mode: Mode, call: Call, scene: Scene) -> Row:
        if self.book.strays(call) and not mode.stalls_a_loop:
            # Its step makes other calls on each replay, so one more pause would also be in vain.
            call = replace(call, in_place=True)
        row = await self._rule(mode, call, scene)
        if row.in_place and row.status == Status.PENDING:
            stale = [old for old in self.book.passed_over(call) if old.status == Status.PENDING]
            if stale:
                await self.withdraw(mode, list(map(self.entry, stale)))
        return row

    async def _rule(self, mode: Mode, call: Call, scene: Scene, **card: Any) -> Row:
        if len(canonical(call.args)) > MAX_ARGS:
            reason = (
                f"The arguments of {call.name} are over {MAX_ARGS >> 20} MB, and can't be stored."
            )
            raise self.keeper.halt(Fate.FAIL, reason)
        if call.schema and not self._toolbox.knows(call):
            await self.keeper.do(mode, self._toolbox.learn, call)
        row, assessment = None, None
        while row is None:  # again only if the policy changed meanwhile
            self.masker.include((*self.lease.policy.secret, *self._toolbox.secrets))
            policy_id = self.lease.policy_id
            assessment, earlier = await self._assess(mode, call, scene, assessment, bool(card))
            fields = {**card, "follows_id": earlier and earlier.id, "policy_id": policy_id}
            if assessment.ruling.action is Action.ALLOW and not card:
                fields |= {"execution": Execution.STARTED, "started_at": timezone.now()}
            row = await self.keeper.do(mode, self._record, call, scene, assessment, fields)
        limit = self.lease.policy.max_refusals
        if row.basis == Basis.REPEAT and len(self.book.where(basis=Basis.REPEAT)) >= limit:
            reason = f"The agent repeated a refused call {limit} times, last of all {call.name}."
            raise self.keeper.halt(Fate.FAIL, reason)
        return row

    async def _assess(
        self, mode: Mode, call: Call, scene: Scene, before: Assessment | None, agent_asks: bool
    ) -> tuple[Assessment, Row | None]:
        policy = self.lease.policy
        if call.ungated:
            return Assessment(_UNGATED), None
        found = {} if call.checked else schemas.faults(call.schema, call.args)
        if fault := call.fault or misfit(found):
            return Assessment(Ruling(Action.BLOCK, Basis.INVALID, self.masker.text(fault))), None
        precedent = self.book.refused_before(call, self.lease.policy_id)
        if not precedent and (precedent := self.book.covering(call)):
            precedent = None if policy.blocking_rule(call.name, call.args) else precedent
        if precedent:
            return Assessment(precedent.ruling), precedent.row
        if before and before.judgement:  # a call is judged once
            ruling = policy.by_rules(call) or weigh(before.judgement, policy, bool(before.planted))
            assessment = replace(before, ruling=ruling)
        else:
            assessment = await assess(mode, call, scene, policy, self._judge, self.masker)
        ruling = assessment.ruling
        if ruling.action is not Action.BLOCK and not policy.is_read_only(call):
            book = self.book
            twin = book.unanswered_twin(call) or book.replaying_past_a_write(call, policy)
            if doubt := twin.ruling if twin else self.lease.run.restored_at and RESTORED:
                also = f" {ruling.reason}" if ruling.action is Action.ASK else ""
                ruling = replace(doubt, reason=doubt.reason + also)
                return replace(assessment, ruling=ruling), twin.row if twin else None
        if ruling.action is Action.ALLOW and agent_asks:
            ruling = _AGENT_ASKS
        return replace(assessment, ruling=ruling), None

    async def _ask_again(self, mode: Mode, last: Row, call: Call, scene: Scene, why: Ruling) -> Row:
        """A new line, so that no decision meant for the last one can apply to it."""
        again = replace(call, key=next_key(last.key), args=last.final_args)
        if why.basis is Basis.TOOL_CHANGED:
            # A tool that differs on every load, as with a time in its description, can't pause.
            in_place = call.in_place or last.basis == Basis.TOOL_CHANGED
            args = call.args if last.edited_args is None else last.edited_args
            again = replace(again, args=args, in_place=in_place)
        judgement = Judgement(last.verdict and Verdict.from_json(last.verdict))
        assessment, row = Assessment(why, judgement, last.planted), None
        while row is None:
            fields = {"follows_id": last.id, "policy_id": self.lease.policy_id}
            row = await self.keeper.do(mode, self._record, again, scene, assessment, fields)
        if last.execution == Execution.NOT_RUN and last.status != Status.CANCELLED:
            reason = f"{why.reason} A new card asks about it again."
            self.book.note(await self.keeper.do(mode, calls.supersede, self.lease, last, reason))
        return row

    async def _adopt(self, mode: Mode, card: Row, call: Call) -> None:
        card.key, card.step, card.tool_call_id = call.key, call.step, call.model_call_id
        card.in_place, card.read_only = call.in_place, call.read_only and call.confirmed
        if card.edited_args is None:
            card.args = call.args
        else:  # the gate then checks that the tool gets each change as the reviewer made it
            card.edited_args = call.args | {
                name: value for name, value in card.changed_args.items() if name in call.args
            }
        await self.keeper.do(mode, calls.adopt, self.lease, self.book.note(card))

    def _record(
        self, call: Call, scene: Scene, assessment: Assessment, fields: dict[str, Any]
    ) -> Row | None:
        row, brief = draft(self.lease, call, scene, assessment, self.masker, self.blobs, **fields)
        return self.book.note(row) if calls.record(self.lease, row, brief) else None

    def _finish(self, row: Row, outcome: Outcome) -> None:
        result, packed, error = None, None, outcome.error
        if outcome.execution in (Execution.SUCCEEDED, Execution.FAILED):
            shown = output_of(
                row.name, f"{type(error).__name__}: {error}" if error else outcome.result
            )
            text = clip(self.masker.text(shown.text), MAX_SHOWN_RESULT)
            result = {"text": text, "images": self.blobs.images(shown.images)}
            packed = outcomes.pack(outcome, self._serde)
        elif outcome.result:
            packed = outcomes.pack(replace(outcome, error=None), self._serde)
        calls.finish(self.lease, row, outcome.execution, result, packed)

    def _stored(self, entry: Entry) -> Outcome:
        packed = Row.objects.values_list("outcome", flat=True).get(id=entry.id)
        if packed is None and entry.execution is Execution.SUSPENDED:
            return Outcome(entry.execution)
        packed = bytes(packed or b"")
        if outcomes.is_lost(packed) and reads_only(self._row(entry), self.lease.policy):
            return Outcome(Execution.NOT_RUN)
        return outcomes.unpack(packed, entry.execution, self._serde)


def _before(moment: datetime | None, other: datetime | None) -> bool:
    return moment is not None and other is not None and moment < other
