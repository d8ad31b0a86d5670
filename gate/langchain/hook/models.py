"""Hears what each model asks for, and reports the calls that never came through the gate."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import LLMResult
from langchain_core.tracers.context import register_configure_hook

from gate.core.call import Call
from gate.core.modes import Mode, finish
from gate.core.values import digest, plain
from gate.langchain.hook.finding import gate_defined, gate_functions, is_hand_written, reaches
from gate.langchain.hook.tools import nearest_place
from gate.langchain.model_calls import ModelCall, calls_in, messages_in, turns_in
from gate.langchain.places import Place, is_called, tools_of_node
from gate.langchain.scopes import PAD

Missed = tuple[Call, ToolMessage | None]
_ERROR = re.compile(r"(?i)\W*(error|(unknown|no such|invalid|bad) (tool|function))\b")
_YES = re.compile(r"(?i)\b(y|yes|true|ok|okay|approved?|accept|continue|edit|update)\b")
_NO = re.compile(r"(?i)\b(no|not|false|reject)\b")


class _Listener(BaseCallbackHandler):
    run_inline = ignore_chain = ignore_agent = ignore_retriever = ignore_custom_event = True

    def on_chat_model_start(self, serialized: Any, messages: Any, **details: Any) -> None:
        if place := nearest_place():
            for prompt in messages:
                place.step.missed += _missed_in(place, prompt)
            if not place.tasks and place.step.missed:  # no task will end, and report them
                missed, place.step.missed = place.step.missed, []
                finish(place.gate.report(Mode.BLOCKING, place, missed))

    def on_llm_end(self, response: LLMResult, **details: Any) -> None:
        place = nearest_place()
        for generation in (each for row in response.generations for each in row):
            if place and isinstance(message := getattr(generation, "message", None), AIMessage):
                _hear(place, calls_in(message))
                if place.tasks:
                    place.step.missed += _never_made(place, message)


def install() -> None:
    # The default of a context variable is there in every thread.
    register_configure_hook(ContextVar("gate_models", default=_Listener()), inheritable=False)  # noqa: B039


def hear_again(place: Place, writes: Any) -> None:
    """The calls in what an `@task` returned before its run paused."""
    calls = (call for _, value in writes for call in calls_in(value))
    known = place.model_calls.conversation.get
    _hear(place, [replace(c, gated=place.gate.past.includes(c)) for c in calls if not known(c.id)])


def _hear(place: Place, calls: list[ModelCall]) -> None:
    holder, names = place.model_calls, {call.name for call in calls}
    holder.conversation.hear(calls)
    for task in reversed(place.tasks):
        gate_functions(task, names)
        gate_defined(holder, names)
        if not is_called(task) or holder.outer is None:
            break
        holder.open += calls
        holder = holder.outer  # an `@task` hands the message to its caller
    holder.open += calls


def _never_made(place: Place, message: AIMessage) -> Iterator[Missed]:
    """Calls that can't be parsed, and calls that the model's provider ran by itself."""
    for bad in message.invalid_tool_calls:
        fault = "Its arguments are not valid JSON."
        yield _call(place, bad["id"], bad["name"], {"text": bad["args"]}, fault=fault), None
    blocks: Any = message.content_blocks if isinstance(message.content, list) else ()
    results = {b.get("tool_call_id"): b for b in blocks if b["type"] == "server_tool_result"}
    for block in (each for each in blocks if each["type"] == "server_tool_call"):
        ended = results.get(block.get("id"), {})
        status: Any = "error" if ended.get("status") == "error" else "success"
        result = ToolMessage(str(ended.get("output") or ""), tool_call_id="", status=status)
        yield _call(place, block.get("id"), block.get("name"), block.get("args")), result


def _missed_in(place: Place, prompt: list[BaseMessage]) -> Iterator[Missed]:
    """The tool results that reach a model, and that the gate did not give."""
    for turn, result in turns_in(prompt):
        call = place.model_calls.conversation.get(turn.id)
        if call and result and (call.name, call.args) == (turn.name, turn.args):
            if call.heard and not call.answered:
                yield from _unless_gated(place, call, result)
            call.answered = True


def missed_by(place: Place) -> Iterator[Missed]:
    """Of a task that has ended: the tool results that it wrote, and that the gate did not give."""
    task, calls = place.tasks[-1], place.model_calls
    if answers := getattr(task.config["configurable"].get(PAD), "resume", None):
        said = str(answers[-1])
        for each in calls.conversation.open():  # a later node may pass on what the person said
            each.declined = bool(_NO.search(said) or not _YES.search(said))
    by_hand = is_hand_written(task)
    written = [message for _, value in task.writes for message in messages_in(value)]
    results = [each for each in written if isinstance(each, ToolMessage)]
    own = {call.id: call for call in calls.open}
    if results and by_hand and not calls.has_inner_tasks:
        # A model that is called without LangChain shows only in what the node writes.
        known = {getattr(each, "tool_call_id", "") for each in place.history()}
        own = {c.id: c for each in written for c in calls_in(each) if c.id not in known} | own
    for result in results:
        shared = calls.conversation.get(result.tool_call_id)
        call = own.pop(result.tool_call_id, None) or (shared if shared and shared.heard else None)
        # Not for `create_agent`'s own reply to structured output, nor for a person's reply.
        by_code = (by_hand or place.in_tool_node) and not answers
        if call and by_code and not (shared and shared.answered):
            yield from _unless_gated(place, call, result)
        if shared:
            shared.answered = True


def _unless_gated(place: Place, call: ModelCall, result: ToolMessage) -> Iterator[Missed]:
    shared = place.model_calls.conversation.get(call.id) or call
    if call.gated or shared.gated or shared.declined or place.gate.past.includes(call):
        return
    place.model_calls.take(call.name, call.args, call.id)
    failed = result.status == "error" or _ERROR.match(result.text)
    task = place.tasks[-1] if place.tasks else None
    tools = tools_of_node(task) if task else None
    if failed and task and not (reaches(task, call.name) if tools is None else call.name in tools):
        yield _call(place, call.id, call.name, call.args, "The agent has no such tool."), None
    elif not failed or tools is None:  # a `ToolNode`'s own errors come before the tool
        yield _call(place, call.id, call.name, call.args), result


def give_distinct_ids(writes: Any) -> None:
    """`create_agent` takes the answer to one call for the answer to every call with its id."""
    for _, value in writes:
        message: BaseMessage | Any = value[-1] if isinstance(value, list) and value else value
        if not isinstance(message, AIMessage) or len(message.tool_calls) < 2:
            continue
        seen: set[str | None] = set()
        for place, call in enumerate(message.tool_calls):
            if call["id"] in seen:
                call["id"] = f"call_{digest(call['id'], place)[:24]}"
            seen.add(call["id"])


def _call(place: Place, call_id: Any, name: Any, args: Any, fault: str = "") -> Call:
    shown = plain(args if isinstance(args, dict) else {})
    return Call(
        name=str(name or "(no name)"),
        args=shown,
        tool_call_id=call_id or None,
        fault=fault,
        ungated=not fault,
        key=digest(place.namespace, "missed", call_id, name, shown),
        step=place.step.namespace,
        via=place.via,
    )
