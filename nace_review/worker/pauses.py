"""Carries a graph's pauses to people, and their answers back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeGuard

from langchain_core.tools import BaseTool
from langgraph import types
from pydantic import BaseModel, ValidationError, create_model

from gate.core.call import Call
from gate.core.interrupts import (
    InterruptKind,
    Reply,
    Request,
    answer_schema,
    recognise,
    resume_value,
)
from gate.core.ledger import CLEARED, Execution, Status
from gate.core.modes import Mode
from gate.core.scene import Scene
from gate.core.values import digest, plain, reworded, same
from gate.langchain.binding import (
    Binding,
    Drifted,
    declares_read_only,
    is_from_server,
    preview,
    schema_of,
)
from gate.langchain.gate import Gate
from gate.langchain.recognition import traits_of
from gate.process.loading.contents import tools_of
from gate.process.loading.versions import version_of
from gate.schemas.faults import as_lines, faults_of
from nace_review.ledger.call_history import Row
from nace_review.runs import interrupts as stored
from nace_review.runs.models import Interrupt, InterruptStatus
from nace_review.worker.ledger import HostedLedger


class Pauses:
    def __init__(self, ledger: HostedLedger, interrupts: Sequence[Interrupt]) -> None:
        self._ledger = ledger
        self._lease = ledger.lease
        self._open = {interrupt.key: interrupt for interrupt in interrupts}
        self._sent: set[str] = set()

    @property
    def at_breakpoint(self) -> bool:
        """Resuming for any other reason would carry the graph past it."""
        pending = (each for each in self._open.values() if each.status == InterruptStatus.PENDING)
        return any(each.kind == InterruptKind.BREAKPOINT for each in pending)

    async def check_edits(self, graph: Any) -> None:
        """Hands back each edit that its tool refuses, while the graph still waits for it."""
        edits = [edit for row in self._open.values() for edit in self._edits(row)]
        tools = tools_of(graph) if edits else {}
        for card, args in edits:
            if (tool := tools.get(card.name)) and (faults := _faults(tool, card, args)):
                await self._ledger.return_edit(Mode.ASYNC, self._ledger.entry(card), faults)

    def answers(self) -> dict[str, Any]:
        """All that has been decided and not yet acted on, by the id of its interrupt."""
        rows = self._ledger.history.where(execution=Execution.NOT_RUN, interrupt_id=None)
        answers: dict[str, Any] = {
            row.key: _decision(row) for row in rows if row.deadline and row.decided_at
        }
        for key, interrupt in self._open.items():
            if interrupt.carded:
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

    async def settle(
        self,
        raised: Sequence[types.Interrupt],
        gate: Gate,
        scene: Scene,
        tools: Sequence[BaseTool],
    ) -> bool:
        """Leaves people with exactly what the graph now waits for. True if it needs nobody."""
        own = {each.id: each for each in raised if each.id not in gate.held}
        await self._close(
            [row for key, row in self._open.items() if key not in own or key in self._sent]
        )
        ready = False
        for key, interrupt in own.items():
            value, schema = plain(interrupt.value), plain(interrupt.response_schema)
            kind, requests = recognise(value, schema)
            if key not in self._open:
                kind = (
                    InterruptKind.BREAKPOINT if key.startswith(InterruptKind.BREAKPOINT) else kind
                )
                schema = schema if requests else answer_schema(kind, value, schema)
                await self._add(
                    key=key, kind=kind, carded=bool(requests), value=value, response_schema=schema
                )
            row = self._open[key]
            requests = requests if row.carded else []  # as an earlier release may have stored it
            for place in range(len(self._cards(row)), len(requests)):
                call = _call(digest(str(row.id), place), requests[place], tools)
                call = replace(call, via=gate.askers.get(key, ""), agent_asks=True)
                card = {"interrupt_id": row.id, "choices": list(requests[place].choices)}
                await self._ledger.submit(Mode.ASYNC, call, scene, **card)
            ready |= row.carded and all(card.status != Status.PENDING for card in self._cards(row))
        awaited = {row.id for row in self._open.values()}
        stale = [
            self._ledger.entry(row)
            for row in self._ledger.history.where(status=Status.PENDING)
            if row.key not in gate.held and row.interrupt_id not in awaited
        ]
        if stale:
            await self._ledger.withdraw(Mode.ASYNC, stale)
        return ready

    async def ask_again(self, error: BaseException) -> bool:
        """The graph refused an answer that its JSON Schema allows. False if no person gave one."""
        sent = [row for key, row in self._open.items() if key in self._sent]
        questions = [row for row in sent if not row.carded and row.response_schema]
        edits = [
            edit for row in sent if row.kind == InterruptKind.PER_CALL for edit in self._edits(row)
        ]
        if refused := [row for row in questions if _refuses(error, row)]:
            questions, edits = refused, []
        for card, args in edits:
            faults = faults_of(error, args, "args")
            await self._ledger.return_edit(Mode.ASYNC, self._ledger.entry(card), faults)
        for row in questions:
            faults = self._ledger.masker.text(faults_of(error, row.answer, "value"))
            await self._ledger.writer.do(
                Mode.ASYNC, stored.return_answer, self._lease, row, as_lines(faults)
            )
        return bool(questions or edits)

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

    def _reply(self, card: Row, request: Request) -> Reply:
        if card.status == Status.RESPONDED:
            return Reply(response=card.message)
        if card.status in CLEARED and card.edited_args is None:
            return Reply()
        if card.status in CLEARED:
            # The graph parses these afresh, so what was left alone goes back as it was written.
            return Reply(args=reworded(request.args, card.args, card.edited_args))
        entry = self._ledger.entry(card)
        return Reply(refusal=f"{entry.code}: {entry.message}")

    async def _add(self, **fields: Any) -> None:
        row = Interrupt(run_id=self._lease.run.id, agent_id=self._lease.run.agent_id, **fields)
        await self._ledger.writer.do(Mode.ASYNC, stored.add, self._lease, row)
        self._open[row.key] = row

    async def _close(self, rows: Sequence[Interrupt]) -> None:
        if rows:
            await self._ledger.writer.do(Mode.ASYNC, stored.close, self._lease, rows)
        for row in rows:
            del self._open[row.key]


def breakpoint_at(state: types.StateSnapshot) -> types.Interrupt:
    """A static breakpoint raises nothing, so one is made up for it."""
    key = f"{InterruptKind.BREAKPOINT}:{state.config['configurable']['checkpoint_id']}"
    return types.Interrupt(
        {"type": str(InterruptKind.BREAKPOINT), "next": list(state.next)}, id=key
    )


def _answer(question: Interrupt) -> dict[str, Any]:
    """An approval step that an earlier release stored as a question takes no bare text."""
    kind, requests = recognise(question.value, question.response_schema)
    if not requests or not isinstance(question.answer, str):
        return {question.key: question.answer}
    if [request.choices for request in requests] != [("respond",)]:
        return {}  # it is raised again, and then gets its cards
    replies = [Reply(response=question.answer)]
    return {question.key: resume_value(kind, question.value, requests, replies)}


def _faults(tool: BaseTool, card: Row, args: dict[str, Any]) -> dict[str, str]:
    binding = Binding.of(tool, args, "card")
    if not (binding.unfit and binding.bound.error):
        try:
            binding.as_decided(card.args, binding.args | card.changed_args)
        except Drifted as drift:
            return drift.faults
        return {}
    model, chosen = tool.args_schema, tool.tool_call_schema
    if not (_is_model(model) and _is_model(chosen)):
        return faults_of(binding.bound.error, args, "args")
    # State and store are injected later. A validator that needs them fails with another error.
    later: dict[str, Any] = dict.fromkeys(
        model.model_fields.keys() - chosen.model_fields.keys(), (Any, object())
    )
    try:
        create_model(model.__name__, __base__=model, **later).model_validate(dict(args))
    except Exception as error:
        if isinstance(error, ValidationError) or not later:
            return faults_of(error, args, "args")
    return {}


def _is_model(schema: Any) -> TypeGuard[type[BaseModel]]:
    return isinstance(schema, type) and issubclass(schema, BaseModel)


def _refuses(error: BaseException, question: Interrupt) -> bool:
    """Whether it is this answer that the error is about, of several that were sent together."""
    if not isinstance(error, ValidationError):
        return False
    title = (question.response_schema or {}).get("title", error.title)
    quoted = (plain(each["input"]) for each in error.errors())
    return title == error.title and all(_holds(question.answer, part) for part in quoted)


def _holds(whole: Any, part: Any) -> bool:
    inner = whole.values() if isinstance(whole, dict) else whole if isinstance(whole, list) else ()
    return same(whole, part) or any(_holds(each, part) for each in inner)


def _decision(row: Row) -> dict[str, Any]:
    """For the graph's record. The gate itself takes the decision from the ledger."""
    if row.status == Status.EDITED:
        return {"type": "edit", "args": row.edited_args}
    return (
        {"type": "approve"} if row.status in CLEARED else {"type": "reject", "message": row.message}
    )


def _call(key: str, request: Request, tools: Sequence[BaseTool]) -> Call:
    facts: dict[str, Any] = {"args": request.args, "description": request.description}
    named = [tool for tool in tools if tool.name == request.name]
    for tool in named[:1]:  # the outermost
        facts |= {"description": tool.description, "schema": schema_of(tool)}
        facts |= {"read_only": declares_read_only(tool), "from_server": is_from_server(tool)}
        facts |= {} if named[1:] else traits_of(tool, request.args)
        facts["version"] = "" if named[1:] else version_of(tool)
        first, second = (preview(tool, request.args, "card") for _ in range(2))
        # A default that is made afresh for each call can't be shown before the call is made.
        fresh = {name for name in first if not same(first[name], second.get(name))}
        facts["args"] = {name: value for name, value in first.items() if name not in fresh}
        facts["args"] |= {name: value for name, value in request.args.items() if name in fresh}
    return Call(
        request.name, tool_call_id=request.tool_call_id, given=request.args, key=key, **facts
    )
