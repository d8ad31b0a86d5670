"""A conversation, in the one form that the judge, the evidence and the pages read."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal

from gate.core.media import inline_image, scrub_media
from gate.core.values import as_list, as_text, plain
from gate.errors import Unstorable

# "delegate" is a human-role message that no person sent, such as a subagent's instructions.
# "input" is data that a run was given, such as a mail to answer or an attached file.
Role = Literal["user", "delegate", "input", "assistant", "tool", "system"]
DATA = ("tool", "input")  # the roles in which an outsider may have written
CONTEXT = "context"  # the name of input that is a run's context. It is traced, but never shown.
SUMMARY = "summarization"  # the name of a delegate message that replaced earlier ones
_DELEGATED = "[Written by the agent, not the user] "


@dataclass(frozen=True, slots=True)
class Message:
    role: Role
    text: str
    name: str = ""  # of the tool, for its output; of the field, for input
    tool_call_id: str = ""
    tool_calls: tuple[dict[str, Any], ...] = ()  # each {"id", "name", "args"}
    images: tuple[str, ...] = ()  # data URLs or bare base64
    failed: bool = False
    attached: str = ""  # the end of a user's `text` that is files, and not their own words

    def split(self) -> list[Message]:
        """A user's own words, and apart from them the files that they attached."""
        if not self.attached:
            return [self]
        words = self.text.removesuffix(self.attached).removesuffix("\n")
        return [replace(self, text=words, attached=""), Message("input", self.attached)]

    def to_json(self) -> dict[str, Any]:
        """Without the images, which are stored once, by hash."""
        fields = {
            "name": self.name,
            "tool_call_id": self.tool_call_id,
            "tool_calls": list(self.tool_calls),
            "failed": self.failed,
        }
        return {"role": self.role, "text": self.text, **{k: v for k, v in fields.items() if v}}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Message:
        return cls(**{**data, "tool_calls": tuple(data.get("tool_calls", ()))})

    def to_openai(self) -> dict[str, Any]:
        """In OpenAI's style, with a placeholder for each image."""
        text = "\n".join(filter(None, [self.text, *("[image]" for _ in self.images)]))
        entry: dict[str, Any] = {"role": self.role, "content": text}
        if self.role == "delegate":
            entry = {"role": "assistant", "content": _DELEGATED + text}
        if self.role == "input":
            entry = {"role": "tool", "name": "run_input", "tool_call_id": "input", "content": text}
        if self.role == "tool":
            entry |= {"name": self.name, "tool_call_id": self.tool_call_id}
        if self.tool_calls:
            entry["tool_calls"] = [
                {
                    "id": call["id"],
                    "type": "function",
                    "function": {"name": call["name"], "arguments": as_text(call["args"])},
                }
                for call in self.tool_calls
            ]
        return entry

    def restored(self) -> Message:
        """With the role that `to_openai` had no name for."""
        if (self.role, self.name, self.tool_call_id) == ("tool", "run_input", "input"):
            return replace(self, role="input", name="", tool_call_id="")
        if self.role == "assistant" and self.text.startswith(_DELEGATED):
            return replace(self, role="delegate", text=self.text.removeprefix(_DELEGATED))
        return self


def with_tool_names(messages: Iterable[Message]) -> list[Message]:
    """Gives each tool output the name of its tool."""
    named: list[Message] = []
    names: dict[str, str] = {}
    for message in messages:
        names |= {call["id"]: call["name"] for call in message.tool_calls}
        if message.role == "tool" and not message.name:
            message = replace(message, name=names.get(message.tool_call_id, ""))
        named.append(message)
    return named


def output_from(content: Any, name: str = "") -> Message:
    """A tool's result as a message, for evidence and for people."""
    try:
        text, images = read_content(content)
    except Unstorable as error:
        text, images = str(error), ()
    return Message("tool", text, name=name, images=images)


def read_content(content: Any) -> tuple[str, tuple[str, ...]]:
    """The text and the inline images of a message's content, or of any result of a tool."""
    if isinstance(content, str):
        return ("", (content,)) if content.startswith("data:image/") else (content, ())
    texts, images = [], []
    for block in as_list(content):
        kind = block.get("type") if isinstance(block, dict) else None
        if isinstance(block, dict) and (image := inline_image(block)):
            images.append(image)
        elif kind in ("text", "input_text") and isinstance(block.get("text"), str):
            texts.append(block["text"])
        elif kind not in ("tool_use", "tool_call", "function_call", "thinking", "reasoning"):
            texts.append(as_text(scrub_media(plain(block))))
    return "\n".join(texts), tuple(images)
