"""Masks secret arguments, and their values wherever else they turn up."""

from __future__ import annotations

import glob
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any

MASK = "••••••"
SHORTEST = 3  # a shorter value is masked as an argument, but not hunted for in text
_MARKS = re.compile(r'"format": "password"|"(writeOnly|secret|x-secret)": true')


def schema_secrets(tool: str, schema: Mapping[str, Any]) -> tuple[str, ...]:
    """Patterns, in the form of a policy's `secret` list, for what a JSON Schema marks secret."""

    def paths(node: Any, path: str, followed: tuple[str, ...]) -> Iterator[str]:
        if not isinstance(node, Mapping):
            return
        if node.get("format") == "password" or any(
            node.get(mark) is True for mark in ("writeOnly", "secret", "x-secret")
        ):
            yield path
        if isinstance(ref := node.get("$ref"), str) and followed.count(ref) < 2:
            known = schema.get("$defs") or schema.get("definitions") or {}
            # A model that holds itself: the star stands for every further level.
            deeper = f"{path}*" if ref in followed else path
            yield from paths(known.get(ref.rpartition("/")[2]), deeper, (*followed, ref))
        for name, child in (node.get("properties") or {}).items():
            yield from paths(child, f"{path}.{glob.escape(name)}", followed)
        yield from paths(node.get("additionalProperties"), f"{path}.*", followed)
        for part in ("anyOf", "oneOf", "allOf", "prefixItems"):
            for child in node.get(part) or ():
                yield from paths(child, path, followed)
        yield from paths(node.get("items"), path, followed)

    if not _MARKS.search(json.dumps(schema)):  # most have none, and references can be many
        return ()
    return tuple(dict.fromkeys(paths(schema, glob.escape(tool), ())))


class Masker:
    """Patterns are globs over `tool.argument.nested`; positions in a list are not named."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self.patterns = tuple(patterns)
        self._values: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self.patterns)

    def include(self, patterns: Iterable[str]) -> None:
        self.patterns = tuple(dict.fromkeys((*self.patterns, *patterns)))

    def args(self, tool: str, args: Any) -> Any:
        """The arguments with their secrets masked. `text` masks those values from now on."""
        return self.text(self._by_path(args, tool)) if self else args

    def text(self, value: Any) -> Any:
        """Plain JSON, with each secret seen so far masked in all of its strings."""
        if not self._values:
            return value
        if isinstance(value, str):
            for secret in sorted(self._values, key=len, reverse=True):
                value = value.replace(secret, MASK)
            return value
        if isinstance(value, dict):
            return {key: self.text(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.text(item) for item in value]
        return value

    def _by_path(self, value: Any, path: str, top: bool = True) -> Any:
        if not top and value is not None and any(fnmatchcase(path, p) for p in self.patterns):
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
            self._values.update((text, *(form[1:-1] for form in escaped)))


def unmask(edited: Any, shown: Any, real: Any) -> Any:
    """Puts the real values back wherever an edit left the masked ones as they were shown."""
    if isinstance(edited, dict) and isinstance(shown, dict):
        return {k: unmask(v, shown[k], real[k]) if k in shown else v for k, v in edited.items()}
    if isinstance(edited, list) and isinstance(shown, list) and len(edited) == len(shown):
        return list(map(unmask, edited, shown, real))
    return real if isinstance(edited, str) and edited == shown else edited
