"""Carries a graph's own pauses to people, and their answers back."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, Field, TypeAdapter

from gate.core.call import Call
from gate.core.interrupts import (
    CHILDREN,
    InterruptKind,
    Request,
    Resolution,
    answer_schema,
    recognise,
    resume_value,
)
from gate.core.ledger import CLEARED, Execution, Status
from gate.core.modes import Mode
from gate.core.scene import Scene
from gate.core.values import digest, reworded
from gate.schemas.faults import as_lines
from nace_review.ledger import models
from nace_review.ledger.call_history import Row
from nace_review.runs import interrupts as stored
from nace_review.runs import outputs
from nace_review.runs.leases import holding
from nace_review.runs.models import Interrupt, InterruptStatus, Run
from nace_review.worker.ledger import HostedLedger

Faults = dict[str, str]
_faults_of_each = TypeAdapter(list[Faults]).validate_python


class Raised(BaseModel):
    """An interrupt of the graph's own, with a call for each that it asks about."""

    key: str
    value: Any
    response_schema: Any
    calls: list[Call]
    via: str


class GraphStop(BaseModel):
    """Where an agent's process says that its graph has stopped."""

    ended: bool = False
    output: Any = None
    output_key: str | None = Field(None, pattern=f"^[0-9a-f]{{{outputs.KEY}}}$")  # of its page
    held: set[str] = set()  # the keys of the calls that paused it
    interrupts: list[Raised] = []
    history: list[int] = []
    refused: dict[str, Faults] | None = None  # the answers that it did not take, by their ids
    alive: list[str]
    open: bool  # the process still has the run, for the worker to keep or to close


class Pauses:
    def __init__(self, ledger: HostedLedger, interrupts: Sequence[Interrupt]) -> None:
        self._ledger = ledger
        self._lease = ledger.lease
        self._open = {interrupt.key: interrupt for interrupt in interrupts}
        self._sent: set[str] = set()

    @property
    def open(self) -> list[Interrupt]:
        return list(self._open.values())

    @property
    def at_breakpoint(self) -> bool:
        """Resuming for any other reason would carry the graph past it."""
        pending = (each for each in self._open.values() if each.status == InterruptStatus.PENDING)
        return any(each.kind == InterruptKind.BREAKPOINT for each in pending)

    async def check_edits(self, check: Callable[[list[Any]], Awaitable[Any]]) -> None:
        """Hands back each edit that its tool refuses, while the graph still waits for it."""
        edits = [edit for row in self._open.values() for edit in self._edits(row)]
        asked = [
            {"name": card.name, "args": args, "shown": card.args, "changed": card.changed_args}
            for card, args in edits
        ]
        found = _faults_of_each(await check(asked)) if edits else []
        for (card, _), faults in zip(edits, found, strict=True):
            if faults:
                await self._ledger.return_edit(Mode.ASYNC, self._ledger.entry(card), faults)

    async def check_standing_approvals(self) -> None:
        for row in self._open.values():
            for card in self._cards(row):
                await self._ledger.hold_if_uncovered(Mode.ASYNC, card)

    def answers(self) -> dict[str, Any]:
        """All that has been decided and not yet acted on, by the id of its interrupt."""
        rows = self._ledger.history.where(execution=Execution.NOT_RUN, interrupt_id=None)
        answers: dict[str, Any] = {
            row.key: _decision(row) for row in rows if row.deadline and row.decided_at
        }
        for key, interrupt in self._open.items():
            if interrupt.carded and interrupt.status == InterruptStatus.ANSWERED:
                answers[key] = interrupt.answer  # a client's, whose cards were withdrawn
            elif interrupt.carded:
                kind, requests = recognise(interrupt.value, interrupt.response_schema)
                cards = self._cards(interrupt)
                if len(cards) < len(requests) or any(c.status == Status.PENDING for c in cards):
                    continue
                replies = list(map(self._reply, cards, requests))
                answers[key] = resume_value(kind, interrupt.value, requests, replies)
            elif interrupt.status != InterruptStatus.ANSWERED:
                continue
            elif interrupt.kind != InterruptKind.BREAKPOINT:
                answers |= _answer(interrupt)
            self._sent.add(key)
        return answers

    async def settle(self, stop: GraphStop, scene: Scene) -> bool:
        """Leaves people with exactly what the graph now waits for. True if it needs nobody."""
        asking = (each for each in stop.interrupts if each.value != {"type": CHILDREN})
        own = {each.key: each for each in asking}
        await self._close(
            [row for key, row in self._open.items() if key not in own or key in self._sent]
        )
        ready = [await self._ask_about(raised, scene) for raised in own.values()]
        awaited = {row.id for row in self._open.values()}
        stale = [
            self._ledger.entry(row)
            for row in self._ledger.history.where(status=Status.PENDING)
            if row.key not in stop.held and row.interrupt_id not in awaited
        ]
        if stale:
            await self._ledger.withdraw(Mode.ASYNC, stale)
        # A decision on a call that waited in place may have come just as its caller gave up.
        unheard = (
            row.key in stop.held and row.status not in (Status.PENDING, Status.CANCELLED)
            for row in self._ledger.history.where(execution=Execution.NOT_RUN)
        )
        return any(ready) or any(unheard)

    async def _ask_about(self, raised: Raised, scene: Scene) -> bool:
        """True if rules have settled all of its cards."""
        key, value, schema = raised.key, raised.value, raised.response_schema
        kind, requests = recognise(value, schema)
        if key not in self._open:
            kind = InterruptKind.BREAKPOINT if key.startswith(InterruptKind.BREAKPOINT) else kind
            schema = schema if requests else answer_schema(kind, value, schema)
            await self._add(
                key=key, kind=kind, carded=bool(requests), value=value, response_schema=schema
            )
        row = self._open[key]
        requests = requests if row.carded else []  # as an earlier release may have stored it
        for place in range(len(self._cards(row)), len(requests)):
            how: Any = {"key": digest(str(row.id), place), "via": raised.via, "agent_asks": True}
            card = {"interrupt_id": row.id, "choices": list(requests[place].choices)}
            await self._ledger.submit(
                Mode.ASYNC, replace(raised.calls[place], **how), scene, **card
            )
        return row.carded and all(card.status != Status.PENDING for card in self._cards(row))

    def refusable(self) -> list[dict[str, Any]]:
        """The answers just sent that fit their schemas, but that a validator may refuse."""
        questions, edits = self._given_by_people()
        return [
            *(
                {"id": str(row.id), "value": row.answer, "root": "value", "schema": schema}
                for row in questions
                for schema in [row.response_schema]
            ),
            *({"id": str(card.id), "value": args, "root": "args"} for card, args in edits),
        ]

    async def ask_again(self, refused: dict[str, Faults]) -> None:
        ledger, (questions, edits) = self._ledger, self._given_by_people()
        for card, _ in edits:
            if faults := refused.get(str(card.id)):
                await ledger.return_edit(Mode.ASYNC, ledger.entry(card), faults)
        for row in questions:
            if faults := refused.get(str(row.id)):
                error = as_lines(ledger.masker.text(faults))
                await ledger.writer.do(Mode.ASYNC, stored.return_answer, self._lease, row, error)

    def forget_used_answers(self) -> None:
        """A decision on a call that waited in place has been acted on, and needs no new attempt."""
        calls = [row.id for row in self._ledger.history.where(status=Status.PENDING)]
        asked = [row.id for row in self._open.values() if row.status == InterruptStatus.PENDING]
        with holding(self._lease, exclusive=True):
            decided = models.Call.objects.filter(id__in=calls).exclude(status=Status.PENDING)
            answered = Interrupt.objects.filter(id__in=asked).exclude(
                status=InterruptStatus.PENDING
            )
            nudged = decided.exists() or answered.exists()
            Run.objects.filter(id=self._lease.run.id).update(nudged=nudged)

    def _given_by_people(self) -> tuple[list[Interrupt], list[tuple[Row, dict[str, Any]]]]:
        sent = [row for key, row in self._open.items() if key in self._sent]
        per_call = (row for row in sent if row.kind == InterruptKind.PER_CALL)
        questions = [row for row in sent if not row.carded and row.response_schema]
        return questions, [edit for row in per_call for edit in self._edits(row)]

    def _edits(self, interrupt: Interrupt) -> list[tuple[Row, dict[str, Any]]]:
        """Its edited cards whose calls are yet to be made, each with what the graph is to get."""
        _, requests = recognise(interrupt.value, interrupt.response_schema)
        return [
            (card, self._reply(card, request).args or {})
            for card, request in zip(self._cards(interrupt), requests, strict=False)
            if (card.status, card.execution, card.step) == (Status.EDITED, Execution.NOT_RUN, "")
        ]

    def _cards(self, interrupt: Interrupt) -> list[Row]:
        return self._ledger.history.where(interrupt_id=interrupt.id)

    def _reply(self, card: Row, request: Request) -> Resolution:
        if card.status == Status.RESPONDED:
            return Resolution(response=card.message)
        if card.status in CLEARED and card.edited_args is None:
            return Resolution()
        if card.status in CLEARED:
            # The graph parses these afresh, so what was left alone goes back as it was written.
            return Resolution(args=reworded(request.args, card.args, card.edited_args))
        entry = self._ledger.entry(card)
        return Resolution(refusal=f"{entry.code}: {entry.message}")

    async def _add(self, **fields: Any) -> None:
        row = Interrupt(run_id=self._lease.run.id, agent_id=self._lease.run.agent_id, **fields)
        await self._ledger.writer.do(Mode.ASYNC, stored.add, self._lease, row)
        self._open[row.key] = row

    async def _close(self, rows: Sequence[Interrupt]) -> None:
        if rows:
            await self._ledger.writer.do(Mode.ASYNC, stored.close, self._lease, rows)
        for row in rows:
            del self._open[row.key]


def _answer(question: Interrupt) -> dict[str, Any]:
    """An approval step that an earlier release stored as a question takes no bare text."""
    kind, requests = recognise(question.value, question.response_schema)
    if not requests or not isinstance(question.answer, str):
        return {question.key: question.answer}
    if [request.choices for request in requests] != [("respond",)]:
        return {}  # it is raised again, and then gets its cards
    replies = [Resolution(response=question.answer)]
    return {question.key: resume_value(kind, question.value, requests, replies)}


def _decision(row: Row) -> dict[str, Any]:
    """For the graph's record. The gate itself takes the decision from the ledger."""
    if row.status == Status.EDITED:
        return {"type": "edit", "args": row.edited_args}
    return (
        {"type": "approve"} if row.status in CLEARED else {"type": "reject", "message": row.message}
    )
