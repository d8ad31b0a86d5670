"""What the gate says to the agent in a tool's place."""

from __future__ import annotations

from typing import Any

from langchain_core.messages import ToolMessage

from gate.core.call import Call
from gate.core.interrupts import APPROVAL
from gate.core.ledger import Entry, Outcome
from gate.core.verdict import Verdict
from gate.errors import ToolDenied
from gate.langchain.graphs import Command


def approval_request(call: Call, verdict: Verdict | None) -> dict[str, Any]:
    """The value of the interrupt that holds a call."""
    return {
        "type": APPROVAL,
        "name": call.name,
        "args": call.args,
        "tool_call_id": call.tool_call_id,
        "description": call.description or None,
        "verdict": verdict and verdict.summary(),
    }


def refusal(call: Call, entry: Entry) -> ToolMessage | str:
    """What the model reads. A call that no model asked for raises instead."""
    denied = ToolDenied(entry.code, entry.message)
    if call.tool_call_id is None:
        if call.answers is None:
            raise denied
        return str(denied)  # the caller puts a tool's result in a message
    return ToolMessage(
        str(denied),
        name=call.name,
        tool_call_id=call.tool_call_id,
        status="error",
        artifact={"nace_verdict": entry.verdict and entry.verdict.summary()},
    )


def is_refusal(reply: Any) -> bool:
    artifact = getattr(reply, "artifact", None)
    return isinstance(artifact, dict) and "nace_verdict" in artifact


def stopped_by(call: Call, denied: ToolDenied) -> ToolMessage | str:
    """For a model's call whose tool made a call that was refused. The run goes on."""
    text = f"{denied.code}: This tool stopped part-way, at a call of its own. {denied.reason}"
    if call.tool_call_id is None:
        return text
    return ToolMessage(text, name=call.name, tool_call_id=call.tool_call_id, status="error")


def repeat(call: Call, outcome: Outcome) -> Any:
    """Ends as the call did when it really ran."""
    if outcome.error:
        raise outcome.error
    messages = messages_in(outcome.result) if call.tool_call_id else []
    if messages and all(message.tool_call_id != call.tool_call_id for message in messages):
        messages[-1].tool_call_id = str(call.tool_call_id)  # a replayed model makes up new ids
    return outcome.result


def with_note(result: Any, call: Call, note: str) -> Any:
    """Adds a note to the tool's message. A direct call's result stays as it is."""
    for message in messages_in(result):
        if message.tool_call_id != call.tool_call_id:
            continue
        if isinstance(message.content, str):
            message.content = f"{message.content}\n\n{note}"
        else:
            message.content = [*message.content, {"type": "text", "text": note}]
    return result


def messages_in(result: Any) -> list[ToolMessage]:
    """The tool messages in a result, which may be one, a `Command`, or a list of either."""
    if isinstance(result, ToolMessage):
        return [result]
    if isinstance(result, Command):
        update = result.update
        return messages_in(list(update.values()) if isinstance(update, dict) else update)
    if isinstance(result, list):
        return [message for item in result for message in messages_in(item)]
    return []
