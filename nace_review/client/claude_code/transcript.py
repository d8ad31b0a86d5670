"""A session's transcript: one JSON object a line, with messages in Anthropic's style."""

from __future__ import annotations

import json
import os
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from gate.core.messages import Message, read_content
from gate.core.values import clip

RECENT = 60  # messages; the server has every earlier result, and the user's words are kept too
MAX_TEXT = 20_000
# The client writes these in the user's role.
_NOT_TYPED = re.compile(
    r"\s*(<(system-reminder|task-notification|teammate-message|(local-command|bash)-(stdout|stderr))"
    r"|\[Request interrupted)"
)


def read(path: str | None) -> tuple[list[Message], int]:
    """The conversation, and how many requests the user has made. There may be no file yet."""
    earlier: deque[Message] = deque(maxlen=RECENT)
    recent: deque[Message] = deque()
    requests = 0
    with suppress(FileNotFoundError), open(os.path.expanduser(path or ""), "rb") as lines:
        for message in (message for line in lines for message in _messages(line)):
            requests += message.role == "user"
            recent.append(replace(message, text=clip(message.text, MAX_TEXT)))
            if len(recent) > RECENT and (oldest := recent.popleft()).role == "user":
                earlier.append(replace(oldest, images=()))
    return [*earlier, *recent], requests


def _messages(line: bytes) -> Iterator[Message]:
    try:
        entry = json.loads(line)
    except ValueError:  # the client is still writing it
        return
    if not isinstance(entry, dict) or entry.get("type") not in ("user", "assistant"):
        return
    content = entry.get("message", {}).get("content") or []
    made_up = any(entry.get(flag) for flag in ("isMeta", "isSidechain", "isCompactSummary"))
    for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
        yield from _read_block(block, entry["type"], made_up)


def _read_block(block: dict[str, Any], role: Any, made_up: bool) -> Iterator[Message]:
    match block.get("type"):
        case "text":
            delegated = role == "user" and (made_up or _NOT_TYPED.match(block["text"]))
            yield Message("delegate" if delegated else role, block["text"])
        case "tool_use":
            call = {"id": block["id"], "name": block["name"], "args": block["input"]}
            yield Message("assistant", "", tool_calls=(call,))
        case "tool_result":
            text, images = read_content(block.get("content") or "")
            failed = bool(block.get("is_error"))
            yield Message("tool", text, "", block["tool_use_id"], images=images, failed=failed)
