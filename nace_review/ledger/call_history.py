"""A run's calls so far, indexed so that a call costs no more for the thousands before it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from heapq import merge
from itertools import islice
from typing import Any
from uuid import UUID

from gate.core.call import Call
from gate.core.ledger import CLEARED, Execution, Status
from gate.core.values import digest, same
from nace_review.ledger import models
from nace_review.ledger.fresh_values import without_fresh_values
from nace_review.runs.models import Run

Row = models.Call
BY_A_PERSON = (Status.APPROVED, Status.EDITED)
IN_DOUBT = (Execution.FAILED, Execution.UNKNOWN)
LOOK_BACK = 100  # calls, among which a failed one is known again under a fresh id
_REFUSED = (Status.REJECTED, Status.EXPIRED, Status.BLOCKED)


class CallHistory:
    """`crashed`: the run's last attempt was cut off."""

    def __init__(
        self, rows: Iterable[Row], run: Run | None = None, *, crashed: bool = False
    ) -> None:
        self.crashed, self._run = crashed, run
        self.rows: dict[UUID, Row] = {}
        self.ending: set[UUID] = set()  # calls that are `unknown` only until their end is written
        self._keys: dict[str, UUID] = {}
        self._order: dict[UUID, int] = {}
        self._alike: defaultdict[str, list[UUID]] = defaultdict(list)  # by likeness, in order
        self._in_doubt: defaultdict[str, dict[UUID, Row]] = defaultdict(dict)  # by name
        self._refused: defaultdict[str, set[UUID]] = defaultdict(set)  # by likeness
        self._edited: set[UUID] = set()
        self._abandoned: defaultdict[str, set[UUID]] = defaultdict(set)  # by name
        self._shell_changes: defaultdict[str, set[UUID]] = defaultdict(set)  # by name
        self._cards: set[UUID] = set()  # for the graph's own approval step
        for row in rows:
            self.note(row)
        self.met: set[UUID] = set()  # the earlier calls that this attempt has made again
        self._ran_before: defaultdict[str, dict[UUID, Row]] = defaultdict(dict)
        self._held_before: defaultdict[str, list[Row]] = defaultdict(list)
        for row in self.rows.values():
            if row.execution not in (Execution.NOT_RUN, Execution.SUSPENDED):
                self._ran_before[_replayed_with(row)][row.id] = row
            elif row.deadline and row.step and row.status != Status.CANCELLED:
                self._held_before[row.step].append(row)

    def note(self, row: Row) -> Row:
        self.rows[row.id] = row
        if self._run:
            row.run = self._run  # conditions read it, where no query can be made
        self._keys[row.key] = row.id
        if row.id not in self._order:
            self._order[row.id] = len(self._order)
            self._alike[row.likeness].append(row.id)
        if row.execution in IN_DOUBT:
            self._in_doubt[row.name][row.id] = row
        if row.follows_id and row.execution != Execution.NOT_RUN:  # a person has had it repeated
            self._in_doubt[row.name].pop(row.follows_id, None)
        if row.status in _REFUSED:
            self._refused[row.likeness].add(row.id)
        if row.edited_args is not None:
            self._edited.add(row.id)
        if row.abandoned:
            self._abandoned[row.name].add(row.id)
        if row.changes_shell or row.edited_args is not None:
            self._shell_changes[row.name].add(row.id)
        if row.interrupt_id:
            self._cards.add(row.id)
        return row

    def _in_order(self, ids: Iterable[UUID]) -> list[Row]:
        return [self.rows[each] for each in sorted(ids, key=self._order.__getitem__)]

    def find(self, key: str) -> Row | None:
        """The latest row for a call. Each that asks about it again has the next key of a chain."""
        row = None
        while key in self._keys:
            row, key = self.rows[self._keys[key]], next_key(key)
            self.met.add(row.id)
            if not (row.in_place and self.crashed):  # then it says nothing more about new calls
                self._ran_before.get(_replayed_with(row), {}).pop(row.id, None)
        return row

    def where(self, **fields: Any) -> list[Row]:
        rows = list(self.rows.values())
        return [row for row in rows if all(getattr(row, k) == v for k, v in fields.items())]

    def shell_changes(self, name: str) -> list[Row]:
        """The calls of a tool that may have moved its shell, as they were made or edited."""
        return self._in_order(self._shell_changes.get(name, ()))

    def has_open_calls(self) -> bool:
        return bool(self.where(status=Status.PENDING) or self.where(execution=Execution.STARTED))

    def unmet_approvals(self) -> list[Row]:
        """Calls that a person cleared and that the graph has not come back to."""
        waiting = self.where(execution=Execution.NOT_RUN, interrupt_id=None)
        return [row for row in waiting if row.status in BY_A_PERSON and row.id not in self.met]

    def passed_over(self, call: Call) -> list[Row]:
        """Calls that the step had held, and that it has not made again before this new one."""
        held = self._held_before.get(call.step, ())
        return [row for row in held if row.id not in self.met and may_replace(call, row)]

    def replaces_earlier_call(self, call: Call) -> bool:
        """Whether this new call comes in place of one that its step ran, or had a decision on."""
        ran = [row for row in self.earlier_in_step(call) if row.step == call.step]
        return any(row.decided_at for row in self.passed_over(call)) or any(
            row.name == call.name and row.id not in self.met and may_replace(call, row)
            for row in ran
        )

    def earlier_in_step(self, call: Call) -> list[Row]:
        """What its step ran before it started over, and has not come back to."""
        steps = {call.step, call.step.partition("|")[0]} if call.step else ()
        rows = (row for step in steps for row in list(self._ran_before.get(step, {}).values()))
        return [row for row in rows if row.step == call.step or row.in_place]

    def card_for(self, call: Call) -> Row | None:
        """An unused approval that the graph's own approval step got for this very call."""
        for row in self._in_order(self._cards):
            if (
                (row.step, row.execution, row.name) == ("", Execution.NOT_RUN, call.name)
                and row.status in CLEARED
                and row.tool_call_id in (None, call.model_call_id)
                and _agrees(row.final_args, call)
            ):
                return row
        return None

    def precedent_of(self, row: Row) -> Row | None:
        return self.rows.get(row.follows_id) if row.follows_id else None

    def refused(self, call: Call) -> list[Row]:
        return self._in_order(self._refused.get(call.likeness, ()))

    def last_run_like(self, call: Call) -> Row | None:
        """The latest call that ran with these arguments, be they the model's or a reviewer's."""
        alike = (self.rows[each] for each in reversed(self._alike.get(call.likeness, ())))
        edited = (
            row
            for row in reversed(self._in_order(self._edited))
            if row.name == call.name and same(row.edited_args, call.args)
        )
        newest_first = merge(alike, edited, key=lambda row: self._order[row.id], reverse=True)
        last = next((row for row in newest_first if row.execution != Execution.NOT_RUN), None)
        return None if last and last.id in self.ending else last

    def failed_but_for_fresh_values(self, call: Call) -> Row | None:
        """A call in doubt that this one may repeat."""
        for row in islice(reversed(self._in_doubt.get(call.name, {}).copy().values()), LOOK_BACK):
            doubted = row.execution in IN_DOUBT and row.id not in self.ending
            if doubted and same(*map(without_fresh_values, (row.final_args, call.args))):
                return row
        return None

    def abandoned(self, call: Call) -> list[Row]:
        """This tool's writes in work that failed afterwards, those with equal arguments first."""
        rows = [row for row in self._in_order(self._abandoned.get(call.name, ())) if row.abandoned]
        return sorted(rows, key=lambda row: row.likeness != call.likeness)

    def abandoned_twin(self, call: Call) -> Row | None:
        return next((row for row in self.abandoned(call) if row.likeness == call.likeness), None)


def next_key(key: str) -> str:
    return digest(key, "again")


def _replayed_with(row: Row) -> str:
    """A call that could not pause may be made again from anywhere in its outermost step."""
    return row.step.partition("|")[0] if row.in_place else row.step


def may_replace(call: Call, row: Row) -> bool:
    """Whether it could be the row's call with other values, as when middleware adds a fresh id."""
    return call.counted or call.tool_call_id == row.tool_call_id


def _agrees(agreed: dict[str, Any], call: Call) -> bool:
    """Whether each argument is as agreed, either as it was written or as the tool gets it."""
    given = call.given or {}
    return given.keys() & call.args.keys() <= agreed.keys() and all(
        any(name in args and same(args[name], value) for args in (call.args, given))
        for name, value in agreed.items()
    )
