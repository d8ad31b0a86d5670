"""Finds known secrets in a text, in a time that does not grow with their number."""

from __future__ import annotations

import json
import re
from bisect import bisect_right
from collections.abc import Iterator
from os.path import commonprefix
from urllib.parse import quote, quote_plus

from gate.masking.credentials import Span

FEW = 200  # values; searching a text for each is then quicker than looking up each of its places
HEAD = 8  # characters, by which a place that may begin a value is known
LONG = 4096  # characters; each longer value is searched for by itself
_NEEDS_NO_ESCAPES = re.compile(r"[\w.~-]+", re.ASCII)


class KnownValues:
    """Threads may share it, since nothing in it is ever removed or reordered."""

    def __init__(self) -> None:
        self._added: set[str] = set()
        self._forms: list[str] = []
        self._long: list[str] = []
        self._heads: dict[int, set[str]] = {}  # by their length
        self._sorted: tuple[list[str], int] = ([], 0)

    def __len__(self) -> int:
        return len(self._forms)

    def add(self, value: str) -> None:
        if value in self._added:
            return
        for form in _forms_of(value):
            head = form[:HEAD]
            self._heads.setdefault(len(head), set()).add(head)
            if len(form) > LONG:
                self._long.append(form)
            self._forms.append(form)
        self._added.add(value)

    def places(self, text: str) -> list[Span]:
        if len(self._forms) <= FEW:
            return _places_of_each(self._forms, text)
        (forms, longest), spans = self._in_order(), _places_of_each(self._long, text)
        reach = min(longest, LONG)
        for width, heads in list(self._heads.items()):
            starts = range(len(text) - width + 1)
            for start in [each for each in starts if text[each : each + width] in heads]:
                if length := _longest_prefix(forms, text[start : start + reach]):
                    spans.append((start, start + length))
        return spans

    def safe_cut(self, text: str, cut: int) -> int:
        """The last place, up to `cut`, that is in no value, whatever is added to the text."""
        forms, longest = self._in_order()
        start = cut - 1
        while start >= 0 and cut - start < longest:
            rest = text[start : start + longest]
            after = bisect_right(forms, rest)
            unfinished = after < len(forms) and forms[after].startswith(rest)
            if unfinished or start + _longest_prefix(forms, rest) > cut:
                cut = start
            start -= 1
        return cut

    def _in_order(self) -> tuple[list[str], int]:
        """The forms, sorted, and the length of the longest."""
        forms, longest = found = self._sorted
        if new := self._forms[len(forms) :]:
            found = self._sorted = sorted(forms + new), max(longest, *map(len, new))
        return found


def _forms_of(value: str) -> set[str]:
    """As it is written in JSON, in Python, and in a link, which an HTTP client's error quotes."""
    if _NEEDS_NO_ESCAPES.fullmatch(value):
        return {value}
    escaped = (json.dumps(value), json.dumps(value, ensure_ascii=False), repr(value))
    quoted = (how(value, errors="replace") for how in (quote, quote_plus))
    return {value, *(form[1:-1] for form in escaped), *quoted}


def _places_of_each(forms: list[str], text: str) -> list[Span]:
    return [span for form in forms if form in text for span in _places_of(form, text)]


def _places_of(form: str, text: str) -> Iterator[Span]:
    end = 0
    while (start := text.find(form, end)) >= 0:
        end = start + len(form)
        yield start, end


def _longest_prefix(in_order: list[str], text: str) -> int:
    """The length of the longest string that the text starts with, or 0."""
    while text and (place := bisect_right(in_order, text)):
        before = in_order[place - 1]
        if text.startswith(before):
            return len(before)
        # Any other that the text starts with sorts before this one, and so begins it too.
        text = commonprefix([before, text]) if before[0] == text[0] else ""  # noqa: RUF071
    return 0
