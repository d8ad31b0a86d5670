"""Gates the bare calls in a node's input: the node stands for their tool."""

from __future__ import annotations

from copy import copy
from dataclasses import replace
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph._internal._runnable import RunnableCallable
from langgraph.channels import LastValue
from langgraph.constants import END
from langgraph.types import Command

from gate.core.modes import Mode, finish
from gate.core.values import as_list, plain, same
from gate.errors import ToolDenied
from gate.langchain.bare_calls import mapped, offers, tool_for, with_changes
from gate.langchain.binding import Bound
from gate.langchain.hook.finding import builder_of, code_of, graph_calls, wording_of
from gate.langchain.model_calls import ModelCall, calls_in, messages_in
from gate.langchain.places import Place, at, here
from gate.langchain.replies import is_refusal

HANDED_ON = "The agent's own code was given this call."


def is_bare(place: Place, task: Any, call: ModelCall) -> bool:
    offer, shared = offers.get(call.name), place.model_calls.conversation.get(call.id) or call
    if shared.cleared == call.args and not shared.answered:
        return False
    wording = wording_of(task)
    # The node will say that it has no such tool. Only a model that was heard has shown its own.
    made_up = shared.heard and offers and not offer and call.name not in wording.names
    if (made_up or wording.asks_a_person) and call.name not in wording.texts:
        return False
    return not graph_calls(task, call.name)


def note_cleared(place: Place, call: ModelCall, args: dict[str, Any]) -> None:
    if shared := place.model_calls.conversation.get(call.id):
        shared.cleared = args


def guarded(place: Place, task: Any) -> Any:
    """The task to run: with the gate in front of its node, if that is given bare calls."""
    if not (place.model_calls.open and wording_of(task).handles_calls):
        return task
    ahead, past = replace(place, ahead=True), place.gate.past
    calls = [call for call in place.model_calls.open if is_bare(place, task, call)]
    # A tool that is made as the node runs is unknown to a new process, but not to the ledger.
    made = {call.id for call in place.model_calls.earlier if call.recorded}
    calls = [
        call
        for call in calls
        if call.id not in made or ahead.key(call.name, plain(call.args), call.id) in past.keys
    ]
    if not calls:
        return task
    proc, (node, *writers) = copy(task.proc), vars(task.proc).get("steps", [task.proc])

    def blocking(state: Any, config: RunnableConfig) -> Any:
        return finish(_Turn(Mode.BLOCKING, ahead, node, state, config).run(calls))

    async def awaited(state: Any, config: RunnableConfig) -> Any:
        return await _Turn(Mode.ASYNC, ahead, node, state, config).run(calls)

    front = RunnableCallable(blocking, awaited, trace=False, recurse=False)
    vars(proc)["steps"] = [front, *writers]
    return replace(task, proc=proc if writers else front)


class _Turn:
    """One run of a node, inside each of its cleared calls."""

    def __init__(self, mode: Mode, place: Place, node: Any, state: Any, config: Any) -> None:
        self._mode, self._place, self._task = mode, place, place.tasks[-1]
        self._node, self._state, self._config = node, state, config
        self._changes: dict[str, Any] = {}
        self._answers: list[ToolMessage] = []  # that the gate gives in the node's place
        self._result: Any = None
        self._denied: ToolDenied | None = None

    async def run(self, calls: list[ModelCall]) -> Any:
        await self._rule(calls, replace(self._place, ahead=False))
        if self._denied:
            raise self._denied
        return self._result

    async def _rule(self, calls: list[ModelCall], inside: Place) -> None:
        if not calls:
            try:
                with at(inside):
                    self._result = await self._run_node()
            except ToolDenied as error:  # which the gate would turn into a tool's result
                self._denied = error
                raise
            return
        place, (call, *rest), cleared = self._place, calls, []

        async def body(bound: Bound) -> Any:
            cleared.append(call)
            note_cleared(place, call, bound.written)
            if not same(plain(bound.written), plain(call.args)):
                self._changes[call.id] = bound.written
            running = here.get() or place
            own = running if running.in_write else inside  # a write may not be started over
            calls = place.model_calls  # which the node may make with tools too
            await self._rule(rest, replace(own, model_calls=calls, scope=None, ahead=False))
            answers = (each for each in _answers_in(self._result) if each.tool_call_id == call.id)
            return next(answers, None) or ToolMessage(HANDED_ON, tool_call_id=call.id)

        tool = tool_for(call.name, code_of(self._task))
        reply = await place.gate.guard(self._mode, place, tool, call.args, call.id, body)
        if not cleared:
            self._changes[call.id] = None
            self._answers.append(reply)
            await self._rule(rest, inside)

    async def _run_node(self) -> Any:
        node, changes, originals = self._node, self._changes, dict[int, Any]()
        if self._answers and not wording_of(self._task).answers:
            raise denial_of(self._answers[0])  # a later node would carry the call out
        left = [c for c in self._place.model_calls.open if changes.get(c.id, c) is not None]
        if not left:
            return self._in_its_place()
        state = with_changes(self._state, changes, originals) if changes else self._state
        seen = {call.id: call.args for call in calls_in(state)}
        if any(seen.get(key) != args for key, args in changes.items()):
            raise ToolDenied("deny.blocked", "The decision can't be passed on to the agent's node.")
        result = await self._mode.either(node.invoke, node.ainvoke, state, self._config)
        if not self._answers:
            return result
        update = result.update if isinstance(result, Command) else result
        if not (isinstance(update, dict) and _answers_in(update)):
            raise denial_of(self._answers[0])
        # It may return the whole conversation, in which each answer must follow its call.
        update = mapped(update, lambda item: originals.get(id(item), item))
        key = next(key for key, value in update.items() if _answers_in(value))
        update[key] = [*as_list(update[key]), *self._answers]
        return replace(result, update=update) if isinstance(result, Command) else update

    def _in_its_place(self) -> Any:
        """What a node that is skipped gives. If it can go on to only one other, so does this."""
        builder, state = builder_of(self._task), getattr(self._state, "__dict__", self._state)
        if builder is None:  # an `@task`
            return self._answers[0]
        fields = state.items() if isinstance(state, dict) else ()
        key = next((k for k, v in fields if isinstance(v, list) and calls_in(v, 0)), "messages")
        kept = state.get(key, []) if isinstance(builder.channels.get(key), LastValue) else []
        ends = [each for each in builder.nodes[self._task.name].ends or () if each != END]
        return Command(update={key: [*kept, *self._answers]}, goto=ends if len(ends) == 1 else ())


def _answers_in(result: Any) -> list[ToolMessage]:
    update = result.update if isinstance(result, Command) else result
    return [each for each in messages_in(update) if isinstance(each, ToolMessage)][::-1]


def denial_of(refusal: ToolMessage) -> ToolDenied:
    code, _, reason = refusal.text.partition(": ")
    return ToolDenied(code, reason) if is_refusal(refusal) else ToolDenied("deny.blocked", code)
