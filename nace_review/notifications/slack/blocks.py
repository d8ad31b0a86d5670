"""Slack's Block Kit, for messages and dialogs.

Text that an agent, a tool or a user wrote goes only into `rich_text`, which Slack does not parse.
Its clients make links even in `plain_text`.
"""

from __future__ import annotations

from datetime import datetime
from typing import Any

from gate.core.text import escaped

Block = dict[str, Any]
FIELD = "field"  # a dialog's one input


def text(words: str, **style: bool) -> Block:
    return {"type": "text", "text": escaped(words)} | ({"style": style} if style else {})


def link(url: str, label: str) -> Block:
    return {"type": "link", "url": url, "text": label}


def paragraph(*parts: Block) -> Block:
    return {"type": "rich_text", "elements": [{"type": "rich_text_section", "elements": parts}]}


def code(words: str) -> Block:
    listing = {"type": "rich_text_preformatted", "elements": [text(words)]}
    return {"type": "rich_text", "elements": [listing]}


def footer(url: str, deadline: datetime | None) -> Block:
    line = f"<{url}|Open the card>"
    if deadline:
        shown = "{date_short_pretty} at {time}"  # in the reader's time zone
        line += f" · Expires <!date^{deadline.timestamp():.0f}^{shown}|{deadline:%d %b %H:%M %Z}>"
    return {"type": "context", "elements": [{"type": "mrkdwn", "text": line, "verbatim": True}]}


def button(action: str, label: str, value: str, style: str | None) -> Block:
    made = {"type": "button", "action_id": action, "text": _label(label), "value": value}
    return made | ({"style": style} if style else {})


def field(label: str, *, optional: bool = False, **options: Any) -> Block:
    element = {"type": "plain_text_input", "action_id": FIELD, **options}
    made = {"type": "input", "block_id": FIELD, "label": _label(label), "element": element}
    return made | {"optional": optional}


def dialog(title: str, *blocks: Block, action: str = "", value: str = "") -> Block:
    """With an action, it can be submitted, and `value` then comes back."""
    view = {"type": "modal", "title": _label(title), "blocks": blocks}
    if not action:
        return view
    submit = _label(action.capitalize())
    return view | {"callback_id": action, "private_metadata": value, "submit": submit}


def _label(words: str) -> Block:
    return {"type": "plain_text", "text": words}
