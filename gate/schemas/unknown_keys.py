"""Keys that a schema allows but does not name. A tool would drop them without a word."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from difflib import get_close_matches
from itertools import islice
from typing import Any

from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from gate.core.values import as_list
from gate.schemas.faults import MAX_FAULTS

_Schema = dict[str, Any]


def unknown_keys(schema: Any, value: Any, root: str, before: Any = None) -> dict[str, str]:
    """A fault for each, by dotted path. A key that `before` has in a like place is not one."""
    if not isinstance(schema, dict):
        return {}
    return dict(islice(_Search(schema).within([schema], value, [before], root), MAX_FAULTS))


class _Search:
    def __init__(self, schema: _Schema) -> None:
        self._whole = schema
        self._resolver = Registry().resolver_with_root(DRAFT202012.create_resource(schema))

    def within(
        self, schemas: list[Any], value: Any, before: list[Any], path: str
    ) -> Iterator[tuple[str, str]]:
        if isinstance(value, list):
            parts = self._applying(schemas, value)
            # Items may have moved, so each is held against all that were there.
            earlier = [_merged(before)]
            for place, item in enumerate(value):
                inner = [_item_schema(part, place) for part in parts]
                yield from self.within(inner, item, earlier, f"{path}.{place}")
        elif isinstance(value, dict):
            yield from self._members(self._applying(schemas, value), value, before, path)

    def _members(
        self, parts: list[_Schema], value: _Schema, before: list[Any], path: str
    ) -> Iterator[tuple[str, str]]:
        named = [part["properties"] for part in parts if isinstance(part.get("properties"), dict)]
        names = [name for members in named for name in members]
        # With no member named, an inner object is free-form, and the whole takes nothing.
        described = bool(names) or (bool(named) and parts[0] is self._whole)
        closed = described and not any(map(_takes_more, parts))
        earlier = [each for each in before if isinstance(each, dict)]
        for key, item in value.items():
            inner = [members[key] for members in named if key in members]
            old = [each[key] for each in earlier if key in each]
            if closed and not inner and not old:
                hints = [f" Did you mean “{name}”?" for name in get_close_matches(key, names, 1)]
                yield f"{path}.{key}", "".join(["There is no such field.", *hints])
            else:
                inner = inner or [part.get("additionalProperties") for part in parts]
                yield from self.within(inner, item, old, f"{path}.{key}")

    def _applying(self, schemas: list[Any], value: Any) -> list[_Schema]:
        """These and all that they lead to, but for alternatives that the value is not meant for."""
        found: dict[int, _Schema] = {}
        waiting = schemas[::-1]
        while waiting:
            part = waiting.pop()
            if not isinstance(part, dict) or id(part) in found:
                continue
            found[id(part)] = part
            waiting += [self._target(part), *as_list(part.get("allOf"))]
            waiting += [part.get("then"), part.get("else")]
            options = [*as_list(part.get("anyOf")), *as_list(part.get("oneOf"))]
            fitting = [each for each in options if _may_be(self._target(each) or each, value)]
            waiting += fitting or options
        return list(found.values())

    def _target(self, part: Any) -> Any:
        if isinstance(part, dict) and isinstance(part.get("$ref"), str):
            with suppress(Unresolvable):
                return self._resolver.lookup(part["$ref"]).contents
        return None


def _may_be(option: Any, value: Any) -> bool:
    """By its type, its required members and its tags."""
    if not isinstance(option, dict):
        return False
    kind = "object" if isinstance(value, dict) else "array"
    if kind not in as_list(option.get("type", kind)):
        return False
    members = option.get("properties")
    if kind == "array" or not isinstance(members, dict):
        return True
    tags = {k: m["const"] for k, m in members.items() if isinstance(m, dict) and "const" in m}
    required = (name for name in as_list(option.get("required")) if isinstance(name, str))
    return all(name in value for name in required) and all(
        value.get(name, tag) == tag for name, tag in tags.items()
    )


def _takes_more(part: _Schema) -> bool:
    more = (part.get(word, False) for word in ("additionalProperties", "unevaluatedProperties"))
    return "patternProperties" in part or any(each is not False for each in more)


def _item_schema(part: _Schema, place: int) -> Any:
    items = part.get("items")
    first = as_list(part.get("prefixItems") or []) or (items if isinstance(items, list) else [])
    return first[place] if place < len(first) else items


def _merged(values: list[Any]) -> Any:
    """One value with every key that the items of these lists have, at any depth."""
    return _union([item for value in values if isinstance(value, list) for item in value])


def _union(values: list[Any]) -> Any:
    members: dict[str, list[Any]] = {}
    for value in values:
        for key, item in value.items() if isinstance(value, dict) else ():
            members.setdefault(key, []).append(item)
    if members:
        return {key: _union(items) for key, items in members.items()}
    return [_merged(values)] if any(isinstance(value, list) for value in values) else None
