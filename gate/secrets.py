"""Masks secret arguments, and their values wherever else they turn up."""

from __future__ import annotations

import glob
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import quote, quote_plus

MASK = "••••••"
SHORTEST = 3  # a shorter value is masked as an argument, but not hunted for in text
FEW = 500  # values; searching a text for each is then quicker than cutting it into pieces
# A quick test of a schema's JSON text. Postgres reads this pattern too.
MARKS = re.compile('"format": ?"password"|"(writeOnly|secret|x-secret)": ?true')


def schema_secrets(tool: str, schema: Mapping[str, Any], under: str = "") -> tuple[str, ...]:
    """Patterns, in the form of a policy's `secret` list, for what a JSON Schema marks secret.

    With `under`, the schema is that one argument's.
    """

    def paths(node: Any, path: str, followed: tuple[str, ...]) -> Iterator[str]:
        if not isinstance(node, Mapping):
            return
        if node.get("format") == "password" or any(
            node.get(mark) is True for mark in ("writeOnly", "secret", "x-secret")
        ):
            yield path
        if isinstance(ref := node.get("$ref"), str) and followed.count(ref) < 2:
            known = _part(schema, "$defs", dict) or _part(schema, "definitions", dict)
            # A model that holds itself: the star stands for every further level.
            deeper = f"{path}*" if ref in followed else path
            yield from paths(known.get(ref.rpartition("/")[2]), deeper, (*followed, ref))
        for name, child in _part(node, "properties", dict).items():
            yield from paths(child, f"{path}.{glob.escape(name)}", followed)
        yield from paths(node.get("additionalProperties"), f"{path}.*", followed)
        for part in ("anyOf", "oneOf", "allOf", "prefixItems"):
            for child in _part(node, part, list):
                yield from paths(child, path, followed)
        yield from paths(node.get("items"), path, followed)

    if not MARKS.search(json.dumps(schema)):  # most have none, and references can be many
        return ()
    root = glob.escape(f"{tool}.{under}" if under else tool)
    return tuple(dict.fromkeys(paths(schema, root, ())))


def _part(node: Mapping[str, Any], key: str, kind: type) -> Any:
    """A tool may declare any JSON as its schema, and a malformed part marks nothing."""
    return found if isinstance(found := node.get(key), kind) else kind()


class Masker:
    """Patterns are globs over `tool.argument.nested`; positions in a list are not named."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self.patterns = tuple(patterns)
        self.met = False  # whether it has come across any secret
        self._values: set[str] = set()
        self._by_piece: dict[str, list[str]] = {}  # each value under one of its rarer pieces

    def __bool__(self) -> bool:
        return bool(self.patterns)

    def include(self, patterns: Iterable[str]) -> None:
        self.patterns = tuple(dict.fromkeys((*self.patterns, *patterns)))

    def args(self, tool: str, args: Any) -> Any:
        """The arguments with their secrets masked. `text` masks those values from now on."""
        return self.text(self.marked(tool, args))

    def marked(self, tool: str, args: Any) -> Any:
        """As `args`, but a secret's value is left wherever no pattern names the place."""
        return self._by_path(args, tool) if self else args

    def text(self, value: Any) -> Any:
        """Plain JSON, with each secret seen so far masked in all of its strings."""
        if not self._values:
            return value
        if isinstance(value, str):
            for secret in sorted(self._suspects(value), key=len, reverse=True):
                value = value.replace(secret, MASK)
            return value
        if isinstance(value, dict):
            return {key: self.text(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.text(item) for item in value]
        return value

    def finished(self, text: str) -> tuple[str, str]:
        """Of text still being written: what can be shown, and an end that may begin a secret."""
        text = self.text(text)
        starts = (
            start
            for secret in self._values
            for start in range(max(len(text) - len(secret) + 1, 0), len(text))
            if secret.startswith(text[start:])
        )
        cut = min(starts, default=len(text))
        return text[:cut], text[cut:]

    def _by_path(self, value: Any, path: str, top: bool = True) -> Any:
        if not top and value is not None and any(_names(each, path) for each in self.patterns):
            self.met = True
            self._learn(value)
            return MASK
        if isinstance(value, dict):
            return {k: self._by_path(v, f"{path}.{k}", top=False) for k, v in value.items()}
        if isinstance(value, list):
            return [self._by_path(item, path) for item in value]
        return value

    def _learn(self, value: Any) -> None:
        if isinstance(value, dict | list):
            for item in value.values() if isinstance(value, dict) else value:
                self._learn(item)
        elif value is not None and not isinstance(value, bool) and len(str(value)) >= SHORTEST:
            text = str(value)
            escaped = (json.dumps(text), json.dumps(text, ensure_ascii=False), repr(text))
            # As in a link, which an HTTP client's error quotes.
            quoted = (how(text, errors="replace") for how in (quote, quote_plus))
            for form in {text, *(form[1:-1] for form in escaped), *quoted} - self._values:
                pieces = _pieces(form[-24:])
                piece = min(pieces, key=lambda each: len(self._by_piece.get(each, ())))
                self._by_piece.setdefault(piece, []).append(form)
                self._values.add(form)

    def _suspects(self, text: str) -> Iterable[str]:
        """The values that the text may hold. A batch of payments can bring thousands."""
        if len(self._values) <= FEW:
            return self._values
        return [value for piece in set(_pieces(text)) for value in self._by_piece.get(piece, ())]


def _pieces(text: str) -> Iterator[str]:
    return (text[start : start + SHORTEST] for start in range(len(text) - SHORTEST + 1))


def _names(pattern: str, path: str) -> bool:
    """People write `cards.*.pin` for a list, whose positions a path leaves out."""
    return fnmatchcase(path, pattern) or fnmatchcase(path, pattern.replace(".*.", "."))


def count_masks(value: Any) -> int:
    return json.dumps(value, ensure_ascii=False).count(MASK)


def unmask(edited: Any, shown: Any, real: Any) -> Any:
    """Puts the real values back wherever an edit left the masked ones as they were shown."""
    if isinstance(edited, dict) and isinstance(shown, dict):
        return {k: unmask(v, shown[k], real[k]) if k in shown else v for k, v in edited.items()}
    if isinstance(edited, list) and isinstance(shown, list) and len(edited) == len(shown):
        if shown != real and any(_moved(*pair, shown) for pair in zip(edited, shown, strict=True)):
            return edited  # by their places, items would get each other's secrets
        return list(map(unmask, edited, shown, real))
    return real if isinstance(edited, str) and edited == shown else edited


def _moved(item: Any, before: Any, all_before: list[Any]) -> bool:
    """Whether an item of a list is more like another than like the one that had its place."""

    def likeness(other: Any) -> int:
        if isinstance(item, dict) and isinstance(other, dict):
            return sum(key in other and other[key] == value for key, value in item.items())
        return int(item == other)

    return item != before and max(map(likeness, all_before)) > likeness(before)
