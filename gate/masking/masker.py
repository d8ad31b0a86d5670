"""Masks secret arguments, and their values wherever else they turn up."""

from __future__ import annotations

import glob
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from fnmatch import translate
from functools import lru_cache
from typing import Any

from gate.masking import credentials
from gate.masking.values import KnownValues

MASK = "••••••"
SHORTEST = 3  # a shorter value is masked as an argument, but not hunted for in text
LONG = 4096  # characters, from which a text is searched for credentials only once
USUAL = "(usual)"  # among a masker's patterns once it has met an argument with a usual secret name
# A quick test of a schema's JSON text. Postgres reads this pattern too.
MARKS = re.compile('"format": ?"password"|"(writeOnly|secret|x-secret)": ?true')
_SCHEME = re.compile("^(?:bearer|basic|token) ", re.IGNORECASE)
Matcher = Callable[[str], object]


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
    """Masks what its patterns name, and the credentials that `gate.masking.credentials` recognises.

    Patterns are globs over `tool.argument.nested`; positions in a list are not named.
    """

    def __init__(self, patterns: Iterable[str]) -> None:
        self.patterns = tuple(patterns)
        self.met = False  # whether it has come across any secret
        self._values = KnownValues()
        self._phrases: set[str] = set()  # values with a usual name that read as ordinary text
        self._searched: dict[tuple[int, int, int], list[credentials.Span]] = {}

    @property
    def version(self) -> object:
        """Changes whenever it comes to mask more."""
        return self.patterns, len(self._values), len(self._phrases)

    def include(self, patterns: Iterable[str]) -> None:
        self.patterns = tuple(dict.fromkeys((*self.patterns, *patterns)))

    def args(self, tool: str, args: Any) -> Any:
        """The arguments with their secrets masked. `text` masks those values from now on."""
        return self.text(self.marked(tool, args))

    def marked(self, tool: str, args: Any) -> Any:
        """As `args`, but a secret's value is left wherever no pattern or name marks the place."""
        return self._by_path(_matcher(self.patterns), args, tool, "", top=True)

    def blanks(self, tool: str, args: Any) -> bool:
        """Whether the value of a secret argument hides some of an ordinary one."""
        marked = self.marked(tool, args)
        return bool(self._values) and self.text(marked) != Masker(()).text(marked)

    def leaks(self, tool: str, args: Any) -> bool:
        """A mask in an ordinary argument: a secret is on its way out, or it hides a destination."""
        marked = self.marked(tool, args)
        masked = self.text(marked)
        return masked != marked and count_masks(masked) > count_masks(marked)

    def text(self, value: Any, name: str = "") -> Any:
        """Plain JSON, with credentials and each secret seen so far masked in all of its strings."""
        if isinstance(value, dict):
            return {key: self.text(item, _name_of(key, value, name)) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.text(item, name) for item in value]
        if not isinstance(value, str):
            return MASK if self._phrases and self._is_credential(name, value) else value
        if self._is_credential(name, value):
            self.met = True
            return MASK
        spans = self._credentials_in(value) + self._values.places(value)
        self.met = self.met or bool(spans)
        return _without(value, spans) if spans else value

    def finished(self, text: str) -> tuple[str, str]:
        """Of text still being written: what can be shown, and an end that may begin a secret."""
        cut = self._values.safe_cut(text, credentials.unfinished_from(text))
        return self.text(text[:cut]), text[cut:]

    def _credentials_in(self, text: str) -> list[credentials.Span]:
        """One card or ruling masks the same arguments several times. No text is kept for that."""
        if len(text) < LONG:
            return credentials.find_credentials(text, self._phrases)
        key = (len(text), hash(text), len(self._phrases))
        if key not in self._searched:
            self._searched[key] = credentials.find_credentials(text, self._phrases)
        return self._searched[key]

    def _is_credential(self, name: str, value: Any) -> bool:
        """Outside a call's arguments, a sentence under such a name is a label or a complaint."""
        if not (name and credentials.is_named_secret(name, value)):
            return False
        return str(value) in self._phrases or (isinstance(value, str) and " " not in value)

    def _by_path(self, names: Matcher, value: Any, path: str, name: str, top: bool = False) -> Any:
        if not top and value is not None and names(path):
            self.met = True
            self._learn(value)
            return MASK
        if isinstance(value, dict):
            return {
                key: self._by_path(names, item, f"{path}.{key}", _name_of(key, value, name))
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [self._by_path(names, item, path, name, top=True) for item in value]
        if value == MASK or not credentials.is_named_secret(name, value):
            return value
        self._guess(str(value))
        return MASK

    def _guess(self, value: str) -> None:
        """Whoever writes a call can put any text under `password`, to blank it everywhere else."""
        self.met = True
        if USUAL not in self.patterns:
            self.patterns += (USUAL,)
        if value in self._phrases:
            return
        bare = _SCHEME.sub("", value).strip()
        if credentials.is_opaque(bare):
            self._learn(bare)
        self._phrases.add(value)

    def _learn(self, value: Any) -> None:
        if isinstance(value, dict | list):
            for item in value.values() if isinstance(value, dict) else value:
                self._learn(item)
        elif value is not None and not isinstance(value, bool) and len(str(value)) >= SHORTEST:
            self._values.add(str(value))


def _name_of(key: Any, holder: dict[Any, Any], above: str) -> str:
    """A value may be named beside it, as a header is, or by what it is in."""
    if key == "value":
        beside = holder.get("name", holder.get("key"))
        return beside if isinstance(beside, str) else above
    return above if key == "key" and "value" not in holder else str(key)


def _without(text: str, spans: list[credentials.Span]) -> str:
    kept: list[str] = []
    reached = 0
    for start, end in sorted(spans):
        if start >= reached:
            kept += text[reached:start], MASK
        reached = max(reached, end)
    return "".join(kept) + text[reached:]


@lru_cache(maxsize=256)
def _matcher(patterns: tuple[str, ...]) -> Matcher:
    """People write `cards.*.pin` for a list, whose positions a path leaves out."""
    globs = {each for pattern in patterns for each in (pattern, pattern.replace(".*.", "."))}
    return re.compile("|".join(map(translate, globs)) or "(?!)").match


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
