"""Untrusted text, shown so that a reader sees every character that is in it."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from html import escape
from typing import Any

from django.utils.safestring import SafeString

_BEYOND_ASCII = re.compile(r"[^\x20-\x7e\n\t]+")
# Python calls these printable, but they draw nothing: fillers, variation selectors and the like.
# One U+FE0F straight after a symbol only makes it an emoji.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0e\uffa0\ufffc"
    "\U0001d159\U000e0100-\U000e01ef]|(?<![\u2190-\u27ff\u2900-\u2bff\U0001f000-\U0001faff])\ufe0f"
)


def _replace_hidden(text: str, show: Callable[[str], str]) -> str:
    def replace(match: re.Match[str]) -> str:
        run = match[0]
        blanks = {blank.start() for blank in _BLANK.finditer(run)}
        if not blanks and run.isprintable():
            return run
        return "".join(
            char if char.isprintable() and at not in blanks else show(char)
            for at, char in enumerate(run)
        )

    return _BEYOND_ASCII.sub(replace, text)


def _escape_of(char: str) -> str:
    if char == "\r":
        return "\\r"
    return f"\\u{ord(char):04x}" if ord(char) <= 0xFFFF else f"\\U{ord(char):08x}"


def escaped(text: str) -> str:
    """Plain text with hidden characters spelled out, for titles, labels and attributes."""
    return _replace_hidden(text, _escape_of)


def visible(text: str) -> SafeString:
    """HTML in which markup is inert and each hidden character is a marked escape."""
    html = _replace_hidden(escape(text), lambda c: f'<span class="esc">{_escape_of(c)}</span>')
    return SafeString(html.replace('</span><span class="esc">', ""))


def json_text(value: Any, *, indent: int | None = 2) -> str:
    """JSON that reads well, and that a browser's form sends back unchanged."""
    text = json.dumps(value, indent=indent, ensure_ascii=False, default=str)
    return _replace_hidden(text, lambda char: json.dumps(char)[1:-1].replace("\x7f", "\\u007f"))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
