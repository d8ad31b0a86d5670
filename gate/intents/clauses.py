"""The places at which one request in a text may end and the next begin."""

from __future__ import annotations

import re
from typing import NamedTuple

_NEW_MATTER = (
    r"also|plus|as well as|along with|in addition(?: to that)?|additionally|besides(?: that)?"
    r"|furthermore|moreover|on top of that|by the way|btw|meanwhile|separately|lastly|finally"
    r"|secondly|(?:one|an)\s?(?:more|other|last) (?:thing|question|request)"
    r"|(?:while|when|once) (?:you|we|i|that)(?:'?re| are|'?m| am|'?s| is) (?:at it|there|here|done)"
)
_JOINS = rf"{_NEW_MATTER}|and|then|but|or|so|oh|after(?:wards?| that| which)|followed by"
# A point, a comma or a colon parts nothing inside a number, an address or a time.
_MARKS = r"[.,:](?=\s|$)|[?!;\n…—。？！；，]|(?<!\S)(?:[-–&+/*•]|\d[.)])(?=\s)|\.\.\."
_BREAK = re.compile(rf"(?<![\w'-])(?:{_JOINS})(?![\w'-])|{_MARKS}", re.IGNORECASE)
_CHANGE = re.compile(rf"\b(?:{_NEW_MATTER})\b", re.IGNORECASE)
_WORD = re.compile(r"\w")
_OPENING = re.compile(
    r"\s+(?=(?:please|i|what|whats|when|where|why|how|who|which|can|could|would|will|is|are|do|does"
    r"|did|tell|let|show|give|help|find|check|send)\b)",
    re.IGNORECASE,
)
_BACK = re.compile(
    r"\d|\b(?:yes|yeah|yep|no|nope|ok|okay|sure|correct|right|go ahead|please do|never mind"
    r"|it|that|this|them|those|these|one|same|both|neither)\b",
    re.IGNORECASE,
)
LONGEST_REPLY = 8  # words
SHORTEST = 12  # characters on each side of a break that nothing marks


class Span(NamedTuple):
    start: int
    end: int

    def of(self, text: str) -> str:
        return text[self.start : self.end]


def pieces(text: str) -> list[Span]:
    """More than there are clauses: the classifier decides which of them belong together."""
    found, start = [], 0
    for end, after in [*(each.span() for each in _BREAK.finditer(text)), (len(text), 0)]:
        piece = text[start:end]
        if _WORD.search(piece):
            found.append(Span(end - len(piece.lstrip()), start + len(piece.rstrip())))
        start = after
    if not found and text.strip():
        return [Span(len(text) - len(text.lstrip()), len(text.rstrip()))]
    return found


def changes_subject(between: str) -> bool:
    return bool(_CHANGE.search(between))


def refers_back(text: str) -> bool:
    """Whether it reads as a short reply, such as "yes, that one" or "5512"."""
    return len(text.split()) <= LONGEST_REPLY and bool(_BACK.search(text))


def halves(text: str, span: Span) -> list[tuple[Span, Span]]:
    """The ways to part two requests that run on with nothing between them."""
    gaps = (each.span() for each in _OPENING.finditer(text, span.start + SHORTEST, span.end))
    inner = (gap for gap in gaps if span.end - gap[1] >= SHORTEST)
    return [(Span(span.start, end), Span(start, span.end)) for end, start in inner]
