"""Reads messages in any form that LangChain accepts."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from gate.core.media import inline_image, media_kind
from gate.core.messages import Message, Role, read_content, with_tool_names
from gate.core.scene import Scene
from gate.core.values import plain

_LINKED = "linked://"  # stands for an image that the agent's model fetches, and no judge can
_ROLES: dict[str, Role] = {
    "human": "user",
    "user": "user",
    "ai": "assistant",
    "assistant": "assistant",
    "tool": "tool",
    "function": "tool",
    "system": "system",
    "developer": "system",
}


class CachingReader:
    """Makes scenes that between them read each message only once."""

    def __init__(self) -> None:
        # By a message's identity: the message, so that the identity lasts, its content, the result.
        self._known: dict[int, tuple[Any, Any, Message]] = {}

    def scene(
        self, history: Sequence[Any], said: Sequence[str | Message], outputs: Sequence[Message]
    ) -> Scene:
        if len(self._known) > 2 * len(history) + 1000:  # mostly of conversations that are over
            self._known.clear()
        return Scene(history, said, outputs, self._read)

    def _read(self, item: Any) -> Message:
        content, known = getattr(item, "content", None), self._known.get(id(item))
        if known is None or known[1] is not content:
            known = (item, content, read_message(item))
            if content is not None:  # else a change to it could not be told
                self._known[id(item)] = known
        return known[2]


def read_messages(items: Iterable[Any]) -> list[Message]:
    return with_tool_names(map(read_message, items))


def read_message(item: Any) -> Message:
    """Raises ValueError for something that is no message."""
    if isinstance(item, Message):
        return item
    # Slow to import, and every command loads this module.
    from langchain_core.messages import BaseMessage, convert_to_messages

    if not isinstance(item, BaseMessage):
        try:
            (item,) = convert_to_messages([item])
        except (NotImplementedError, KeyError, TypeError, AttributeError) as error:
            raise ValueError(f"not a message: {error}") from error
    # Fields are read from __dict__, since a missing attribute is slow on a pydantic model.
    fields = item.__dict__
    role = _ROLES.get(fields.get("role") or item.type.removesuffix("MessageChunk").lower())
    text, images = read_content(item.content)
    if isinstance(item.content, list):
        linked = (b for b in item.content if media_kind(b) == "image" and not inline_image(b))
        images += tuple(_LINKED for _ in linked)
    name, attached = (item.name or "") if role == "tool" else "", ""
    # LangChain's and deepagents' middleware marks the messages that it writes, such as summaries.
    if role in ("user", "system") and (writer := item.additional_kwargs.get("lc_source")):
        role, name = "delegate", str(writer)
    if role == "user" and isinstance(item.content, list):
        words, _ = read_content([block for block in item.content if _is_text(block)])
        attached, _ = read_content([block for block in item.content if not _is_text(block)])
        text = "\n".join(filter(None, [words, attached]))
    calls = fields.get("tool_calls") or ()
    return Message(
        role=role or "delegate",
        text=text,
        name=name,
        tool_call_id=fields.get("tool_call_id") or "",
        tool_calls=tuple(
            {"id": call.get("id"), "name": call["name"], "args": plain(call["args"])}
            for call in calls
        ),
        images=images,
        failed=fields.get("status") == "error",
        attached=attached,
    )


def _is_text(block: Any) -> bool:
    return isinstance(block, str) or block.get("type") in ("text", "input_text")
