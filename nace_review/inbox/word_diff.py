"""Two texts as a diff, line by line and then word by word. No changed line is folded."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from django.utils.html import format_html
from django.utils.safestring import SafeString

from gate.core.text import counted
from nace_review.inbox.diff import CONTEXT_LINES, shared
from nace_review.inbox.text import visible

MAX_MATCHED = 400  # lines, or words of one changed stretch: matching is cubic at worst
MAX_WORD_DIFFS = 50
LONG_RUN = 240  # characters with no change, within a line
_WORD = re.compile(r"\w+|\n|[^\S\n]+|\S")
Opcode = tuple[str, int, int, int, int]


def word_diff(before: str, after: str) -> SafeString:
    old, new = (text.split("\n") if text else [] for text in (before, after))
    html: list[str] = []
    for number, (tag, i, j, k, m) in enumerate(_opcodes(old, new)):
        if tag == "equal":
            html += _unchanged(old[i:j], first=not i + k, last=(j, m) == (len(old), len(new)))
        else:
            html += _changed(old[i:j], new[k:m], by_word=number < 2 * MAX_WORD_DIFFS)
    return SafeString("".join(html))


def _opcodes(old: Sequence[str], new: Sequence[str]) -> list[Opcode]:
    start = shared(old, new)
    end = shared(old[start:][::-1], new[start:][::-1])
    a, b = old[start : len(old) - end], new[start : len(new) - end]
    middle: Sequence[Opcode] = [("replace", 0, len(a), 0, len(b))]
    if max(len(a), len(b)) <= MAX_MATCHED:
        middle = SequenceMatcher(None, a, b).get_opcodes()
    found = [
        ("equal", 0, start, 0, start),
        *((tag, i + start, j + start, k + start, m + start) for tag, i, j, k, m in middle),
        ("equal", len(old) - end, len(old), len(new) - end, len(new)),
    ]
    return [each for each in found if each[1] < each[2] or each[3] < each[4]]


def _changed(old: list[str], new: list[str], *, by_word: bool) -> Iterator[str]:
    sides = [_WORD.findall("\n".join(lines)) for lines in (old, new)]
    opcodes = _opcodes(*sides) if by_word and old and new else []
    for side, (tag, style, lines) in enumerate((("del", "del", old), ("ins", "add", new))):
        html = "" if opcodes else visible("\n".join(lines))
        for kind, *bounds in opcodes:
            text = "".join(sides[side][bounds[2 * side] : bounds[2 * side + 1]])
            if kind == "equal":
                html += _shortened(text)
            else:
                marked = (part and f"<mark>{visible(part)}</mark>" for part in text.split("\n"))
                html += "\n".join(marked)
        for line in html.split("\n") if lines else ():
            yield f'<{tag} class="diff-{style}">{line}</{tag}>'


def _shortened(text: str) -> str:
    """So that the change in a very long line is in sight."""
    if len(text) <= 2 * LONG_RUN or "\n" in text:
        return visible(text)
    keep = LONG_RUN // 2
    gap = f"⋯ {counted(len(text) - 2 * keep, 'unchanged character')} ⋯"
    return format_html(
        '{}<i class="gap">{}</i>{}', visible(text[:keep]), gap, visible(text[-keep:])
    )


def _unchanged(lines: list[str], *, first: bool, last: bool) -> Iterator[str]:
    head, tail = CONTEXT_LINES * (not first), len(lines) - CONTEXT_LINES * (not last)
    if tail - head <= CONTEXT_LINES:
        yield _same(lines)
        return
    yield _same(lines[:head])
    label, hidden = counted(tail - head, "unchanged line"), _same(lines[head:tail])
    yield f'<details class="unchanged"><summary>{label}</summary>{hidden}</details>'
    yield _same(lines[tail:])


def _same(lines: list[str]) -> str:
    return "".join(f'<div class="diff-same">{_shortened(line)}</div>' for line in lines)
