"""Undoes the ways in which one value can be written differently."""

from __future__ import annotations

import html
import re
import unicodedata
from urllib.parse import unquote

_BACKSLASHES = re.compile(r"\\\\+")
_FOLDED_LINE = re.compile(r"\\\r?\n[ \t]*")
_CODE_POINT = re.compile(
    r"\\(?:u(d[89ab][0-9a-f]{2})\\u(d[c-f][0-9a-f]{2})|u([0-9a-f]{4})|x([0-9a-f]{2}))",
    re.I,
)
_SHORT_ESCAPES = {
    "n": "\n",
    "t": "\t",
    "r": "\r",
    "/": "/",
    '"': '"',
    "'": "'",
    " ": " ",
}
_INVISIBLE = re.compile("[\u00ad\u034f\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f\ufeff]")
_TAG = re.compile("[\U000e0020-\U000e007e]")  # invisible twins of ASCII, which models can read
_NAME_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


def unescape(text: str) -> str:
    """Decode the backslash escapes of JSON, YAML and Python, however often they were applied."""
    if "\\" not in text:
        return text
    text = _FOLDED_LINE.sub("", _BACKSLASHES.sub(r"\\", text))
    for letter, character in _SHORT_ESCAPES.items():
        if "\\" not in text:
            return text
        text = text.replace("\\" + letter, character)
    return _CODE_POINT.sub(_character, text)


def _character(match: re.Match[str]) -> str:
    if match[1]:
        return bytes.fromhex(match[1] + match[2]).decode("utf-16-be")
    return chr(int(match[3] or match[4], 16))


def unmask(text: str) -> str:
    """Decode entities and percent escapes; drop invisible characters and typographic variants."""
    text = unquote(html.unescape(text))
    if text.isascii():
        return text
    text = _TAG.sub(lambda tag: chr(ord(tag[0]) - 0xE0000), _INVISIBLE.sub("", text))
    # One character at a time: normalising a long run of combining marks takes quadratic time.
    return text.translate({ord(c): unicodedata.normalize("NFKC", c) for c in set(text)})


def fold(text: str) -> str:
    """Lower case, with every character left at its index."""
    return text.replace("\u0130", "i").lower()


def name_words(name: str) -> list[str]:
    """The words of a snake_case or camelCase name."""
    return [word.lower() for word in _NAME_WORD.findall(name)]
