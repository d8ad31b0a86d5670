"""The ledger: submit, decide, start, finish. Every way in is an adapter over this."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Any
from uuid import UUID

from gate.core.budgets import overrun
from gate.core.call import Call, misfit
from gate.core.ledger import CLEARED, Entry, Execution, Outcome, Status
from gate.core.modes import Mode
from gate.core.ruling import Case, rule
from gate.core.scene import Scene
from gate.core.values import canonical, clip
from gate.core.verdict import Action, Basis, Judgement, Ruling
from gate.evidence.terms import terms_of
from gate.judges.case import LiveCase
from gate.masking.masker import Masker
from gate.schemas import validation
from nace_review.ledger import budgets, models, quorums, writes
from nace_review.ledger.allowances import LiveAllowances
from nace_review.ledger.call_history import CallHistory, next_key
from nace_review.ledger.decisions import decide
from nace_review.ledger.entries import entry_of
from nace_review.ledger.known_tools import tools_of
from nace_review.ledger.precedents import RunPrecedents
from nace_review.ledger.rows import rows_for
from nace_review.ledger.situation import situated
from nace_review.ledger.standing import covering
from nace_review.runs.blobs import Blobs
from nace_review.runs.writer import Writer

if TYPE_CHECKING:
    from gate.judges.judge import Judge

__all__ = ["Ledger", "decide"]

MAX_ARGS = 32 * 2**20  # characters of JSON
MAX_SHOWN_RESULT = 1_000_000


class Ledger:
    """For whoever holds a run's lease. Make it on a database thread.

    `calls` are the run's earlier ones, or as many of them as bear on what will be asked.
    """

    def __init__(self, writer: Writer, calls: Iterable[models.Call], judge: Judge | None) -> None:
        self.writer, self.lease, self._judge = writer, writer.lease, judge
        self.history = CallHistory(calls, self.lease.run, crashed=bool(self.lease.run.crashes))
        self.precedents = RunPrecedents(self.history, self.lease)
        self.blobs = Blobs(self.lease)
        self._tools = tools_of(self.lease.run.agent)
        self.masker = Masker((*self.lease.policy.secret, *self._tools.secrets))
        for row in self.history.rows.values():
            self.masker.include(row.secret)
            self.masker.marked(row.name, [row.args, row.edited_args])

    async def submit(self, mode: Mode, call: Call, scene: Scene, **columns: Any) -> Entry:
        """A new call is ruled and, if it is allowed, started. A known one is found by its key."""
        if call.schema and not self._tools.knows(call):
            await self.writer.do(mode, self._tools.learn, call)
        call = replace(self._tools.as_trusted(call), **self.lease.run.for_rules)
        call = situated(call, self.lease.policy, scene, self.history)
        row = self.history.find(call.key)
        if row is None and not call.agent_asks and (row := self.history.card_for(call)):
            await self._adopt(mode, row, call)
        if row is None and call.retried:
            row = self.history.abandoned_twin(call)
        if row is None:
            row = await self._add(mode, call, scene, columns)
        elif why := self.precedents.reason_to_ask_again(row, call):
            row = await self._ask_again(mode, row, call, scene, why)
        elif row.abandoned:  # its result is used after all
            await self._update(mode, [row], abandoned=False)
        return self.entry(row, confirmed=call.confirmed)

    async def start(self, mode: Mode, entry: Entry, args: dict[str, Any]) -> Entry:
        row = self.row(entry)
        while not (reason := self._forbids(row, args)):
            over = await self.writer.do(mode, self._start, row, args)
            if over and over.action is Action.ASK:
                return await self._hold_again(mode, row, over)
            if over:
                return await self.block(mode, entry, over.reason)
            if row.execution == Execution.STARTED:
                if (earlier := self.history.precedent_of(row)) and earlier.abandoned:
                    await self._update(mode, [earlier], abandoned=False)  # a person has looked
                return self.entry(row)
        return await self.block(mode, entry, reason)

    async def hold_if_uncovered(self, mode: Mode, row: models.Call) -> None:
        """For a card whose approval the graph is about to get, and may act on by itself."""
        waits = row.standing_id and row.status in CLEARED and row.execution == Execution.NOT_RUN
        if waits and (ended := await self.writer.do(mode, covering.ended, row)):
            await self._hold_again(mode, row, ended)

    async def _hold_again(self, mode: Mode, row: models.Call, why: Ruling) -> Entry:
        return self.entry(self.history.note(await self._write(mode, writes.hold_again, row, why)))

    async def finish(
        self, mode: Mode, entry: Entry, outcome: Outcome, packed: bytes | None = None
    ) -> None:
        """`packed` is what an adapter stores, so that a replay can end as the call did."""
        row = self.row(entry)
        self.history.ending.add(row.id)
        row.execution = Execution.UNKNOWN  # for a retry that comes before this is written
        try:
            await self.writer.do_anyway(mode, self._finish, row, outcome, packed)
        finally:
            self.history.ending.discard(self.history.note(row).id)

    async def block(self, mode: Mode, entry: Entry, reason: str) -> Entry:
        await self._stop(mode, [entry.id], writes.UNFINISHED, Status.BLOCKED, reason)
        return self.entry(self.row(entry))

    async def withdraw(self, mode: Mode, entries: list[Entry]) -> None:
        await self._stop(mode, [each.id for each in entries], [Status.PENDING], Status.CANCELLED)

    async def return_edit(self, mode: Mode, entry: Entry, faults: dict[str, str]) -> Entry:
        masked = {path: self.masker.text(fault) for path, fault in faults.items()}
        row = await self._write(mode, writes.return_edit, self.row(entry), masked)
        return self.entry(self.history.note(row))

    async def abandon(self, mode: Mode, entry_ids: list[str]) -> None:
        rows = (self.history.rows[UUID(each)] for each in entry_ids)
        ran = [row for row in rows if row.execution != Execution.NOT_RUN]
        if made := [row for row in ran if not row.reads_only(self.lease.policy)]:
            await self._update(mode, made, abandoned=True)

    async def show_whether_waiting(self, mode: Mode, on: list[UUID] | None = None) -> None:
        await self._write(mode, writes.show_whether_waiting, on)

    def row(self, entry: Entry) -> models.Call:
        return self.history.rows[UUID(entry.id)]

    def entry(self, row: models.Call, *, confirmed: bool = True) -> Entry:
        reads = confirmed and row.reads_only(self.lease.policy)
        return entry_of(row, self.history.precedent_of(row), self.masker, reads=reads)

    def _forbids(self, row: models.Call, args: dict[str, Any]) -> str:
        """Why the live policy does not let a cleared call start with these arguments, if so."""
        policy, first = self.lease.policy, row.execution == Execution.NOT_RUN
        blocked = policy.blocking_rule(row.for_rules(args))
        return blocked or (quorums.shortfall(row, args, policy) if first else "")

    def _start(self, row: models.Call, args: dict[str, Any]) -> Ruling | None:
        """Starts it, unless a budget is in its way, or its approval or the policy has changed."""
        call, lease = row.for_rules(args), self.lease
        counted = row.execution != Execution.NOT_RUN  # when it first started
        outer = self.history.precedent_of(row) if row.basis == Basis.COVERED else None
        due = [] if counted else budgets.charges_of(lease.policy.budgets, call, lease.run, outer)
        waived = budgets.waivers(due, row)
        checked, policy_id = [each for each in due if each not in waived], lease.policy_id
        sound = not any(each.fault for each in checked)
        if sound and writes.start(lease, row, args, budgets.reservation(due, waived)):
            return None
        found = budgets.balances(checked) if lease.policy_id == policy_id else []
        return overrun(budgets.without_secrets(found, call, self.masker)) or covering.ended(row)

    async def _add(self, mode: Mode, call: Call, scene: Scene, columns: Any) -> models.Call:
        if len(canonical(call.args)) > MAX_ARGS:
            raise self.writer.halt(
                f"The arguments of {call.name} are over {MAX_ARGS >> 20} MB, and can't be stored."
            )
        faults = {} if call.checked else validation.faults(call.schema, call.args)
        call = replace(call, fault=self.masker.text(call.fault or misfit(faults)))
        if self.history.replaces_earlier_call(call) and not mode.stalls_a_loop:
            # Its step makes other calls on each replay, so one more pause would also be in vain.
            call = replace(call, in_place=True)
        case, row = LiveCase(mode, scene, self._judge, self.masker), None
        allowances = LiveAllowances(mode, self.writer, self.history, scene, self.masker)
        while row is None:  # again only if what the ruling rests on turns out otherwise
            self.masker.include((*self.lease.policy.secret, *self._tools.secrets))
            columns["policy_id"] = self.lease.policy_id
            ruling = await rule(call, self.lease.policy, case, self.precedents, allowances)
            held_write = ruling.action is Action.ASK and not self.lease.policy.is_read_only(call)
            columns["loss"] = self.precedents.untold_loss() if held_write else None
            ruled = (call, scene, case, ruling, columns)
            row = await self.writer.do(mode, self._record_within, allowances, *ruled)
        if row.in_place and row.status == Status.PENDING:
            stale = self.history.passed_over(call)
            await self.withdraw(mode, [self.entry(old) for old in stale])
        return row

    async def _ask_again(
        self, mode: Mode, last: models.Call, call: Call, scene: Scene, why: Ruling
    ) -> models.Call:
        """With a new row, so that no decision meant for the last one can apply to it."""
        again = replace(call, key=next_key(last.key), args=last.final_args)
        if why.basis is Basis.TOOL_CHANGED:
            # A tool that differs on every load, as with a time in its description, can't pause.
            in_place = call.in_place or last.basis == Basis.TOOL_CHANGED
            args = call.args if last.edited_args is None else last.edited_args
            again = replace(again, args=args, in_place=in_place)
        case, row = Case(Judgement(last.verdict), last.planted), None
        ruling = Ruling(Action.ASK, why.basis, why.reason, follows=last.id)
        loss = why.reason if why.basis is Basis.LOST else self.precedents.untold_loss()
        loss = loss or (last.loss if last.execution == Execution.NOT_RUN else None)
        while row is None:
            columns = {"policy_id": self.lease.policy_id, "loss": loss}
            row = await self.writer.do(mode, self._record, again, scene, case, ruling, columns)
        if last.execution == Execution.NOT_RUN:
            reason = f"{why.reason} A new card asks about it again."
            await self._stop(mode, [str(last.id)], writes.UNFINISHED, Status.CANCELLED, reason)
        return row

    async def _adopt(self, mode: Mode, card: models.Call, call: Call) -> None:
        """A card for the graph's own approval step becomes the row of the call itself."""
        # The gate then checks that the tool gets each change as the reviewer made it.
        changes = {name: value for name, value in card.changed_args.items() if name in call.args}
        args = {"args" if card.edited_args is None else "edited_args": call.args | changes}
        place = {"key": call.key, "step": call.step, "in_place": call.in_place}
        tool = {"tool_call_id": call.model_call_id, "read_only": call.read_only}
        await self._update(mode, [card], **args, **place, **tool)

    async def _write(self, mode: Mode, write: Callable[..., Any], *args: Any) -> Any:
        return await self.writer.do(mode, write, self.lease, *args)

    async def _update(self, mode: Mode, rows: list[models.Call], **values: Any) -> None:
        await self.writer.do(mode, lambda: writes.update(self.lease, rows, **values))
        for row in rows:
            self.history.note(row)

    async def _stop(
        self, mode: Mode, ids: list[str], before: Iterable[Status], status: Status, reason: str = ""
    ) -> None:
        change = (list(map(UUID, ids)), before, status, self.masker.text(reason))
        for row in await self._write(mode, writes.stop, *change) if ids else ():
            self.history.note(row)

    def _record_within(
        self,
        allowances: LiveAllowances,
        call: Call,
        scene: Scene,
        case: Case,
        ruling: Ruling,
        columns: dict[str, Any],
    ) -> models.Call | None:
        """None if it must be ruled again, now that `allowances` has looked at its budgets."""
        row, charges = None, None
        starts = ruling.action is Action.ALLOW and not call.agent_asks
        if call.ungated:
            due = budgets.charges_of(self.lease.policy.budgets, call, self.lease.run)
            charges = budgets.reservation(due, waived=due)
        elif starts:
            charges = budgets.reservation(allowances.due)
        blocked = ruling.action is Action.BLOCK and ruling.basis is not Basis.BUDGET
        if starts or blocked or allowances.looked:
            row = self._record(call, scene, case, ruling, columns, charges)
        if row is None:
            allowances.look(call)
        return row

    def _record(
        self,
        call: Call,
        scene: Scene,
        case: Case,
        ruling: Ruling,
        columns: dict[str, Any],
        charges: str | None = None,
    ) -> models.Call | None:
        row, brief = rows_for(self.lease, call, scene, case, ruling, self.masker, self.blobs)
        vars(row).update(columns)
        if row.loss and row.loss not in row.reason:
            row.reason = f"{row.reason} {row.loss}"
        outer = ruling.follows if ruling.basis is Basis.COVERED else None
        with writes.covered_by(self.lease, outer) if outer else nullcontext() as rival:
            recorded = not rival and writes.record(self.lease, row, brief, charges)
        if rival and rival.id not in self.history.rows:  # it was ruled at the same moment
            self.history.note(rival)
        return self.history.note(row) if recorded else None

    def _finish(self, row: models.Call, outcome: Outcome, packed: bytes | None) -> None:
        result = models.Result(call_id=row.id, outcome=packed)
        if output := outcome.output:
            text = clip(self.masker.text(output.text), MAX_SHOWN_RESULT)
            result.shown = {"text": text, "images": self.blobs.images(output.images)}
            result.terms = terms_of(text, str(row.run_id)) if self.lease.run.outside else None
        writes.finish(self.lease, row, outcome.execution, result)
