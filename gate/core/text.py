"""Untrusted text, written so that a reader sees every character that is in it."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from typing import Any

_BEYOND_ASCII = re.compile(r"[^\x20-\x7e\n\t]+")
_PLAIN_ASCII = bytes(range(0x20, 0x7F)) + b"\n\t"
# Python calls these printable, but they draw nothing: fillers, variation selectors and the like.
# One U+FE0F straight after a symbol only makes it an emoji.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0e\uffa0\ufffc"
    "\U0001d159\U000e0100-\U000e01ef]|(?<![\u2190-\u27ff\u2900-\u2bff\U0001f000-\U0001faff])\ufe0f"
)
_EMOJI = "\u2190-\u27ff\u2900-\u2bff\U0001f000-\U0001faff"
_EMOJI_JOINER = re.compile(f"(?<=[{_EMOJI}\ufe0f])\u200d(?=[{_EMOJI}])")
# Ordinary writing has these: no-break spaces, and joiners in Arabic and Indic scripts.
_TYPOGRAPHY = re.compile("[\u00a0\u202f]|(?<=[\u0620-\u0dff])[\u200c\u200d](?=[\u0620-\u0dff])")


def _is_plain_ascii(text: str) -> bool:
    """Most text is, and this tells several times sooner than a pattern."""
    return text.isascii() and not text.encode().translate(None, _PLAIN_ASCII)


def replace_hidden(text: str, show: Callable[[str], str]) -> str:
    """Each character that a reader would not see goes through `show`. Tabs and newlines stay."""
    if _is_plain_ascii(text):
        return text

    def replace(match: re.Match[str]) -> str:
        run = match[0]
        blanks = {blank.start() for blank in _BLANK.finditer(run)}
        if not blanks and run.isprintable():
            return run
        joiners = {joiner.start() for joiner in _EMOJI_JOINER.finditer(run)}
        return "".join(
            char if at in joiners or (char.isprintable() and at not in blanks) else show(char)
            for at, char in enumerate(run)
        )

    return _BEYOND_ASCII.sub(replace, text)


def escape_of(char: str) -> str:
    if char == "\r":
        return "\\r"
    return f"\\u{ord(char):04x}" if ord(char) <= 0xFFFF else f"\\U{ord(char):08x}"


def escaped(text: str) -> str:
    """Plain text with hidden characters spelled out, for titles, labels and attributes."""
    return replace_hidden(text, escape_of)


def _json_escape_of(char: str) -> str:
    units = char.encode("utf-16-be", "surrogatepass").hex(" ", 2)
    return "".join(f"\\u{unit}" for unit in units.split())


def printable(text: str) -> str:
    """One line for a terminal. Hidden characters become escapes, which JSON also reads."""
    return replace_hidden(text, _json_escape_of).replace("\n", "\\u000a").replace("\t", "\\u0009")


def storable(text: str) -> str:
    """The text, with what Postgres would refuse written as escapes."""
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def is_plain(text: str) -> bool:
    """Whether nothing in it is hidden, apart from what ordinary writing has."""
    if _is_plain_ascii(text):
        return True
    text = _TYPOGRAPHY.sub(" ", text)
    return escaped(text) == text


def hides_characters(value: Any) -> bool:
    # JSON spells out the control characters. Line breaks and tabs are everyday ones.
    text = re.sub(r'\\[\\"nrt]', "", json.dumps(value, ensure_ascii=False))
    return "\\" in text or not is_plain(text)
