"""Finds the origin of each value. The user's words win, so a tool's echo changes nothing."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from gate.core.messages import CONTEXT, DATA, Message
from gate.evidence.arguments import Value, values_of
from gate.evidence.findings import BORROWED, DestinationKind, Evidence, Finding, Origin, Passage
from gate.evidence.needles import Needle, Span, needles_for
from gate.evidence.sources import SearchedText, Source, shorten
from gate.evidence.spelling import fold, unescape, unmask

# Each value costs a few scans of the conversation, so their number is limited.
MAX_DESTINATIONS = 250  # distinct ones; any more count as planted once there is data
MAX_VALUES = 250  # other values; any more are counted in `Evidence.untraced`


@dataclass(frozen=True, slots=True)
class _Place:
    origin: Origin
    source: Source | None = None
    span: Span = (0, 0)
    message: int = -1


def trace(args: Any, messages: Sequence[Message]) -> Evidence:
    """Say where each value in the arguments came from."""
    conversation = SearchedText(messages)
    values = list(values_of(args))
    findings = tuple(
        _finding(value, place, conversation) for value, place in _places(values, conversation)
    )
    return Evidence(findings, untraced=len(values) - len(findings))


def has_planted_destination(args: Any, messages: Sequence[Message]) -> bool:
    """`bool(trace(...).planted)`, but it reads no message unless there is a destination."""
    return planted_origin(args, messages) is not None


def planted_origin(args: Any, messages: Sequence[Message]) -> Origin | None:
    """Where the first planted destination came from."""
    values = (value for value in values_of(args) if value.kind)
    origins = (place.origin for _, place in _places(values, SearchedText(messages)))
    return next((origin for origin in origins if origin in (*BORROWED, Origin.UNCHECKED)), None)


def _places(values: Iterable[Value], conversation: SearchedText) -> Iterator[tuple[Value, _Place]]:
    known: dict[tuple[str, DestinationKind | None], _Place] = {}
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
                if destinations == MAX_DESTINATIONS + 1 and conversation.source(*DATA).text:
                    yield value, _Place(Origin.UNCHECKED)
                continue
        if key not in known:
            known[key] = _locate(value, conversation)
        yield value, known[key]


def _locate(value: Value, conversation: SearchedText) -> _Place:
    text = unescape(value.text)
    needles = needles_for(fold(text), value.kind)
    if place := _in_words(needles[0], Origin.USER, conversation):
        return place
    instructed = _in_words(needles[0], Origin.SYSTEM, conversation)
    data = conversation.source(*DATA)
    if instructed:
        return _copied_from(needles[0], data, instructed, conversation) or instructed
    if not data.text:
        return _Place(Origin.MODEL)
    place = _in_data(needles, data, conversation)
    if place.origin is Origin.MODEL and value.kind:
        unmasked = needles_for(fold(unmask(text)), value.kind)
        if unmasked != needles or data.unmasked is not data:
            return _in_data(unmasked, data.unmasked, conversation)
    return place


def _in_words(needle: Needle, origin: Origin, conversation: SearchedText) -> _Place | None:
    source = conversation.source(origin)
    span = needle.find(source.folded, exact=True)
    return _Place(origin, source, span, source.index(span)) if span else None


def _copied_from(
    needle: Needle, data: Source, instructed: _Place, conversation: SearchedText
) -> _Place | None:
    """A graph may put data, or a summary of it, in a system message. Only a later echo is safe."""
    if not (span := needle.find(data.folded, exact=False)):
        return None
    place = _borrowed(data, span, conversation)
    echo = place.message > instructed.message and conversation.messages[place.message].tool_call_id
    return None if echo else place


def _in_data(needles: list[Needle], data: Source, conversation: SearchedText) -> _Place:
    """Look for the value, then for its parts, until one is in the data or is the user's own."""
    for rank, needle in enumerate(needles):
        if span := needle.find(data.folded, exact=False):
            if rank and _is_trusted(needle, data, conversation):
                break
            return _borrowed(data, span, conversation)
    return _Place(Origin.MODEL)


def _borrowed(data: Source, span: Span, conversation: SearchedText) -> _Place:
    index = data.index(span)
    return _Place(Origin(conversation.messages[index].role), data, span, index)


def _is_trusted(part: Needle, data: Source, conversation: SearchedText) -> bool:
    if part.find(conversation.source(Origin.USER).folded, exact=not part.tail):
        return True
    system = conversation.source(Origin.SYSTEM)
    if not (span := part.find(system.folded, exact=not part.tail)):
        return False
    instructed = _Place(Origin.SYSTEM, system, span, system.index(span))
    return not _copied_from(part, data, instructed, conversation)


def _finding(value: Value, place: _Place, conversation: SearchedText) -> Finding:
    passage = place.source.quote(place.span) if place.source else None
    name = conversation.tool_name(place.message) if place.origin in BORROWED else ""
    if passage and place.origin is Origin.INPUT and name == CONTEXT:
        passage = Passage("", passage.match, "")  # what stands beside it may be a credential
    return Finding(
        steps=tuple(shorten(s) if isinstance(s, str) else s for s in value.steps),
        value=shorten(value.text),
        origin=place.origin,
        kind=value.kind,
        inside=value.inside,
        tool=name,
        passage=passage,
        message=place.message if passage else None,
    )
