"""The tool's side of the lifecycle, for a LangChain tool under the hook."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.messages import ToolMessage

from gate.core.call import Call
from gate.core.ledger import Entry, Execution, Outcome
from gate.core.lifecycle import carry_out
from gate.core.messages import output_from
from gate.core.modes import Mode
from gate.core.scene import Scene
from gate.errors import ToolDenied
from gate.langchain import replies
from gate.langchain.binding import Binding, Bound
from gate.langchain.graphs import (
    GraphBubbleUp,
    GraphInterrupt,
    Interrupt,
    ParentCommand,
    is_invalid_resume,
)
from gate.langchain.model_calls import ModelCalls
from gate.langchain.places import Pause, Place, at, paused_by
from gate.langchain.scopes import Scope

Body = Callable[[Bound], Awaitable[Any]]


@dataclass(slots=True)
class ToolCall:
    mode: Mode
    place: Place
    call: Call
    binding: Binding
    body: Body
    scope: Scope | None = None
    ran: bool = False

    async def result(self, scene: Scene) -> Any:
        """What the caller of the tool gets: its result, a stored one, or a refusal."""
        place, call = self.place, self.call
        entry, outcome = await carry_out(self.mode, place.gate.ledger, call, scene, self)
        if outcome is None:
            return replies.refusal(call, entry)
        if not self.ran:
            self._note_write(entry)
            return replies.repeat(call, outcome)
        if outcome.error is None:
            place.gate.remember(call, outcome)
            return outcome.result
        if not isinstance(outcome.error, GraphInterrupt):
            raise outcome.error
        asked = outcome.error.args[0]
        raised = self.scope.claimed(asked) if self.scope else asked
        if not place.pausable:
            raise GraphInterrupt(raised)
        place.step.interrupts.update((each.id, each) for each in raised)
        raise Pause(*raised)

    def hold(self, entry: Entry) -> None:
        place = self.place
        if place.pausable and (not entry.in_place or self.mode.stalls_a_loop):
            interrupt = Interrupt(replies.approval_request(self.call, entry.verdict), id=entry.key)
            place.gate.held[entry.key] = entry
            place.step.held.append(entry)
            place.step.interrupts[entry.key] = interrupt
            raise Pause(interrupt)

    async def prepare(self, entry: Entry) -> dict[str, Any]:
        self._note_write(entry)
        self.binding = self.binding.as_decided(entry.args, entry.edited_args)
        place = self.place
        shares_its_task = self.call.counted or len(place.call_ids) != 1
        if shares_its_task and place.durable and place.tasks:
            paused = entry.execution is Execution.SUSPENDED
            earlier = (await place.gate.ledger.outcome(self.mode, entry)).result if paused else None
            self.scope = Scope(self.call.key, place.tasks[-1], earlier or ())
        return self.binding.args

    async def run(self, entry: Entry) -> Outcome:
        place, call, self.ran = self.place, self.call, True
        inside = replace(
            place,
            parent=call,
            # Pausing for a call that this tool makes would restart it, and repeat what it did.
            pausable=place.pausable and call.read_only,
            scope=self.scope,
            model_calls=ModelCalls(),
            attempts=(*place.attempts, entry.id),
        )
        try:
            with at(inside):
                outcome = outcome_of(call, entry, await self.body(self.binding.bound))
        except BaseException as error:
            outcome = self._raised(entry, error)
        if outcome.execution in (Execution.FAILED, Execution.UNKNOWN):
            place.gate.attempts.failed(entry.id)
        return outcome

    def _raised(self, entry: Entry, error: BaseException) -> Outcome:
        call, scope = self.call, self.scope
        if isinstance(error, ToolDenied) and call.model_call_id:
            self.place.gate.attempts.failed(entry.id)
            return outcome_of(call, entry, replies.stopped_by(call, error))
        answers = scope and (scope.earlier if is_invalid_resume(error) else scope.answers)
        execution = _execution_of(error)
        ended = execution in (Execution.SUCCEEDED, Execution.FAILED)
        output = output_from(f"{type(error).__name__}: {error}", call.name) if ended else None
        return Outcome(execution, answers, error, output)

    def _note_write(self, entry: Entry) -> None:
        if not self.call.read_only:
            self.place.gate.attempts.wrote(entry.id, self.place.attempts)


def outcome_of(call: Call, entry: Entry, result: Any) -> Outcome:
    """Of a tool that returned. The model is told of a reviewer's edit."""
    if entry.message:
        result = replies.with_note(result, call, entry.message)
    failed = isinstance(result, ToolMessage) and result.status == "error"
    found = replies.messages_in(result)
    output = output_from(found[0].content if found else result, call.name)
    return Outcome(Execution.FAILED if failed else Execution.SUCCEEDED, result, output=output)


def _execution_of(error: BaseException) -> Execution:
    if isinstance(error, ParentCommand):
        return Execution.SUCCEEDED  # its way of returning a command to the graph above
    if isinstance(error, GraphBubbleUp) or paused_by(error) is not None or is_invalid_resume(error):
        return Execution.SUSPENDED
    # Cancelled or halted in the middle: nobody can say how far it got.
    return Execution.FAILED if isinstance(error, Exception | SystemExit) else Execution.UNKNOWN
