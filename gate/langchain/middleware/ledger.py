"""The middleware's ledger: a call's ruling is in the checkpoint, beside a person's answer.

LangGraph saves a task's answers in a list, and `interrupt()` replays them in order. A ruling
takes one place in that list. So it is saved in the same write as its pause, and, unlike the
result of an `@task`, it never shows up in the agent's stream.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.types import interrupt

from gate.core.call import Call
from gate.core.ledger import Entry, Execution, Outcome, Status
from gate.core.modes import Mode
from gate.core.policy import Policy
from gate.core.scene import Scene
from gate.core.verdict import Action, Verdict
from gate.langchain import replies

MARK = "nace_gate"
Record = dict[str, Any]  # a ruling, as the checkpoint holds it
_NO_TASK = "00000000-0000-0000-0000-000000000000"  # holds an answer that names no interrupt
_CHANGED = "The call, its context or the policy changed while it waited for a person."


@dataclass
class CheckpointLedger:
    """For one call. It keeps the ruling and the decision, but not how the call ended."""

    memory: Memory
    policy: Policy
    rule: Callable[[Mode, Call, Scene, bool], Awaitable[Record]]
    context: Callable[[Call, Scene], str]  # a digest of all else that a ruling rests on
    _entry: Entry | None = None

    async def submit(self, mode: Mode, call: Call, scene: Scene) -> Entry:
        if self._entry:
            return self._entry
        rule = partial(self.rule, mode, call, scene, self.memory.can_pause)
        record = await self.memory.recall(mode, rule)
        entry = Entry(call.key, call.key, Status.PENDING, Execution.NOT_RUN, call.args)
        if not _is_record(record) or record["key"] != call.key:
            return await self.block(mode, entry, _CHANGED)
        verdict = record["verdict"] and Verdict.from_json(record["verdict"])
        entry = replace(entry, args=record["args"], verdict=verdict)
        self._call = call
        self._is_unchanged = lambda: record["context"] == self.context(call, scene)
        self._asked = replies.approval_request(replace(call, args=entry.args), verdict)
        self._asked |= {"reason": record["reason"], "notes": record["notes"]}
        self._asked |= {"nace_gate_id": call.key}
        if record["action"] == Action.BLOCK:
            return await self.block(mode, entry, record["reason"])
        allowed = record["action"] == Action.ALLOW
        return self._set(entry, status=Status.ALLOWED if allowed else Status.PENDING)

    async def wait(self, mode: Mode, entry: Entry) -> Entry:
        """Pauses the graph. On the replay, this reads the person's answer."""
        answer = _mapping(interrupt(self._asked))
        action = _mapping(answer.get("edited_action"))
        named = {**answer, "name": action.get("name")}
        ids = ("name", "tool_call_id", "nace_gate_id")
        if any(named.get(key) not in (None, self._asked[key]) for key in ids):
            return await self.block(mode, entry, "The answer was given for another call.")
        args = answer.get("args", action.get("args"))
        if answer.get("type") == "approve":
            entry = self._set(entry, status=Status.APPROVED)
        elif answer.get("type") == "edit" and isinstance(args, Mapping):
            entry = self._set(entry, status=Status.EDITED, edited_args=dict(args))
        else:
            message = f"A person rejected this call. {answer.get('message') or ''}".strip()
            return self._set(entry, status=Status.REJECTED, code="deny.rejected", message=message)
        return entry if self._is_unchanged() else await self.block(mode, entry, _CHANGED)

    async def start(self, mode: Mode, entry: Entry, args: dict[str, Any]) -> Entry:
        edited = entry.status is Status.EDITED
        if edited and (reason := self.policy.blocking_rule(replace(self._call, args=args))):
            return await self.block(mode, entry, reason)
        return replace(entry, execution=Execution.STARTED)

    async def block(self, mode: Mode, entry: Entry, reason: str) -> Entry:
        return self._set(entry, status=Status.BLOCKED, code="deny.blocked", message=reason)

    async def return_edit(self, mode: Mode, entry: Entry, faults: dict[str, str]) -> Entry:
        self._asked = {**self._asked, "faults": faults}
        return self._set(entry, status=Status.PENDING, edited_args=None)

    async def finish(self, mode: Mode, entry: Entry, outcome: Outcome) -> None:
        """LangGraph saves the tool's message itself."""

    async def outcome(self, mode: Mode, entry: Entry) -> Outcome:
        return Outcome(Execution.NOT_RUN)

    def _set(self, entry: Entry, **changes: Any) -> Entry:
        self._entry = replace(entry, **changes)
        return self._entry


def _is_record(value: Any) -> bool:
    return isinstance(value, dict) and MARK in value


def _mapping(value: Any) -> Mapping[str, Any]:
    return value if isinstance(value, Mapping) else {}


class Memory:
    """The list of answers of the graph task that is running."""

    def __init__(self, config: RunnableConfig) -> None:
        self._task = config.get("configurable", {})
        self._pad: Any = self._task.get("__pregel_scratchpad")

    @property
    def can_pause(self) -> bool:
        return self._pad is not None and self._task.get("__pregel_checkpointer") is not None

    def records(self) -> list[dict[str, Any]]:
        return list(filter(_is_record, self._pad.resume)) if self.can_pause else []

    async def recall(self, mode: Mode, make: Callable[[], Awaitable[dict[str, Any]]]) -> Any:
        """What an earlier pass saved at this point of the task, or else what `make` gives."""
        if not self.can_pause:
            return await make()
        place = self._pad.interrupt_counter()
        if place >= len(self._pad.resume):
            self._pad.resume.append(record := await make())
            if record["action"] == "ask" and self._pad.get_null_resume(True) is not None:
                await self._drop_waiting_answer(mode)
        self._task["__pregel_send"]([("__resume__", self._pad.resume[: place + 1])])
        return self._pad.resume[place]

    async def _drop_waiting_answer(self, mode: Mode) -> None:
        """It was given before this question was asked, and LangGraph would offer it again."""
        saver = self._task["__pregel_checkpointer"]
        root = {"checkpoint_ns": "", "checkpoint_id": self._task["checkpoint_map"][""]}
        config = {"configurable": {"thread_id": self._task["thread_id"], **root}}
        writes = [("__resume__", None)]
        await mode.either(saver.put_writes, saver.aput_writes, config, writes, _NO_TASK)
