"""The gate: nothing runs without its entry in the ledger, and no entry runs twice."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator, MutableSequence, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, cast

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, Tool

from gate.core.call import Call, misfit
from gate.core.ledger import CLEARED, Entry, Execution, Ledger, Outcome, Status
from gate.core.messages import Message, output_from, read_messages
from gate.core.modes import Mode
from gate.core.scene import Memo, Scene
from gate.core.values import is_json, plain
from gate.errors import Halted, ToolDenied, Unstorable
from gate.langchain import replies
from gate.langchain.binding import (
    Binding,
    Bound,
    Drifted,
    declares_read_only,
    is_from_server,
    schema_of,
)
from gate.langchain.graphs import (
    GraphBubbleUp,
    GraphInterrupt,
    Interrupt,
    ParentCommand,
    is_invalid_resume,
)
from gate.langchain.model_calls import ModelCalls
from gate.langchain.past import Past, PastCall
from gate.langchain.places import Pause, Place, Step, at, paused_by
from gate.langchain.scopes import Scope
from gate.langchain.write_log import Attempts, labels_of
from gate.schemas.faults import faults_of

Body = Callable[[Bound], Awaitable[Any]]


class Gate:
    """Checks the calls made under `with gate.applied():`, once the hook is installed.

    `resumable(thread_id, namespace)` says whether a graph is checkpointed so that it can be
    resumed; where it is not, a held call waits in place. `said` and `outputs` go to each `Scene`.
    `version_of` gives a text that changes when a tool does.
    """

    def __init__(
        self,
        ledger: Ledger,
        *,
        resumable: Callable[[str, str], bool] = lambda thread_id, namespace: False,
        said: Sequence[str | Message] | None = None,
        outputs: Sequence[Message] = (),
        past: Sequence[PastCall] = (),
        version_of: Callable[[BaseTool], str] = lambda tool: "",
    ) -> None:
        self.ledger = ledger
        self.resumable = resumable
        self.said = said
        self.outputs: MutableSequence[Message] = list(outputs)
        self.version_of = version_of
        self.past, self.attempts = Past(past), Attempts()
        for call in past:
            if call.wrote:
                self.attempts.wrote(call.entry_id, labels_of(call.step))
        self.root = Place(self, Step(""))
        self.held: dict[str, Entry] = {}  # the calls that paused their graph, by key
        self.askers: dict[str, str] = {}  # the subagent that raised each interrupt, by its id
        self.closed = False
        self._active: dict[str, object] = {}
        self._memo: Memo = {}

    @classmethod
    def refusing(cls) -> Gate:
        """For calls that no run answers for."""
        gate = cls(cast(Ledger, None))
        gate.closed = True
        return gate

    @contextmanager
    def applied(self) -> Iterator[None]:
        with at(self.root):
            yield

    @property
    def busy(self) -> bool:
        return bool(self._active)

    async def close(self, mode: Mode) -> None:
        """Lets the calls in flight be recorded, and refuses any that come later."""
        await mode.until(lambda: not self.busy)
        self.closed = True

    async def guard(
        self,
        mode: Mode,
        place: Place,
        tool: BaseTool,
        tool_input: Any,
        tool_call_id: str | None,
        body: Body,
    ) -> Any:
        """What the caller of the tool gets: its result, a stored one, or a refusal."""
        if self.closed:
            raise Halted(f"{tool.name} was called outside a run, or after its run had stopped.")
        if place.pausable and place.step.paused:
            raise Pause()  # it will be made again when its step is replayed
        if place.step.completed:
            place = replace(place, pausable=False, durable=False)
        try:
            binding = Binding.of(tool, tool_input, tool_call_id)
            call = self._call(place, binding)
        except Unstorable as error:
            raise Halted(f"The call to {tool.name} can't be stored. {error}") from error
        await self.report(mode, place, ())
        if binding.unfit:
            entry = await self.ledger.submit(mode, call, self._scene(place))
            if call.model_call_id and not (tool.handle_validation_error or place.in_tool_node):
                return replies.refusal(call, entry)
            return await body(binding.bound)  # which fails as the tool's author chose
        try:
            result = await self._in_turn(mode, place, call, binding, body)
        except Pause:
            # A task group cancels its other tasks at the first error, even in the midst of a write.
            if not mode.stalls_a_loop:
                await mode.until(lambda: not place.step.writing)
            raise
        if tool_call_id and tool_call_id not in place.call_ids:
            place.tally.answered(tool_call_id)
        return result

    async def report(
        self, mode: Mode, place: Place, missed: Sequence[tuple[Call, ToolMessage | None]]
    ) -> None:
        """Tells the ledger of abandoned writes, and of calls that never came through the gate."""
        if self.closed:
            return
        if abandoned := self.attempts.take_abandoned():
            await self.ledger.abandon(mode, abandoned)
        for call, result in missed:
            entry = await self.ledger.submit(mode, call, self._scene(place))
            if entry.execution is Execution.STARTED:
                await self._finish(mode, call, entry, result)

    async def _in_turn(
        self, mode: Mode, place: Place, call: Call, binding: Binding, body: Body
    ) -> Any:
        """A twin of this call may be in flight. It goes first, and this one gets its outcome."""
        mine = object()
        await mode.until(lambda: self._active.setdefault(call.key, mine) is mine)
        if not call.read_only:
            place.step.writing.add(call.key)
        try:
            return await self._decide_and_run(mode, place, call, binding, body)
        finally:
            place.step.writing.discard(call.key)
            del self._active[call.key]

    def _call(self, place: Place, binding: Binding) -> Call:
        tool, given, error = binding.tool, plain(binding.given), binding.bound.error
        asked = place.model_calls.take(tool.name, given, binding.tool_call_id)
        return Call(
            name=tool.name,
            args=given if binding.unfit else binding.args,
            description=tool.description,
            schema=schema_of(tool),
            tool_call_id=binding.tool_call_id,
            read_only=declares_read_only(tool),
            from_server=is_from_server(tool),
            given=given,
            answers=asked.id if asked and not binding.tool_call_id else None,
            version=self.version_of(tool),
            checked=_is_checked(binding),
            fault=misfit(faults_of(error, given, "args")) if error and binding.unfit else "",
            key=place.key(tool.name, given, binding.tool_call_id),
            step=place.step.namespace,
            in_place=not (place.pausable and place.step.replayable),
            counted=place.counts(binding.tool_call_id),
            retried=not self.attempts.retrying.isdisjoint(place.attempts),
            via=place.via,
            parent=place.parent.key if place.parent else "",
        )

    def _scene(self, place: Place) -> Scene:
        said = self.said
        if said is None:
            own = [] if place.parent and len(place.tasks) < 2 else place.own_history()
            said = [message for message in read_messages(own) if message.role == "user"]
        return Scene(place.history(), said, tuple(self.outputs), self._memo)

    async def _decide_and_run(
        self, mode: Mode, place: Place, call: Call, binding: Binding, body: Body
    ) -> Any:
        entry = await self.ledger.submit(mode, call, self._scene(place))
        while True:  # again only if an edit goes back to its card
            if entry.status is Status.PENDING:
                if place.pausable and (not entry.in_place or mode.stalls_a_loop):
                    raise self._hold(place.step, call, entry)
                entry = await self.ledger.wait(mode, entry)
            if entry.status not in CLEARED:
                return replies.refusal(call, entry)
            if not call.read_only:
                self.attempts.wrote(entry.id, place.attempts)
            if entry.execution in (Execution.SUCCEEDED, Execution.FAILED):
                outcome = await self.ledger.outcome(mode, entry)
                if outcome.execution is not Execution.NOT_RUN:
                    return replies.repeat(call, outcome)
            try:
                binding = binding.as_decided(entry.args, entry.edited_args)
                break
            except Drifted as drift:
                if entry.status is Status.EDITED and entry.execution is Execution.NOT_RUN:
                    entry = await self.ledger.return_edit(mode, entry, drift.faults)
                else:
                    entry = await self.ledger.block(mode, entry, str(drift))
        scope = await self._scope(mode, place, call, entry)
        if entry.execution is not Execution.STARTED:
            entry = await self.ledger.start(mode, entry, binding.args)
            if entry.status not in CLEARED:
                return replies.refusal(call, entry)
        return await self._run(mode, replace(place, scope=scope), call, entry, binding.bound, body)

    async def _scope(self, mode: Mode, place: Place, call: Call, entry: Entry) -> Scope | None:
        alone = not call.counted and len(place.call_ids) == 1
        if alone or not (place.durable and place.tasks):
            return None
        paused = entry.execution is Execution.SUSPENDED
        earlier = (await self.ledger.outcome(mode, entry)).result if paused else None
        return Scope(call.key, place.tasks[-1], earlier or ())

    def _hold(self, step: Step, call: Call, entry: Entry) -> Pause:
        interrupt = Interrupt(replies.approval_request(call, entry.verdict), id=entry.key)
        self.held[entry.key] = entry
        step.held.append(entry)
        step.interrupts[entry.key] = interrupt
        return Pause(interrupt)

    async def _run(
        self, mode: Mode, place: Place, call: Call, entry: Entry, bound: Bound, body: Body
    ) -> Any:
        # Pausing for a call that this tool makes would restart its body, and repeat what it did.
        inside = replace(
            place,
            parent=call,
            pausable=place.pausable and call.read_only,
            model_calls=ModelCalls(),
            attempts=(*place.attempts, entry.id),
        )
        try:
            with at(inside):
                result = await body(bound)
        except BaseException as error:
            if _execution_of(error) in (Execution.FAILED, Execution.UNKNOWN):
                self.attempts.failed(entry.id)
            if isinstance(error, ToolDenied) and call.model_call_id:
                return await self._finish(mode, call, entry, replies.stopped_by(call, error))
            scope = place.scope
            answers = scope and (scope.earlier if is_invalid_resume(error) else scope.answers)
            execution = _execution_of(error)
            ended = execution in (Execution.SUCCEEDED, Execution.FAILED)
            output = output_of(call.name, f"{type(error).__name__}: {error}") if ended else None
            await self.ledger.finish(mode, entry, Outcome(execution, answers, error, output))
            if not isinstance(error, GraphInterrupt):
                raise
            raised = scope.claimed(error.args[0]) if scope else error.args[0]
            if not place.pausable:
                raise GraphInterrupt(raised) from None
            place.step.interrupts.update((each.id, each) for each in raised)
            raise Pause(*raised) from None
        return await self._finish(mode, call, entry, result)

    async def _finish(self, mode: Mode, call: Call, entry: Entry, result: Any) -> Any:
        failed = isinstance(result, ToolMessage) and result.status == "error"
        if failed:
            self.attempts.failed(entry.id)
        if entry.message:
            result = replies.with_note(result, call, entry.message)
        execution = Execution.FAILED if failed else Execution.SUCCEEDED
        output = output_of(call.name, result)
        await self.ledger.finish(mode, entry, Outcome(execution, result, output=output))
        if call.tool_call_id:  # its message may be summarised away, but shows any image till then
            output = replace(output, tool_call_id=call.tool_call_id, images=())
        self.outputs.append(output)
        return result


def output_of(name: str, result: Any) -> Message:
    found = replies.messages_in(result)
    return output_from(found[0].content if found else result, name)


def _is_checked(binding: Binding) -> bool:
    """Only a pydantic schema checks anything. Values that JSON lacks are no model's."""
    if isinstance(binding.tool, Tool) or isinstance(binding.tool.args_schema, type):
        return True
    return not (isinstance(binding.bound.written, dict) and is_json(binding.given))


def _execution_of(error: BaseException) -> Execution:
    if isinstance(error, ParentCommand):
        return Execution.SUCCEEDED  # its way of returning a command to the graph above
    if isinstance(error, GraphBubbleUp) or paused_by(error) is not None or is_invalid_resume(error):
        return Execution.SUSPENDED
    # Cancelled or halted in the middle: nobody can say how far it got.
    return Execution.FAILED if isinstance(error, Exception | SystemExit) else Execution.UNKNOWN
