"""Takes the large parts out of an event, so that a thread stores each of them once.

A part is an item of a list or a dict in the state, such as a message. Parts are numbered within
their group, which is the name of that list, so a conversation of any length is a range or two.
"""

from __future__ import annotations

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from langchain_core.messages import BaseMessage

from gate.core.text import storable
from gate.process.client.encoding import as_json, encode

Path = tuple[str | int, ...]
SHORT = 200  # characters of a text that stays in its event
DEEPEST = 5  # levels at which a conversation is looked for


class Parts:
    """`known` has the digests of the thread's parts, by group, in the order of their numbers."""

    def __init__(self, known: dict[str, list[str]]) -> None:
        self.new: list[tuple[str, int, str, Any]] = []  # a group, a number, a digest, the JSON
        self._numbers: defaultdict[str, dict[str, int]] = defaultdict(dict)
        for group, digests in known.items():
            self._numbers[group] = {digest: number for number, digest in enumerate(digests)}
        # By a message's identity: the message, so that the identity lasts, its fields, its digest.
        self._seen: dict[int, tuple[BaseMessage, dict[str, Any], str]] = {}

    def split(self, data: Any, state_at: Path | None = None) -> tuple[Any, list[Any]]:
        """The data as JSON with gaps, and for each gap its path, kind, group and ranges."""
        gaps: list[Any] = []

        def walk(value: Any, path: Path) -> Any:
            channel = bool(path) and path[:-1] == state_at
            if kind := _kind_of_channel(value) if channel else _kind_elsewhere(value):
                gaps.append(self.gap(path, kind, str(path[-1]) if channel else "messages", value))
                return None
            if len(path) < DEEPEST and isinstance(value, dict):
                return {key: walk(item, (*path, str(key))) for key, item in value.items()}
            if len(path) < DEEPEST and isinstance(value, list):
                return [walk(item, (*path, place)) for place, item in enumerate(value)]
            return value

        return as_json(walk(data, ())), gaps

    def gap(self, path: Path, kind: str, group: str, value: Any) -> list[Any]:
        items: Iterable[Any] = [value] if kind == "one" else value
        if kind == "dict":
            items = ({key: item} for key, item in value.items())
        group, ranges = storable(group)[:100], [[0, 0]]
        for number in (self._number(group, item) for item in items):
            if ranges[-1][1] == number:
                ranges[-1][1] += 1
            else:
                ranges.append([number, number + 1])
        return [path, kind, group, [each for each in ranges if each[1]]]

    def _number(self, group: str, item: Any) -> int:
        numbers, seen = self._numbers[group], self._seen.get(id(item))
        if seen and seen[1] == vars(item) and seen[2] in numbers:
            return numbers[seen[2]]
        text = encode(item)
        digest = hashlib.blake2b(text, digest_size=12).hexdigest()
        if isinstance(item, BaseMessage):
            self._seen[id(item)] = (item, dict(vars(item)), digest)
        if digest not in numbers:
            numbers[digest] = len(numbers)
            self.new.append((group, numbers[digest], digest, json.loads(text)))
        return numbers[digest]


def _kind_of_channel(value: Any) -> str:
    if isinstance(value, list | dict):
        return "" if not value else "list" if isinstance(value, list) else "dict"
    short = isinstance(value, str) and len(value) < SHORT
    return "" if short or isinstance(value, int | float | None) else "one"


def _kind_elsewhere(value: Any) -> str:
    return "list" if isinstance(value, list) and value and isinstance(value[0], BaseMessage) else ""
