"""The hosted runs' ledger, worked one request at a time for an outside process.

Any web process may get the next request, so nothing is kept between them.
"""

from __future__ import annotations

from collections.abc import Coroutine, Iterable
from dataclasses import replace
from typing import Any
from uuid import UUID

from django.db.models import Q, QuerySet

from gate.call import Call
from gate.errors import Halted, Unstorable
from gate.evidence.terms import search_terms, terms_of
from gate.ledger import CLEARED, Entry, Execution, Outcome, Status
from gate.messages import Message, read_content, read_message, read_messages
from gate.modes import Mode, finish
from gate.scene import Scene
from gate.values import clip, digest, same
from nace_review import db
from nace_review.errors import Conflict, Invalid, NotFound
from nace_review.runs.actions import outside
from nace_review.runs.actions.leases import Lease, LeaseLost, output_of
from nace_review.runs.judging import shared_judge
from nace_review.runs.models import PRECEDENT, ResultIndex
from nace_review.worker.book import Row
from nace_review.worker.keeper import Fate, Keeper
from nace_review.worker.ledger import RunLedger
from nace_review.worker.transcript import Transcript

RECENT = 20  # calls whose secrets are masked in the next, and messages kept for the run's page
NOW = Mode.BLOCKING
_OWN_ROLES = ("delegate", "input")  # which LangChain does not know


def read_conversation(items: list[dict[str, Any]]) -> list[Message]:
    messages: list[Message] = []
    for place, item in enumerate(items):
        role = item.get("role")
        try:
            # Content may be any result of a tool, which LangChain's own reader would refuse.
            text, images = read_content(item.get("content") or "")
            bare = {**item, "content": "", "tool_call_id": item.get("tool_call_id") or ""}
            message = read_message({**bare, "role": "user"} if role in _OWN_ROLES else bare)
        except (ValueError, Unstorable):
            raise Invalid({f"messages.{place}": "This is not a message."}) from None
        if role in _OWN_ROLES:
            message = replace(message, role=role, name=str(item.get("name") or ""))
        messages.append(replace(message, text=text, images=images))
    return read_messages(messages)


def _rows(lease: Lease) -> QuerySet[Row]:
    return Row.objects.filter(run_id=lease.run.id).defer("outcome", "search")


def _ledger(lease: Lease, wanted: Q, also: Iterable[Row] = ()) -> RunLedger:
    """A process may live for months, so only the rows that bear on this call are read."""
    found = [*_rows(lease).filter(wanted), *also]
    around = Q(id__in=[row.follows_id for row in found if row.follows_id])
    around |= Q(id__in=_rows(lease).exclude(secret=[]).order_by("-id").values("id")[:RECENT])
    rows = {row.id: row for row in (*_rows(lease).filter(around), *found)}
    return RunLedger(Keeper(lease), map(rows.__getitem__, sorted(rows)), shared_judge())


def _do(ledger: RunLedger, work: Coroutine[Any, Any, Any]) -> Any:
    try:
        return finish(work)
    except Halted as halt:
        if isinstance(halt.__cause__, db.Unreachable):
            raise halt.__cause__ from None
        stop = ledger.keeper.stop
        if stop and stop.fate is Fate.FAIL:
            raise Invalid({"call": clip(ledger.masker.text(stop.reason), 500)}) from None
        raise Conflict("The call or its run has moved on meanwhile.") from None


def submit(lease: outside.ProcessLease, call: Call, messages: list[Message]) -> Entry:
    """Not for a database thread: it waits for the judge. A repeated key gets the same line."""
    precedents = PRECEDENT & (~Q(status__in=CLEARED) | Q(execution=Execution.SUSPENDED))
    alike = _rows(lease).filter(likeness=call.likeness).exclude(execution=Execution.NOT_RUN)
    wanted = Q(key=call.key) | (Q(likeness=call.likeness) & precedents)
    wanted |= Q(name=call.name, abandoned=True)
    ledger = db.call(_ledger, lease, wanted, alike.order_by("-id")[:1])
    if (row := ledger.book.find(call.key)) is None:
        try:
            traced = Scene(messages, outputs=db.call(_results_naming, lease, call))
            entry = _do(ledger, ledger.open(NOW, call, traced))
            row = ledger.book.rows[UUID(entry.id)]
            if row.key != call.key:  # a retry, which gets the first attempt's outcome
                return entry
        except (Conflict, Invalid):
            # Its twin got in first, or it is a repeat that would have ended a hosted run.
            ledger = db.call(_ledger, lease, Q(key=call.key))
            if ledger.book.find(call.key) is None:
                raise
        row = ledger.book.find(call.key)
        assert row
        db.call(_after_submit, ledger, Scene(messages), row)
    if row.name != call.name or not same(row.args, call.args):
        raise Conflict("This key was used for another call.")
    return ledger.entry(row)


def _results_naming(lease: Lease, call: Call) -> list[Message]:
    """The run's results that may hold one of the call's destinations, however long ago."""
    found: dict[UUID, Row] = {}
    for terms in search_terms(call.args, str(lease.run.id)):
        ids = ResultIndex.objects.filter(terms__contains=terms).order_by("-call")[:RECENT]
        found |= _rows(lease).in_bulk(list(ids.values_list("call", flat=True)))
    # With an id, an output is evidence only, and not one of the latest that the judge reads.
    outputs = ((key, output_of(found[key])) for key in sorted(found))
    return [replace(output, tool_call_id=str(key)) for key, output in outputs if output]


def _after_submit(ledger: Any, scene: Scene, row: Row) -> None:
    lines = [(digest(message.to_json()), message) for message in scene.recent(RECENT)]
    try:
        if lines:
            Transcript(ledger, None).write(lines)
    except LeaseLost:
        raise Conflict("This run has ended.") from None
    if row.status == Status.PENDING:
        outside.show_whether_waiting(ledger.lease)


class Line:
    """One call of the process, as it stands now."""

    def __init__(self, lease: outside.ProcessLease, call_id: UUID) -> None:
        self._lease, self._ledger = lease, _ledger(lease, Q(id=call_id))
        if call_id not in self._ledger.book.rows:
            raise NotFound("There is no such call.")
        self.row = self._ledger.book.rows[call_id]
        self.entry = self._ledger.entry(self.row)

    def start(self) -> Entry:
        """Only a cleared call starts. Asking again after a lost answer changes nothing."""
        due = self.entry.execution in (Execution.NOT_RUN, Execution.SUSPENDED)
        if not (due and self.entry.status in CLEARED):
            return self.entry
        return self._then(self._ledger.start(NOW, self.entry, self.row.final_args))

    def refuse(self, reason: str) -> Entry:
        """What has already run stays on record as it is."""
        if self.entry.execution in (Execution.SUCCEEDED, Execution.FAILED):
            return self.entry
        return self._then(self._ledger.refuse(NOW, self.entry, reason))

    def finish(self, execution: Execution, result: Any) -> Entry:
        entry = self._then(self._ledger.finish(NOW, self.entry, Outcome(execution, result)))
        if self.row.result:
            terms = terms_of(self.row.result["text"], str(self.row.run_id))
            index = ResultIndex(call=self.row, terms=terms)
            ResultIndex.objects.bulk_create([index], ignore_conflicts=True)
        return entry

    def return_edit(self, faults: dict[str, str]) -> Entry:
        entry = self._then(self._ledger.return_edit(NOW, self.entry, faults))
        outside.show_whether_waiting(self._lease)
        return entry

    def abandon(self) -> Entry:
        return self._then(self._ledger.abandon(NOW, [self.entry.id]))

    def withdraw(self) -> Entry:
        entry = self._then(self._ledger.withdraw(NOW, [self.entry]))
        outside.show_whether_waiting(self._lease)
        return entry

    def _then(self, change: Coroutine[Any, Any, Any]) -> Entry:
        _do(self._ledger, change)
        return self._ledger.entry(self._ledger.book.rows[self.row.id])
