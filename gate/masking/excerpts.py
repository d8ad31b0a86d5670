"""As much of a conversation as a judge, a card or a training record may hold."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from gate.core.media import scrub_media
from gate.core.messages import Message
from gate.core.values import as_text, clip
from gate.masking.masker import Masker


def excerpt(messages: Sequence[Message], masker: Masker, limit: int) -> list[Message]:
    """The messages with secrets masked, inline media taken out and each text cut to `limit`."""

    def shorten(call: dict[str, Any]) -> dict[str, Any]:
        args = scrub_media(masker.args(call["name"], call["args"]))
        share = max(limit // len(message.tool_calls), 200)
        return {**call, "args": args if json_size(args) <= share else clip(as_text(args), share)}

    # Calls go first, so that the masker has met their secrets before it reads any text.
    calls = []
    for message in messages:
        calls.append(tuple(map(shorten, message.tool_calls)))
    return [
        replace(message, text=text_excerpt(message.text, masker, limit), tool_calls=shortened)
        for message, shortened in zip(messages, calls, strict=True)
    ]


def text_excerpt(text: str, masker: Masker, limit: int) -> str:
    return clip(scrub_media(masker.text(text)), limit)


def json_size(value: Any) -> int:
    return len(json.dumps(value, ensure_ascii=False))
