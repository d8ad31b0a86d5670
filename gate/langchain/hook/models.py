"""Hears what each model asks for, and reports the calls that never came through the gate."""

from __future__ import annotations

from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import LLMResult
from langchain_core.tracers.context import register_configure_hook

from gate.core.call import Call
from gate.core.values import digest, plain
from gate.langchain.hook.functions import gate_functions, is_hand_written
from gate.langchain.hook.tools import nearest_place
from gate.langchain.model_calls import calls_in, messages_in
from gate.langchain.places import Place, node_of
from gate.langchain.scopes import PAD

Missed = tuple[Call, ToolMessage | None]


class _Listener(BaseCallbackHandler):
    run_inline = ignore_chain = ignore_agent = ignore_retriever = ignore_custom_event = True

    def on_chat_model_start(self, *args: Any, **details: Any) -> None:
        """Without it, LangChain would write every message out as a prompt."""

    def on_llm_end(self, response: LLMResult, **details: Any) -> None:
        place = nearest_place()
        for generation in (each for row in response.generations for each in row):
            if place and isinstance(message := getattr(generation, "message", None), AIMessage):
                _heard(place, message)


def install() -> None:
    # The default of a context variable is there in every thread.
    register_configure_hook(ContextVar("gate_models", default=_Listener()), inheritable=False)  # noqa: B039


def _heard(place: Place, message: AIMessage) -> None:
    calls, holder = calls_in(message), place.model_calls
    for task in reversed(place.tasks):
        gate_functions(task, {call.name for call in calls})
        if task.path[-1] is not True or holder.outer is None:
            break
        holder.open += calls
        holder = holder.outer  # an `@task` hands the message to its caller
    holder.open += calls
    if place.tasks:
        place.model_calls.missed += _never_made(place, message)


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


def missed_by(place: Place) -> Iterator[Missed]:
    """Of a task that has ended: the tool results that it wrote, and that the gate did not give."""
    task = place.tasks[-1]
    unmade = {call.id: call for call in place.model_calls.open if not call.gated}
    by_hand = is_hand_written(task)
    if not (by_hand or (unmade and place.in_tool_node)):
        return  # such as `create_agent`'s own reply to structured output
    if getattr(task.config["configurable"].get(PAD), "resume", None):
        return  # it asked a person, and passes on what they said
    written = [message for _, value in task.writes for message in messages_in(value)]
    results = [each for each in written if isinstance(each, ToolMessage)]
    if results and by_hand and not place.model_calls.has_inner_tasks:
        # A model that is called without LangChain shows only in what the node writes.
        known = {call.id for call in place.model_calls.open}
        known |= {getattr(each, "tool_call_id", "") for each in place.history()}
        unmade |= {c.id: c for each in written for c in calls_in(each) if c.id not in known}
    for result in results:
        asked = unmade.pop(result.tool_call_id, None)
        if asked is None or place.gate.past.includes(asked.id, place.step.namespace):
            continue
        place.model_calls.take(asked.name, asked.args, asked.id)
        if by_hand or result.status != "error":
            yield _call(place, asked.id, asked.name, asked.args), result
        elif asked.name not in node_of(task).tools_by_name:
            fault = "The agent has no such tool."
            yield _call(place, asked.id, asked.name, asked.args, fault=fault), None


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
