"""What a person sends to start a run."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from typing import Any

from gate.core.media import scrub_media
from gate.core.messages import CONTEXT, Message
from gate.core.values import as_list, as_text, clip
from gate.langchain.messages import read_message
from gate.process.report import MESSAGES
from nace_review.agents.models import Agent
from nace_review.errors import Invalid
from nace_review.schemas import MAX_FAULTS, require_json, require_valid

_ANY_CHAT = {"properties": {"messages": MESSAGES}}


def takes_messages(agent: Agent) -> bool:
    return bool((agent.input_schema or _ANY_CHAT).get("properties", {}).get("messages") == MESSAGES)


def graph_input(agent: Agent, sent: Any) -> dict[str, Any]:
    """The graph's input. A string stands for one user message. Raises Invalid."""
    schema, chat = agent.input_schema or _ANY_CHAT, takes_messages(agent)
    if isinstance(sent, str):
        if not sent.strip():
            raise Invalid({"input": "The message is empty."})
        if chat and schema.get("required", []) in ([], ["messages"]):
            return {"messages": [{"role": "user", "content": sent}]}
        sent = (
            {"messages": [{"role": "user", "content": sent}]} if chat else _as_field(schema, sent)
        )
    if not isinstance(sent, dict):
        raise Invalid({"input": "Send a string, or the graph's input as an object."})
    require_json(sent, "input")
    _require_known(schema, sent, "input")
    if chat and "messages" in sent:
        _require_messages(sent["messages"])
        if len(sent) > 1 or len(schema.get("required", ())) > 1:
            require_valid(schema, {**sent, "messages": []}, "input")
    else:
        require_valid(schema, sent, "input")
    return sent


def require_context(agent: Agent, context: Any) -> None:
    """Checks a run's runtime context. Raises Invalid."""
    if context is None:
        if not agent.needs_context:
            return
        context = {}  # so that the refusal names each field
    require_json(context, "context")
    if agent.context_schema:
        if isinstance(context, dict):
            _require_known(agent.context_schema, context, "context")
        require_valid(agent.context_schema, context, "context")


def words_of(sent: Any) -> list[str]:
    """A person's words by default, in what was sent to start a run: a string, or user messages."""
    if isinstance(sent, str):
        return [scrub_media(sent)]
    return [scrub_media(m.text) for m in read_input(sent, ["messages"]) if m.role == "user"]


def read_input(
    given: Any, user_input: Collection[str], said: Collection[str] = (), context: Any = None
) -> list[Message]:
    """A run's input and context for a `Scene`: a person's words, and all the rest as data.

    `user_input` is the policy's. `said` is the run's, and tells a field that a plain string filled.
    """
    data, words, chat = [], {}, []
    for name, value in (given if isinstance(given, dict) else {}).items():
        messages = _as_messages(value, any_spelling=name == "messages")
        typed = "messages" in user_input and isinstance(value, str) and scrub_media(value) in said
        if messages is not None:
            chat += [_attributed(m, name, named=name in user_input) for m in messages]
        elif typed or (name in user_input and name != "messages"):
            words[name] = value
        else:
            data.append(Message("input", _text(value), f"input.{name}"))
    if isinstance(context, dict):
        named = {name for name in context if f"{CONTEXT}.{name}" in user_input}
        words |= {f"{CONTEXT}.{name}": context[name] for name in sorted(named)}
        context = {name: value for name, value in context.items() if name not in named}
    if context:
        data.append(Message("input", _text(context), CONTEXT))
    if words:
        data.append(Message("user", _text(words if len(words) > 1 else next(iter(words.values())))))
    return [*data, *(part for message in chat for part in message.split())]


def _as_messages(value: Any, *, any_spelling: bool) -> list[Message] | None:
    """None for a field that holds no conversation. LangChain takes any string for a message."""
    if any_spelling or (isinstance(value, list) and all(isinstance(m, dict) for m in value)):
        with suppress(ValueError):
            return [read_message(item) for item in as_list(value)]
    return None


def _attributed(message: Message, field: str, *, named: bool) -> Message:
    if named and message.role == "user":
        return message
    calls = [_text(call["args"]) for call in message.tool_calls]
    text = "\n".join([message.text, *calls])
    return Message("input", text, f"input.{field}", attached=message.attached)


def _text(value: Any) -> str:
    return as_text(scrub_media(value))


def _as_field(schema: dict[str, Any], text: str) -> dict[str, str]:
    """With no conversation to add it to, a string fills the one field that needs it."""
    fields = schema.get("properties", {})
    needed = schema.get("required") or list(fields)
    if len(needed) == 1 and fields[needed[0]].get("type") == "string":
        return {needed[0]: text}
    raise Invalid({"input": f"This agent takes no message. Send an object. {_fields(schema)}"})


def _require_known(schema: dict[str, Any], sent: dict[str, Any], root: str) -> None:
    if schema.get("additionalProperties") is False:
        unknown = [name for name in sent if name not in schema.get("properties", {})]
        if unknown:
            missing = [name for name in schema.get("required", ()) if name not in sent]
            fault = f"There is no such field. {_fields(schema)}"
            faults = {f"{root}.{clip(name, 100)}": fault for name in unknown[:MAX_FAULTS]}
            raise Invalid(faults | {f"{root}.{name}": "This is required." for name in missing})


def _fields(schema: dict[str, Any]) -> str:
    return f"Its fields are: {clip(', '.join(schema.get('properties', ())), 300) or 'none'}."


def _require_messages(messages: Any) -> None:
    for place, item in enumerate(as_list(messages)):
        try:
            read_message(item)
        except ValueError as error:
            fault = 'This is not a message, like {"role": "user", "content": "Hello"}.'
            raise Invalid({f"input.messages.{place}": fault}) from error
