"""The gate: nothing runs without its entry in the ledger, and no entry runs twice."""

from __future__ import annotations

from collections.abc import Callable, Iterator, MutableSequence, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, cast

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, Tool

from gate.core.call import Call, misfit
from gate.core.ledger import Entry, Next, Outcome, RunLedger
from gate.core.messages import Message
from gate.core.modes import Mode
from gate.core.scene import Scene
from gate.core.values import is_json, plain
from gate.errors import Halted, Unstorable
from gate.langchain import replies
from gate.langchain.activity import Activity
from gate.langchain.binding import Binding, declares_read_only, is_from_server, schema_of
from gate.langchain.messages import CachingReader, read_messages
from gate.langchain.past import Past, PastCall
from gate.langchain.places import Pause, Place, Step, at
from gate.langchain.recognition import traits_of
from gate.langchain.tool_call import Body, ToolCall, outcome_of
from gate.langchain.write_log import Attempts, labels_of
from gate.schemas.faults import faults_of


class Gate:
    """Checks the calls made under `with gate.applied():`, once the hook is installed.

    `resumable(thread_id, namespace)` says whether a graph is checkpointed so that it can be
    resumed; where it is not, a held call waits in place. `said` and `outputs` go to each `Scene`.
    `version_of` gives a text that changes when a tool does. With `may_stay`, the ledger's `wait`
    decides whether a call that could pause its graph does so. `max_result` is in characters.
    """

    def __init__(
        self,
        ledger: RunLedger,
        *,
        resumable: Callable[[str, str], bool] = lambda thread_id, namespace: False,
        said: Sequence[str | Message] | None = None,
        outputs: Sequence[Message] = (),
        past: Sequence[PastCall] = (),
        version_of: Callable[[BaseTool], str] = lambda tool: "",
        may_stay: bool = False,
        max_result: float = float("inf"),
    ) -> None:
        self.may_stay, self.max_result = may_stay, max_result
        self.activity = Activity()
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
        self._reader = CachingReader()

    @classmethod
    def refusing(cls) -> Gate:
        """For calls that belong to no run."""
        gate = cls(cast(RunLedger, None))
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
        if not place.in_tool_node:
            by_model = bool(call.model_call_id)
            place.start_over(
                place.step.retry_loops.enter({call.key}, call.name, call.likeness, by_model)
            )
            place = replace(place, attempts=(call.key, *place.attempts))
        await self.report(mode, place, ())
        if binding.unfit:
            entry = await self.ledger.submit(mode, call, self._scene(place))
            if call.model_call_id and not (tool.handle_validation_error or place.in_tool_node):
                return replies.refusal(call, entry)
            return await body(binding.bound)  # which fails as the tool's author chose
        try:
            result = await self._one_at_a_time(ToolCall(mode, place, call, binding, body))
        except Pause:
            # A task group cancels its other tasks at the first error, even in the midst of a write.
            if not (mode.stalls_a_loop or place.ahead):  # then the others are waiting for this one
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
            if entry.next is Next.RUN:
                outcome = outcome_of(call, entry, result)
                await self.ledger.finish(mode, entry, outcome)
                self.remember(call, outcome)

    def remember(self, call: Call, outcome: Outcome) -> None:
        """Keeps a result as evidence, since its message may be summarised away."""
        if (output := outcome.output) and call.tool_call_id:  # until then, that shows any image
            self.outputs.append(replace(output, tool_call_id=call.tool_call_id, images=()))
        elif output:
            self.outputs.append(output)

    async def _one_at_a_time(self, work: ToolCall) -> Any:
        """If a call with the same key is under way, this one waits and gets its outcome."""
        key, step = work.call.key, work.place.step
        await work.mode.until(lambda: self._active.setdefault(key, work) is work)
        if not work.call.read_only:
            step.writing.add(key)
        try:
            return await work.result(self._scene(work.place))
        finally:
            step.writing.discard(key)
            del self._active[key]

    def _call(self, place: Place, binding: Binding) -> Call:
        tool, given, error = binding.tool, plain(binding.given), binding.bound.error
        asked = place.model_calls.take(tool.name, given, binding.tool_call_id)
        # A bare call goes by its code alone, since a new process may not have seen its schema.
        version = self.version_of(tool)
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
            version=f"- - {version.rpartition(' ')[2]}" if place.ahead else version,
            checked=_is_checked(binding),
            fault=misfit(faults_of(error, given, "args")) if error and binding.unfit else "",
            key=place.key(tool.name, given, binding.tool_call_id),
            step=place.step.namespace,
            in_place=not (place.pausable and place.step.replayable),
            counted=place.counts(binding.tool_call_id),
            retried=not self.attempts.retrying.isdisjoint(place.attempts),
            via=place.via,
            parent=place.parent.key if place.parent else "",
            **traits_of(tool, binding.args, binding.injected.get("runtime")),
        )

    def _scene(self, place: Place) -> Scene:
        said = self.said
        if said is None:
            own = [] if place.parent and len(place.tasks) < 2 else place.own_history()
            said = [message for message in read_messages(own) if message.role == "user"]
        return self._reader.scene(place.history(), said, tuple(self.outputs))


def _is_checked(binding: Binding) -> bool:
    """Only a pydantic schema checks anything. Values that JSON lacks are no model's."""
    if isinstance(binding.tool, Tool) or isinstance(binding.tool.args_schema, type):
        return True
    return not (isinstance(binding.bound.written, dict) and is_json(binding.given))
