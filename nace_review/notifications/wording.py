"""A notification as a person reads it."""

from __future__ import annotations

import math
import re
from typing import Any

from gate.core.text import counted, escaped
from gate.core.values import as_text
from nace_review.accounts.links import address
from nace_review.notifications.models import Event

LISTED = 10
LONGEST = 200

# Services differ in their markup and in how it is escaped, and most make links of bare addresses.
# So whatever could be markup, a mention or a link becomes its full-width twin.
_ACTIVE = re.compile(r"[<>\[\]*~`@&#|\\]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|\.(?=[^\W\d_]|\d+\.\d)")
_TITLES = {
    Event.HELD: ("call", "waiting for review"),
    Event.DUE: ("call", "about to expire"),
    Event.ASKED: ("question", "waiting for an answer"),
    Event.CALL_HANDED: ("call", "handed over"),
    Event.QUESTION_HANDED: ("question", "handed over"),
    Event.ENDED: ("run", "ended"),
}


def inert(text: str) -> str:
    """Text that an agent wrote, as one line that no service takes for anything but text."""
    line = " ".join(escaped(text[:LONGEST]).split()) + ("…" if len(text) > LONGEST else "")
    return _ACTIVE.sub(lambda found: chr(ord(found[0]) + 0xFEE0), line)


def words_for(
    event: Event, items: list[dict[str, Any]], *, markdown: bool, room: float = math.inf
) -> tuple[str, str]:
    """The title and the body. Fewer items are listed, until the two fit in `room` characters."""
    link = ("[{0}]({0})" if markdown else "{0}").format
    title = title_for(event, len(items))
    for most in range(LISTED, 0, -1):
        body = "\n\n".join(f"{words}\n{link(url)}" for words, url in lines_for(event, items, most))
        if len(f"{title}\r\n{body}") <= room:
            break
    return title, body


def title_for(event: Event, count: int) -> str:
    if event == Event.TEST:
        return "Nace Review: a test"
    noun, state = _TITLES[event]
    return f"Nace Review: {counted(count, noun)} {state}"


def lines_for(
    event: Event, items: list[dict[str, Any]], most: int = LISTED
) -> list[tuple[str, str]]:
    """Each with the address that it leads to."""
    if event == Event.TEST:
        return [("This channel works.", address())]
    lines = [(_addressees(item) + _line(item), item["url"]) for item in items[:most]]
    if rest := len(items[most:]):
        page = "/runs/" if event == Event.ENDED else "/"
        lines.append((f"And {rest:,} more:", address() + page))
    return lines


def _addressees(item: dict[str, Any]) -> str:
    return f"For {inert(names_of(item['to']))}: " if "to" in item else ""


def names_of(assignee: dict[str, Any]) -> str:
    return assignee.get("user") or " or ".join(assignee["groups"])


def _line(item: dict[str, Any]) -> str:
    agent = inert(item.get("agent_name", item["agent"]))  # 0.1.0 queued only the slug
    if "tool" in item:
        args = f" with {inert(as_text(item['args']))}" if "args" in item else ""
        return f"{agent} wants to call {inert(item['tool'])}{args}"
    return f"{agent}: {item['status']}" if "status" in item else f"{agent} has a question"
