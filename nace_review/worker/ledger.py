"""The gate's ledger, in Postgres, for whoever holds a run's lease."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any
from uuid import UUID

from django.conf import settings
from django.utils import timezone

from gate.call import Call
from gate.errors import Halted
from gate.gate import output_of
from gate.judge import Judge, Judgement
from gate.ledger import CLEARED, Entry, Execution, Outcome, Status
from gate.messages import Message
from gate.modes import Mode
from gate.pipeline import Assessment, assess, weigh
from gate.scene import Scene
from gate.secrets import Masker
from gate.values import canonical, clip, same
from gate.verdict import Action, Basis, Ruling, Verdict
from nace_review.runs.actions import calls, leases
from nace_review.runs.models import Interrupt
from nace_review.worker import outcomes
from nace_review.worker.blobs import Blobs
from nace_review.worker.book import CUT_OFF, Book, Row, next_key, reads_only
from nace_review.worker.drafts import draft
from nace_review.worker.keeper import Fate, Keeper
from nace_review.worker.serde import Serde
from nace_review.worker.toolbox import toolbox_of

MAX_ARGS = 32 * 2**20  # characters of JSON
MAX_SHOWN_RESULT = 1_000_000
_AGENT_ASKS = Ruling(Action.ASK, Basis.AGENT_ASKS, "The agent's own approval step asks about it.")
_places_to_wait = threading.Semaphore(settings.MAX_WAITING_IN_PLACE)


class RunLedger:
    """Make it on a database thread. `rows` are the run's earlier calls."""

    def __init__(self, keeper: Keeper, rows: Iterable[Row], judge: Judge | None) -> None:
        self.keeper = keeper
        self.lease = keeper.lease
        self.book = Book(rows, crashed=bool(self.lease.run.crashes))
        self.blobs = Blobs(self.lease)
        self.waiting: set[str] = set()  # the calls that wait in place
        self._judge = judge
        self._serde = Serde(self.blobs, tuples=True)
        self._errors: dict[str, Outcome] = {}  # so that a retry meets the very same exception
        self._toolbox = toolbox_of(self.lease.run.agent)
        self.masker = Masker((*self.lease.policy.secret, *self._toolbox.secrets))
        for row in self.book.rows.values():
            self.masker.include(row.secret)
            self.masker.marked(row.name, row.args)
            self.masker.marked(row.name, row.edited_args)

    def outputs(self) -> list[Message]:
        """What the run's tools gave in earlier legs."""
        return [
            Message("tool", row.result["text"], row.name, row.tool_call_id or "")
            for row in self.book.rows.values()
            if row.result
        ]

    def entry(self, row: Row) -> Entry:
        return self.book.entry(row, self.lease.policy, self.masker)

    async def open(self, mode: Mode, call: Call, scene: Scene) -> Entry:
        self.keeper.require_going()
        # The call's key names its checkpoint, which must therefore outlast a crash too.
        await mode.until(lambda: not self.keeper.checkpointing)
        if row := self.book.find(call.key):
            if row.execution == Execution.UNKNOWN and row.status in CLEARED:
                if not (call.confirmed and reads_only(row, self.lease.policy)):
                    row = await self._ask_again(mode, row, call, scene, CUT_OFF)
            elif row.status == Status.CANCELLED:
                ruling = Ruling(Action.ASK, Basis(row.basis), row.reason)
                row = await self._ask_again(mode, row, call, scene, ruling)
        elif row := self.book.card_for(call):
            await self._adopt(mode, row, call)
        else:
            row = await self._new(mode, call, scene)
        return self.book.entry(row, self.lease.policy, self.masker, confirmed=call.confirmed)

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
                return self.entry(row)
        return await self.refuse(mode, entry, reason)

    async def refuse(self, mode: Mode, entry: Entry, reason: str) -> Entry:
        reason = self.masker.text(reason)
        row = await self.keeper.do(mode, calls.block, self.lease, self._row(entry), reason)
        return self.entry(self.book.note(row))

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
        ruling, writes = assessment.ruling, not policy.is_read_only(call)
        # The book of an outside process holds only a few of its calls.
        may_repeat = writes and ruling.action is not Action.BLOCK and not self.lease.run.outside
        if may_repeat and (twin := self.book.unanswered_twin(call)):
            also = f" {ruling.reason}" if ruling.action is Action.ASK else ""
            ruling = replace(twin.ruling, reason=twin.ruling.reason + also)
            return replace(assessment, ruling=ruling), twin.row
        if ruling.action is Action.ALLOW and agent_asks:
            ruling = _AGENT_ASKS
        elif ruling.action is Action.ALLOW and writes:
            ruling = self.book.replaying_past_a_write(call, policy) or ruling
        return replace(assessment, ruling=ruling), None

    async def _ask_again(self, mode: Mode, last: Row, call: Call, scene: Scene, why: Ruling) -> Row:
        """A new line, so that no decision meant for the last one can apply to it."""
        again = replace(call, key=next_key(last.key), args=last.final_args)
        judgement = Judgement(last.verdict and Verdict.from_json(last.verdict))
        assessment, row = Assessment(why, judgement, last.planted), None
        while row is None:
            fields = {"follows_id": last.id, "policy_id": self.lease.policy_id}
            row = await self.keeper.do(mode, self._record, again, scene, assessment, fields)
        return row

    async def _adopt(self, mode: Mode, card: Row, call: Call) -> None:
        card.key, card.step, card.tool_call_id = call.key, call.step, call.tool_call_id
        card.in_place, card.read_only = call.in_place, call.read_only and call.confirmed
        if card.edited_args is None:
            card.args = call.args
        else:  # the gate then checks that the tool gets each change as the reviewer made it
            card.edited_args = call.args | {
                name: value
                for name, value in card.edited_args.items()
                if name in call.args and not same(value, card.args.get(name, ...))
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
