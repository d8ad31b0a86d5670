"""The tool's side of the lifecycle, for a LangChain tool under the hook."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from langchain_core.messages import ToolMessage

from gate.core.call import Call
from gate.core.ledger import Entry, Execution, Outcome
from gate.core.lifecycle import carry_out
from gate.core.messages import output_from
from gate.core.modes import Mode
from gate.core.scene import Scene
from gate.core.values import clip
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
from gate.langchain.scopes import InterruptScope
from gate.langchain.suspending import can_suspend

SHOWN_OF_TOO_LARGE = 20_000  # characters
Body = Callable[[Bound], Awaitable[Any]]


@dataclass(slots=True)
class ToolCall:
    mode: Mode
    place: Place
    call: Call
    binding: Binding
    body: Body
    scope: InterruptScope | None = None
    ran: bool = False
    held: Entry | None = None  # while it waits
    within: set[int] = field(default_factory=set)  # the work that waits with it
    given_up: Future[None] = field(default_factory=Future)  # once its caller waits no longer

    async def result(self, scene: Scene) -> Any:
        """What the caller of the tool gets: its result, a stored one, or a refusal."""
        place, call = self.place, self.call
        try:
            entry, outcome = await carry_out(self.mode, place.gate.ledger, call, scene, self)
        finally:
            self._stop_waiting()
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
        """If it comes here twice in a row, the ledger has ended the wait for it to pause."""
        place, again, self.held = self.place, self.held is not None, entry
        stays = place.gate.may_stay and not again
        stalls = self.mode.stalls_a_loop and not can_suspend()
        if (place.pausable and stalls) or (self.can_pause and not stays):
            raise Pause(self.interrupt())
        place.gate.activity.wait(entry.id, self)

    @property
    def can_pause(self) -> bool:
        place = self.place
        repeats_a_write = place.in_write and place.gate.may_stay
        return bool(place.pausable and self.held and not (self.held.in_place or repeats_a_write))

    def give_up(self) -> bool:
        """Its caller no longer waits. True if it is to pause its graph, and so keep its card."""
        with suppress(InvalidStateError):
            self.given_up.set_result(None)
        return self.can_pause and not self.place.gate.closed

    def interrupt(self) -> Interrupt:
        """Notes that the call pauses its step, and gives the interrupt that says so."""
        place, entry = self.place, self.held
        assert entry
        interrupt = Interrupt(replies.approval_request(self.call, entry.verdict), id=entry.key)
        place.gate.held[entry.key] = entry
        place.step.held.append(entry)
        place.step.interrupts[entry.key] = interrupt
        return interrupt

    def _stop_waiting(self) -> None:
        if self.held:
            self.place.gate.activity.go_on(self.held.id)

    async def prepare(self, entry: Entry) -> dict[str, Any]:
        self._stop_waiting()
        if self.given_up.done() and self.can_pause:  # just as it was decided
            raise Pause(self.interrupt())
        self.held = None
        self._note_write(entry)
        self.binding = self.binding.as_decided(entry.args, entry.edited_args)
        place = self.place
        shares_its_task = self.call.counted or len(place.call_ids) != 1
        if shares_its_task and place.durable and place.tasks:
            paused = entry.execution is Execution.SUSPENDED
            earlier = (await place.gate.ledger.outcome(self.mode, entry)).result if paused else None
            self.scope = InterruptScope(self.call.key, place.tasks[-1], earlier or ())
        return self.binding.args

    async def run(self, entry: Entry) -> Outcome:
        place, call, self.ran = self.place, self.call, True
        inside = replace(
            place,
            parent=call,
            # Pausing for a call that this tool makes would restart it, and repeat what it did.
            pausable=place.pausable and call.read_only,
            in_write=place.in_write or not call.read_only,
            scope=self.scope,
            model_calls=ModelCalls(),
            attempts=(*place.attempts, entry.id),
        )
        try:
            with at(inside):
                outcome = outcome_of(call, entry, await self.body(self.binding.bound))
            outcome = _within_limit(call, outcome, place.gate.max_result)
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


def _within_limit(call: Call, outcome: Outcome, limit: float) -> Outcome:
    """A model gets the ends of a larger result. Code gets it whole, but it is not stored."""
    output = outcome.output
    if not output or (size := len(output.text) + sum(map(len, output.images))) <= limit:
        return outcome
    note = f"[The tool ran, but its result of {size >> 20} MB is over {int(limit) >> 20} MB.]"
    text = f"{note}\n{clip(output.text, SHOWN_OF_TOO_LARGE)}"
    output, messages = replace(output, text=text, images=()), replies.messages_in(outcome.result)
    if messages:
        messages[0].content, messages[0].artifact = text, None
    elif call.answers:
        return replace(outcome, result=text, output=output)
    return replace(outcome, output=output, too_large=not messages)


def _execution_of(error: BaseException) -> Execution:
    if isinstance(error, ParentCommand):
        return Execution.SUCCEEDED  # its way of returning a command to the graph above
    if isinstance(error, GraphBubbleUp) or paused_by(error) is not None or is_invalid_resume(error):
        return Execution.SUSPENDED
    # Cancelled or halted in the middle: nobody can say how far it got.
    return Execution.FAILED if isinstance(error, Exception | SystemExit) else Execution.UNKNOWN
