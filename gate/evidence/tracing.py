"""Finds the origin of each value. The user's words win, so a tool's echo changes nothing."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from gate.evidence.arguments import Value, values_of
from gate.evidence.findings import Evidence, Finding, Kind, Origin
from gate.evidence.needles import Needle, Span, needles_for
from gate.evidence.sources import Conversation, Source, shorten
from gate.evidence.spelling import fold, unescape, unmask
from gate.messages import Message

# Each value costs a few scans of the conversation, so their number is limited.
MAX_DESTINATIONS = 250  # distinct ones; any more count as planted once a tool has spoken
MAX_VALUES = 250  # other values; any more are counted in `Evidence.untraced`

_TRUSTED = (Origin.USER, Origin.SYSTEM)


@dataclass(frozen=True, slots=True)
class _Place:
    origin: Origin
    source: Source | None = None
    span: Span = (0, 0)


def trace(args: Any, messages: Sequence[Message]) -> Evidence:
    """Say where each value in the arguments came from."""
    conversation = Conversation(messages)
    values = list(values_of(args))
    findings = tuple(
        _finding(value, place, conversation) for value, place in _places(values, conversation)
    )
    return Evidence(findings, untraced=len(values) - len(findings))


def has_planted_destination(args: Any, messages: Sequence[Message]) -> bool:
    """`bool(trace(...).planted)`, but it reads no message unless there is a destination."""
    values = (value for value in values_of(args) if value.kind)
    places = _places(values, Conversation(messages))
    return any(place.origin in (Origin.TOOL, Origin.UNCHECKED) for _, place in places)


def _places(values: Iterable[Value], conversation: Conversation) -> Iterator[tuple[Value, _Place]]:
    known: dict[tuple[str, Kind | None], _Place] = {}
    others = destinations = repeats = 0
    for value in values:
        key = (value.text, value.kind)
        if not value.kind:
            others += 1
            if others > MAX_VALUES:
                continue
        elif key in known:
            repeats += 1
            if repeats > MAX_VALUES:
                continue
        else:
            destinations += 1
            if destinations > MAX_DESTINATIONS:
                if destinations == MAX_DESTINATIONS + 1 and conversation.source("tool").text:
                    yield value, _Place(Origin.UNCHECKED)
                continue
        if key not in known:
            known[key] = _locate(value, conversation)
        yield value, known[key]


def _locate(value: Value, conversation: Conversation) -> _Place:
    text = unescape(value.text)
    needles = needles_for(fold(text), value.kind)
    for origin in _TRUSTED:
        source = conversation.source(origin)
        if span := needles[0].find(source.folded, exact=True):
            return _Place(origin, source, span)
    tools = conversation.source("tool")
    if not tools.text:
        return _Place(Origin.MODEL)
    place = _in_output(needles, tools, conversation)
    if place.origin is Origin.MODEL and value.kind:
        unmasked = needles_for(fold(unmask(text)), value.kind)
        if unmasked != needles or tools.unmasked is not tools:
            return _in_output(unmasked, tools.unmasked, conversation)
    return place


def _in_output(needles: list[Needle], tools: Source, conversation: Conversation) -> _Place:
    """Look for the value, then for its parts, until one is a tool's or the user's own."""
    for rank, needle in enumerate(needles):
        if span := needle.find(tools.folded, exact=False):
            if rank and any(_mentions(conversation.source(o), needle) for o in _TRUSTED):
                break
            return _Place(Origin.TOOL, tools, span)
    return _Place(Origin.MODEL)


def _mentions(source: Source, part: Needle) -> bool:
    return part.find(source.folded, exact=not part.tail) is not None


def _finding(value: Value, place: _Place, conversation: Conversation) -> Finding:
    index, passage = place.source.quote(place.span) if place.source else (None, None)
    return Finding(
        steps=tuple(shorten(s) if isinstance(s, str) else s for s in value.steps),
        value=shorten(value.text),
        origin=place.origin,
        kind=value.kind,
        inside=value.inside,
        tool=conversation.tool_name(index)
        if index is not None and place.origin is Origin.TOOL
        else "",
        passage=passage,
        message=index,
    )
