"""As much of a conversation as a judge, a card or a training record may hold."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from gate.core.media import scrub_media
from gate.core.messages import Message
from gate.core.values import as_text, clip
from gate.masking.masker import Masker

# Each of a message's calls quotes that message, so a masker's latest excerpts are kept: by their
# limit, with its version then. Beside each is its original, so that the identity lasts.
_Made = dict[int, tuple[Message, Message]]
_latest: WeakKeyDictionary[Masker, dict[int, tuple[object, _Made]]] = WeakKeyDictionary()


def excerpt(messages: Sequence[Message], masker: Masker, limit: int) -> list[Message]:
    """The messages with secrets masked, inline media taken out and each text cut to `limit`."""
    by_limit = _latest.setdefault(masker, {})
    version, made = by_limit.get(limit, (None, {}))
    # Calls go first, so that the masker has met their secrets before it reads any text.
    for message in messages:
        if id(message) not in made or version != masker.version:
            for call in message.tool_calls:
                masker.marked(call["name"], call["args"])
    before, version = version, masker.version
    known = made if before == version else {}
    made = {id(m): known.get(id(m)) or (m, _shortened(m, masker, limit)) for m in messages}
    by_limit[limit] = version, made
    return [made[id(message)][1] for message in messages]


def _shortened(message: Message, masker: Masker, limit: int) -> Message:
    def shorten(call: dict[str, Any]) -> dict[str, Any]:
        args = scrub_media(masker.args(call["name"], call["args"]))
        share = max(limit // len(message.tool_calls), 200)
        return {**call, "args": args if json_size(args) <= share else clip(as_text(args), share)}

    calls = tuple(map(shorten, message.tool_calls))
    return replace(message, text=text_excerpt(message.text, masker, limit), tool_calls=calls)


def text_excerpt(text: str, masker: Masker, limit: int) -> str:
    return clip(scrub_media(masker.text(text)), limit)


def json_size(value: Any) -> int:
    return len(json.dumps(value, ensure_ascii=False))
