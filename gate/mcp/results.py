"""A server's replies, as the ledger and the judge read them."""

from __future__ import annotations

from collections import deque
from dataclasses import replace

from mcp.types import CONNECTION_CLOSED, JSONRPCError

from gate.core.ledger import Execution, Outcome
from gate.core.messages import Message, output_from
from gate.core.scene import Scene
from gate.core.values import as_text, clip
from gate.mcp.messages import Json, Reply, as_object, objects_in

RECENT = 6
SHOWN = 20_000  # characters of each. The ledger traces against the whole of every tool's result.
LATEST_LONG = 500_000  # which may be the page that a browser's next click is looked up in


def outcome_of(reply: Reply, name: str) -> Outcome:
    if isinstance(reply, JSONRPCError):
        lost = reply.error.code == CONNECTION_CLOSED
        output = Message("tool", reply.error.message, name, failed=True)
        return Outcome(Execution.UNKNOWN if lost else Execution.FAILED, output=output)
    output = output_of(reply.result, name)
    return Outcome(Execution.FAILED if output.failed else Execution.SUCCEEDED, output=output)


def output_of(result: Json, name: str) -> Message:
    """Of a tool, or of a resource that was read."""
    read = [{"type": "resource", "resource": each} for each in objects_in(result.get("contents"))]
    output = output_from([_as_text(b) for b in (*objects_in(result.get("content")), *read)], name)
    text, data = output.text, result.get("structuredContent", result.get("task"))
    # A client may give its model either form, so what only the data says is evidence too.
    if data is not None and not all(value in text for value in _strings(data) or [as_text(data)]):
        text = f"{text}\n{as_text(data)}".strip()
    return replace(output, text=text, failed=result.get("isError") is True)


def _as_text(block: Json) -> Json:
    text = as_object(block.get("resource")).get("text")
    return {"type": "text", "text": text} if isinstance(text, str) else block


def _strings(data: object) -> list[str]:
    if isinstance(data, dict | list):
        items = data.values() if isinstance(data, dict) else data
        return [text for item in items for text in _strings(item)]
    return [data] if isinstance(data, str) else []


class RecentResults:
    """All the conversation that a gateway sees."""

    def __init__(self) -> None:
        self._outputs: deque[Message] = deque(maxlen=RECENT)
        self._pictured: list[Message] = []  # the last with an image, once it is no longer recent

    def add(self, output: Message) -> None:
        if output.images:
            self._pictured = []
        elif len(self._outputs) == RECENT and self._outputs[0].images:
            self._pictured = [self._outputs[0]]
        if len(output.text) > SHOWN:
            shorter = (replace(each, text=clip(each.text, SHOWN)) for each in self._outputs)
            self._outputs = deque(shorter, maxlen=RECENT)
        self._outputs.append(replace(output, text=clip(output.text, LATEST_LONG)))

    def scene(self) -> Scene:
        return Scene([], said=[], outputs=[*self._pictured, *self._outputs])
