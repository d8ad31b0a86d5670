"""A conversation, in the one form that the judge, the evidence and the pages read."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

# "delegate" is a human-role message that no person sent, such as a subagent's instructions.
Role = Literal["user", "delegate", "assistant", "tool", "system"]


@dataclass(frozen=True, slots=True)
class Message:
    role: Role
    text: str
    name: str = ""  # of the tool, for its output
    tool_call_id: str = ""
    tool_calls: tuple[dict[str, Any], ...] = ()  # each {"id", "name", "args"}
    images: tuple[str, ...] = ()  # data URLs or bare base64
    failed: bool = False
