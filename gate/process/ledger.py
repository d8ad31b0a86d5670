"""The gate's ledger inside an agent's process: it asks the worker, which keeps the record."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

from gate.core.call import Call
from gate.core.ledger import Entry, Execution, Outcome, Status
from gate.core.messages import Message
from gate.core.modes import Mode
from gate.core.scene import Scene
from gate.core.values import clip
from gate.core.verdict import Verdict
from gate.process import outcomes
from gate.process.connection import WorkerChannel
from gate.process.messages import MessageSender
from gate.process.texts import Texts
from gate.process.waiting import WaitPlanner

MAX_OUTPUT = 2_000_000  # characters of a result that the worker gets, for people and as evidence


class WorkerLedger:
    def __init__(
        self, worker: WorkerChannel, texts: Texts, messages: MessageSender, waiting: WaitPlanner
    ) -> None:
        self._worker, self._texts = worker, texts
        self._messages, self._waiting = messages, waiting
        self._errors: dict[str, Outcome] = {}  # so that a retry meets the very same exception
        self._call_ids: dict[str, str] = {}

    async def submit(self, mode: Mode, call: Call, scene: Scene) -> Entry:
        history = self._messages.history(scene.history)
        entry = await self._entry(mode, "submit", call=call, history=history)
        self._call_ids[entry.id] = call.tool_call_id or ""
        return entry

    async def wait(self, mode: Mode, entry: Entry) -> Entry:
        found = await self._waiting.wait(mode, entry.id)
        return _read(found) if found else entry

    async def start(self, mode: Mode, entry: Entry, args: dict[str, Any]) -> Entry:
        return await self._entry(mode, "start", id=entry.id, args=args)

    async def block(self, mode: Mode, entry: Entry, reason: str) -> Entry:
        return await self._entry(mode, "block", id=entry.id, reason=reason)

    async def return_edit(self, mode: Mode, entry: Entry, faults: dict[str, str]) -> Entry:
        return await self._entry(mode, "return_edit", id=entry.id, faults=faults)

    async def abandon(self, mode: Mode, entry_ids: list[str]) -> None:
        await self._worker.ask(mode, "abandon", ids=entry_ids)

    async def withdraw(self, mode: Mode, entries: list[Entry]) -> None:
        await self._worker.ask(mode, "withdraw", ids=[entry.id for entry in entries])

    async def finish(self, mode: Mode, entry: Entry, outcome: Outcome) -> None:
        if outcome.error:
            self._errors[entry.id] = outcome
        output = outcome.output and self._shown(entry, outcome.output)
        packed = await self._texts.using(mode, partial(outcomes.pack, outcome), tuples=True)
        ending = {"execution": outcome.execution, "packed": packed, "output": output}
        await self._worker.ask(mode, "finish", id=entry.id, alive=self._waiting.alive(), **ending)

    async def outcome(self, mode: Mode, entry: Entry) -> Outcome:
        if entry.id in self._errors:
            return self._errors[entry.id]
        packed, reads_only = await self._worker.ask(mode, "outcome", id=entry.id)
        if packed is None and entry.execution is Execution.SUSPENDED:
            return Outcome(entry.execution)
        if outcomes.is_lost(packed or b"") and reads_only:
            return Outcome(Execution.NOT_RUN)
        unpack = partial(outcomes.unpack, packed or b"", entry.execution)
        return await self._texts.using(mode, unpack, tuples=True)

    def _shown(self, entry: Entry, output: Message) -> Message:
        text = clip(output.text, MAX_OUTPUT)
        return replace(output, text=text, tool_call_id=self._call_ids[entry.id])

    async def _entry(self, mode: Mode, name: str, /, **args: Any) -> Entry:
        return _read(await self._worker.ask(mode, name, **args))


def _read(fields: dict[str, Any]) -> Entry:
    verdict = fields["verdict"] and Verdict.from_json(fields["verdict"])
    state: Any = {"status": Status(fields["status"]), "execution": Execution(fields["execution"])}
    return Entry(**{**fields, **state, "verdict": verdict})
