"""What differs between two JSON values."""

from __future__ import annotations

import difflib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, Final, Literal

from gate.core.text import counted
from gate.core.values import canonical
from gate.evidence.findings import Path, path_text
from nace_review.inbox.text import json_text


class _Missing(Enum):
    ABSENT = "absent"


ABSENT: Final[Any] = _Missing.ABSENT  # no value at all, where None is JSON's null
CONTEXT_LINES = 2
# Matching lines is quadratic at worst. Past this, the changed stretch is shown whole.
MAX_MATCHED_LINES = 1000


@dataclass(frozen=True, slots=True)
class DiffLine:
    kind: Literal["head", "add", "del", "same"]
    text: str


def identical(one: Any, other: Any) -> bool:
    """Equal in value and type: Python's == takes 1, 1.0 and True for one another."""
    if one is ABSENT or other is ABSENT:
        return one is other
    return canonical(one) == canonical(other)


def diff(before: Any, after: Any, path: Path = ()) -> Iterator[DiffLine]:
    if identical(before, after):
        return
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            yield from diff(before.get(key, ABSENT), after.get(key, ABSENT), (*path, key))
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        for index, (old, new) in enumerate(zip(before, after, strict=True)):
            yield from diff(old, new, (*path, index))
    else:
        yield DiffLine("head", path_text(path) or "value")
        if isinstance(before, str) and isinstance(after, str) and "\n" in before + after:
            yield from _lines(before.split("\n"), after.split("\n"))
        else:
            yield from _lines(_json_lines(before), _json_lines(after))


def _json_lines(value: Any) -> list[str]:
    return [] if value is ABSENT else json_text(value).split("\n")


def _lines(old: list[str], new: list[str]) -> Iterator[DiffLine]:
    if max(len(old), len(new)) > MAX_MATCHED_LINES:
        start = shared(old, new)
        end = shared(old[start:][::-1], new[start:][::-1])
        yield from _unchanged(old[:start])
        yield from (DiffLine("del", line) for line in old[start : len(old) - end])
        yield from (DiffLine("add", line) for line in new[start : len(new) - end])
        yield from _unchanged(old[len(old) - end :])
        return
    for tag, i, j, k, m in difflib.SequenceMatcher(None, old, new).get_opcodes():
        if tag == "equal":
            yield from _unchanged(old[i:j])
        else:
            yield from (DiffLine("del", line) for line in old[i:j])
            yield from (DiffLine("add", line) for line in new[k:m])


def shared(old: Sequence[str], new: Sequence[str]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((n for n, (a, b) in pairs if a != b), min(len(old), len(new)))


def _unchanged(lines: list[str]) -> Iterator[DiffLine]:
    if (skipped := len(lines) - 2 * CONTEXT_LINES) > 1:
        gap = f"⋯ {counted(skipped, 'unchanged line')}"
        lines = [*lines[:CONTEXT_LINES], gap, *lines[-CONTEXT_LINES:]]
    return (DiffLine("same", line) for line in lines)
