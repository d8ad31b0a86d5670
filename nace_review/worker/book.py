"""A run's calls so far, and what they mean for the next one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from heapq import merge
from typing import Any
from uuid import UUID

from gate.call import Call
from gate.ledger import CLEARED, Entry, Execution, Status
from gate.policy import Policy
from gate.secrets import Masker
from gate.values import as_text, clip, digest, same
from gate.verdict import Action, Basis, Ruling, Verdict
from nace_review.runs import models

Row = models.Call
_BY_A_PERSON = (Status.APPROVED, Status.EDITED)
_REFUSED = (Status.REJECTED, Status.EXPIRED, Status.BLOCKED)
_JUDGED_BLOCKS = (Basis.RISK, Basis.UNASKED_DESTRUCTIVE, Basis.QUESTION)
CUT_OFF = Ruling(
    Action.ASK,
    Basis.UNKNOWN_OUTCOME,
    "It was cut off while running, so nobody knows whether it took effect. "
    "Approve to run it again, or reject to go on without it.",
)
RETRIED = Ruling(
    Action.ASK,
    Basis.UNKNOWN_OUTCOME,
    "It failed, and its run is being retried. It may have taken effect all the same. "
    "Approve to run it again, or reject to go on without it.",
)


@dataclass(frozen=True)
class Precedent:
    """A ruling that follows from an earlier call, with no need of the judge."""

    ruling: Ruling
    row: Row


class Book:
    """`crashed`: the run's last leg was cut off."""

    def __init__(self, rows: Iterable[Row], *, crashed: bool = False) -> None:
        self._crashed = crashed
        self.rows: dict[UUID, Row] = {}
        self.ending: set[UUID] = set()  # calls that are `unknown` only until their end is written
        self._keys: dict[str, UUID] = {}
        # Indexes, so that a call costs no more for the thousands that came before it.
        self._order: dict[UUID, int] = {}
        self._alike: defaultdict[str, list[UUID]] = defaultdict(list)  # by likeness, in order
        self._refused: defaultdict[str, set[UUID]] = defaultdict(set)  # by likeness
        self._edited: set[UUID] = set()
        self._abandoned: defaultdict[str, set[UUID]] = defaultdict(set)  # by name
        self._cards: set[UUID] = set()  # for the graph's own approval step
        for row in rows:
            self.note(row)
        self._met: set[UUID] = set()
        self._ran_before: defaultdict[str, dict[UUID, Row]] = defaultdict(dict)
        self._held_before: defaultdict[str, list[Row]] = defaultdict(list)
        for row in self.rows.values():
            if row.execution not in (Execution.NOT_RUN, Execution.SUSPENDED):
                self._ran_before[_replayed_with(row)][row.id] = row
            elif row.deadline and row.step and row.status != Status.CANCELLED:
                self._held_before[row.step].append(row)

    def note(self, row: Row) -> Row:
        self.rows[row.id] = row
        self._keys[row.key] = row.id
        if row.id not in self._order:
            self._order[row.id] = len(self._order)
            self._alike[row.likeness].append(row.id)
        if row.status in _REFUSED:
            self._refused[row.likeness].add(row.id)
        if row.edited_args is not None:
            self._edited.add(row.id)
        if row.abandoned:
            self._abandoned[row.name].add(row.id)
        if row.interrupt_id:
            self._cards.add(row.id)
        return row

    def _in_order(self, ids: Iterable[UUID]) -> list[Row]:
        return [self.rows[each] for each in sorted(ids, key=self._order.__getitem__)]

    def find(self, key: str) -> Row | None:
        """The latest line for a call. Each that asks about it again has the next key of a chain."""
        row = None
        while key in self._keys:
            row, key = self.rows[self._keys[key]], next_key(key)
            self._met.add(row.id)
            if not (row.in_place and self._crashed):  # then it says nothing more about new calls
                self._ran_before.get(_replayed_with(row), {}).pop(row.id, None)
        return row

    def where(self, **fields: Any) -> list[Row]:
        rows = list(self.rows.values())
        return [row for row in rows if all(getattr(row, k) == v for k, v in fields.items())]

    def unmet_approvals(self) -> list[Row]:
        """Calls that a person cleared and that the graph has not come back to."""
        waiting = self.where(execution=Execution.NOT_RUN, interrupt_id=None)
        return [row for row in waiting if row.status in _BY_A_PERSON and row.id not in self._met]

    def passed_over(self, call: Call) -> list[Row]:
        """Calls that the step had held, and that it has not made again before this new one."""
        held = self._held_before.get(call.step, ())
        return [row for row in held if row.id not in self._met and _may_replace(call, row)]

    def strays(self, call: Call) -> bool:
        """Whether this new call comes in place of one that its step ran, or had a decision on."""
        ran = [row for row in self._earlier_in_step(call) if row.step == call.step]
        return any(row.decided_at for row in self.passed_over(call)) or any(
            row.name == call.name and row.id not in self._met and _may_replace(call, row)
            for row in ran
        )

    def _earlier_in_step(self, call: Call) -> list[Row]:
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

    def refused_before(self, call: Call, policy_id: int | None) -> Precedent | None:
        for row in self._in_order(self._refused.get(call.likeness, ())):
            blocked = row.status == Status.BLOCKED and row.ruling == Action.BLOCK
            by_rule = row.basis == Basis.RULE and row.policy_id == policy_id
            if row.status in (Status.REJECTED, Status.EXPIRED) or (
                blocked and (by_rule or row.basis in _JUDGED_BLOCKS)
            ):
                reason = f"The same call was already {row.status} in this run. Do not try it again."
                return Precedent(Ruling(Action.BLOCK, Basis.REPEAT, reason), row)
        return None

    def covering(self, call: Call) -> Precedent | None:
        """A tool that a person approved passes the same call on, or asks about it: once each."""
        inside = self.find(call.parent) if call.parent else None
        wrappers = [inside] if inside else [] if call.step else self.where(execution="suspended")
        for row in wrappers:
            alike = row.name == call.name and same(row.final_args, call.args)
            if (
                alike
                and row.status in _BY_A_PERSON
                and not self.where(follows_id=row.id, basis=Basis.COVERED)
            ):
                reason = f"{row.decided_by} approved this very call, of the tool that wraps it."
                return Precedent(Ruling(Action.ALLOW, Basis.COVERED, reason), row)
        return None

    def unanswered_twin(self, call: Call) -> Precedent | None:
        """The last time that the run made this same call, nobody learnt whether it took effect."""
        alike = (self.rows[each] for each in reversed(self._alike.get(call.likeness, ())))
        edited = (
            row
            for row in reversed(self._in_order(self._edited))
            if row.name == call.name and same(row.edited_args, call.args)
        )
        newest_first = merge(alike, edited, key=lambda row: self._order[row.id], reverse=True)
        last = next((row for row in newest_first if row.execution != Execution.NOT_RUN), None)
        if last is None or last.id in self.ending:
            return None
        if last.execution not in (Execution.FAILED, Execution.UNKNOWN):
            return None
        how = "failed" if last.execution == Execution.FAILED else "got no answer"
        reason = f"The same call {how} earlier in this run, and may have taken effect."
        return Precedent(Ruling(Action.ASK, Basis.UNKNOWN_OUTCOME, reason), last)

    def abandoned_like(self, call: Call) -> list[Row]:
        """This tool's writes in work that failed afterwards, those with equal arguments first."""
        rows = self._in_order(self._abandoned.get(call.name, ()))
        rows = [row for row in rows if row.abandoned]
        return sorted(rows, key=lambda row: row.likeness != call.likeness)

    def replaying_past_a_write(self, call: Call, policy: Policy) -> Precedent | None:
        """Work that starts over may make its old call with new values, and so as a new call."""
        for row in self.abandoned_like(call):
            reason = (
                f"It may repeat an earlier call of {row.name} (outcome: {row.execution}), "
                "made by work that then failed."
            )
            return Precedent(Ruling(Action.ASK, Basis.REPLAY, reason), row)
        for row in self._earlier_in_step(call):
            if reads_only(row, policy):
                continue
            alike = row.name == call.name and (row.step != call.step or _may_replace(call, row))
            unsure = alike or row.execution == Execution.UNKNOWN or (row.in_place and call.in_place)
            if (row.in_place and self._crashed) or (unsure and row.id not in self._met):
                reason = (
                    f"Its step is starting over, and had already called {row.name} "
                    f"(outcome: {row.execution}). This may repeat that."
                )
                return Precedent(Ruling(Action.ASK, Basis.REPLAY, reason), row)
        return None

    def entry(self, row: Row, policy: Policy, masker: Masker, *, confirmed: bool = True) -> Entry:
        """`confirmed`: as in `Call`. Until it is, the tool does not count as read-only."""
        execution = Execution(row.execution)
        failed_read = execution is Execution.FAILED and row.status == Status.ALLOWED
        if (
            (failed_read or execution is Execution.UNKNOWN)
            and confirmed
            and reads_only(row, policy)
        ):
            execution = Execution.NOT_RUN  # reading again does no harm
        earlier = self.rows.get(row.follows_id) if row.follows_id else None
        return Entry(
            id=str(row.id),
            key=row.key,
            status=Status(row.status),
            execution=execution,
            args=row.args,
            edited_args=row.edited_args,
            verdict=row.verdict and Verdict.from_json(row.verdict),
            code=_code(earlier if earlier and row.basis == Basis.REPEAT else row),
            message=_message(row, earlier, masker),
            in_place=row.in_place,
        )


def next_key(key: str) -> str:
    return digest(key, "again")


def _replayed_with(row: Row) -> str:
    """A call that could not pause may be made again from anywhere in its outermost step."""
    return row.step.partition("|")[0] if row.in_place else row.step


def reads_only(row: Row, policy: Policy) -> bool:
    return row.read_only or row.name in policy.read_only


def _may_replace(call: Call, row: Row) -> bool:
    """Whether it could be the row's call with other values, as when middleware adds a fresh id."""
    return call.counted or call.tool_call_id == row.tool_call_id


def _agrees(agreed: dict[str, Any], call: Call) -> bool:
    """Whether each argument is as agreed, either as it was written or as the tool gets it."""
    given = call.given or {}
    return given.keys() & call.args.keys() <= agreed.keys() and all(
        any(name in args and same(args[name], value) for args in (call.args, given))
        for name, value in agreed.items()
    )


def _code(row: Row) -> str:
    codes = {"rejected": "deny.rejected", "expired": "deny.approval_expired"}
    return "" if row.status in CLEARED else codes.get(row.status, "deny.blocked")


def _message(row: Row, earlier: Row | None, masker: Masker) -> str:
    """What the model is told."""
    said = f" They said: {row.message}" if row.message else ""
    again = row.basis in (Basis.UNKNOWN_OUTCOME, Basis.REPLAY, Basis.RESTORED, Basis.TOOL_CHANGED)
    if row.status in CLEARED:
        inherits = again and earlier and earlier.edited_args and row.key == next_key(earlier.key)
        if row.status != Status.EDITED and not inherits:
            return ""
        ran = clip(as_text(masker.args(row.name, row.final_args)), 20_000)
        return f"[A reviewer edited this call. It ran with the arguments they chose: {ran}{said}]"
    if row.basis == Basis.INVALID:
        return f"This call did not run. {row.reason}"
    if row.basis == Basis.UNKNOWN_OUTCOME:
        how = "failed" if earlier and earlier.execution == Execution.FAILED else "was cut off"
        return f"This call {how} before, and may have taken effect. It was not run again.{said}"
    if row.basis == Basis.REPLAY and earlier and earlier.result and earlier.name == row.name:
        gave = clip(earlier.result["text"], 2000)
        return f"This call was not run. It may repeat an earlier one, which gave: {gave}{said}"
    why = {
        "rejected": f"A reviewer rejected this call, so it did not run.{said}",
        "expired": "Nobody approved this call before its deadline, so it did not run.",
        "cancelled": "This call was withdrawn, so it did not run.",
    }
    return why.get(row.status, f"This call was blocked, so it did not run. {row.reason}")
