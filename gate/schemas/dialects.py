"""Rewrites a JSON Schema of any draft, or of a mix of drafts, as one of draft 2020-12.

A validator refuses a whole schema for one bad keyword. Here that keyword alone is left out,
and always so that the schema takes more values, never fewer.
"""

from __future__ import annotations

import re
from collections.abc import Container
from typing import Any

import jsonschema_rs
from referencing import Registry
from referencing.jsonschema import DRAFT4, DRAFT7, DRAFT202012, specification_with

from gate.core.values import as_list

PATTERN_LIMITS = jsonschema_rs.FancyRegexOptions(backtrack_limit=2000)

_MAX_DEPTH = 100
_PLAIN = {
    *("const", "enum", "type", "required", "dependentRequired", "pattern", "uniqueItems"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"),
    *("minContains", "maxContains"),
}
_ONE_SCHEMA = {
    *("items", "contains", "additionalProperties", "propertyNames"),
    *("not", "if", "then", "else", "unevaluatedItems", "unevaluatedProperties"),
}
_LIST_OF_SCHEMAS = {"allOf", "anyOf", "oneOf", "prefixItems"}
_MAP_OF_SCHEMAS = {"properties", "patternProperties", "dependentSchemas"}
_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
# Where the first was loosened, the others would refuse values that they should take.
_RELIES_ON = {
    "not": ("not",),
    "if": ("if", "then", "else"),
    "contains": ("maxContains",),
}
_TOKEN = re.compile(
    r"""\[ (?P<negated>\^?) (?P<members>(?:\\.|[^\]\\])*+) \]?
    | (?P<group> \( (?: \?P?<(?P<name>\w+)> | (?!\?) ))
    | \\k<(?P<back>\w+)> | \\.""",
    re.DOTALL | re.VERBOSE,
)
_ASCII = {r"\d": "0-9", r"\w": "0-9A-Za-z_"}
_LITERALS = {r"\<": "<", r"\>": ">", r"\0": r"\x00"}


def modernised(schema: Any, formats: Container[str]) -> dict[str, Any]:
    """`formats` are those that will be checked. The result refers to nothing outside itself."""
    if not isinstance(schema, dict):
        return {"not": {}} if schema is False else {}
    draft = specification_with(str(schema.get("$schema")), default=DRAFT202012)
    rewriter = _Rewriter(formats, ref_stands_alone=draft in (DRAFT4, DRAFT7))
    root = {key: value for key, value in schema.items() if key not in ("$id", "id")}
    address = schema.get("$id") or schema.get("id")
    address = address.partition("#")[0] if isinstance(address, str) else ""
    resolver = Registry().with_resource(address, draft.create_resource(root)).resolver(address)
    return {"allOf": [rewriter.rewrite(root, resolver, 0)], "$defs": rewriter.definitions}


class _Rewriter:
    def __init__(self, formats: Container[str], *, ref_stands_alone: bool) -> None:
        self.formats = formats
        self.ref_stands_alone = ref_stands_alone
        self.definitions: dict[str, Any] = {}
        self.loosened: set[str] = set()  # the definitions that lost a keyword
        self.losses = 0

    def rewrite(self, schema: Any, resolver: Any, depth: int) -> Any:
        if isinstance(schema, bool):
            return schema
        if not isinstance(schema, dict) or depth > _MAX_DEPTH:
            self.losses += 1
            return True
        if isinstance(schema.get("$id"), str) and not schema["$id"].startswith("#"):
            try:
                resolver = resolver.in_subresource(DRAFT202012.create_resource(schema))
            except ValueError:
                self.losses += 1
        alone = self.ref_stands_alone and "$ref" in schema
        new = {} if alone else self._keywords(_renamed(schema), resolver, depth)
        for key in _REFERENCES:
            if key in schema:
                new.setdefault("allOf", []).append(self._reference(schema[key], resolver, depth))
        if schema.get("nullable") is True or schema.get("x-nullable") is True:
            return {"anyOf": [new, {"type": "null"}]}
        return new

    def _keywords(self, schema: dict[str, Any], resolver: Any, depth: int) -> dict[str, Any]:
        new: dict[str, Any] = {}
        loosened = set()
        for key, value in schema.items():
            before = self.losses
            if key in _ONE_SCHEMA:
                new[key] = self.rewrite(value, resolver, depth + 1)
            elif key in _LIST_OF_SCHEMAS and isinstance(value, list) and value:
                new[key] = [self.rewrite(each, resolver, depth + 1) for each in value]
            elif key in _MAP_OF_SCHEMAS and isinstance(value, dict):
                new[key] = {n: self.rewrite(each, resolver, depth + 1) for n, each in value.items()}
            elif (key in _PLAIN and _compiles({key: value})) or (
                key == "format" and str(value) in self.formats
            ):
                new[key] = value
            elif key in {"format", *_PLAIN, *_LIST_OF_SCHEMAS, *_MAP_OF_SCHEMAS}:
                self.losses += 1
            if self.losses > before:
                loosened.add(key)
        for pattern in list(new.get("patternProperties", ())):
            if not _compiles({"pattern": pattern}):
                del new["patternProperties"][pattern]
                new.pop("additionalProperties", None)
                loosened.add("patternProperties")
                self.losses += 1
        for key in loosened:
            for reliant in _RELIES_ON.get(key, ()):
                new.pop(reliant, None)
        if "oneOf" in loosened and "oneOf" in new:
            new.setdefault("allOf", []).append({"anyOf": new.pop("oneOf")})
        if new.get("additionalProperties") is False:
            new.setdefault("properties", {})  # or the validator names no unexpected field
        return new

    def _reference(self, address: Any, resolver: Any, depth: int) -> Any:
        try:
            target = resolver.lookup(address)  # The registry has no way to fetch.
        except Exception:
            self.losses += 1
            return {"additionalProperties": True, "items": True}
        name = str(id(target.contents))
        if name not in self.definitions:
            before = self.losses
            self.definitions[name] = True  # so that a cycle ends here
            self.definitions[name] = self.rewrite(target.contents, target.resolver, depth + 1)
            if self.losses > before:
                self.loosened.add(name)
        self.losses += name in self.loosened
        return {"$ref": f"#/$defs/{name}"}


def _renamed(schema: dict[str, Any]) -> dict[str, Any]:
    """One level of a schema, with the older drafts' keywords in today's spelling."""
    new = dict(schema)
    for limit, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(new.get(exclusive), bool) and new.pop(exclusive) and limit in new:
            new[exclusive] = new.pop(limit)
    if isinstance(new.get("items"), list):
        new["prefixItems"], new["items"] = new["items"], new.get("additionalItems", True)
    if "divisibleBy" in new:
        new["multipleOf"] = new["divisibleBy"]
    required = [*as_list(new.pop("required", []))]
    if isinstance(fields := new.get("properties"), dict):
        required += [
            n for n, f in fields.items() if isinstance(f, dict) and f.get("required") is True
        ]
    if names := [name for name in required if isinstance(name, str)]:
        new["required"] = list(dict.fromkeys(names))
    also = as_list(new.pop("allOf", [])) + as_list(new.get("extends", []))
    if isinstance(new.get("type"), list) and not _compiles({"type": new["type"]}):
        also.append({"anyOf": _alternatives(new.pop("type"))})
    if "disallow" in new:
        also.append({"not": {"anyOf": _alternatives(new["disallow"])}})
    if isinstance(new.get("dependencies"), dict):
        for name, needs in new["dependencies"].items():
            needed = {"required": as_list(needs)} if isinstance(needs, str | list) else needs
            also.append({"dependentSchemas": {name: needed}})
    if also:
        new["allOf"] = also
    if isinstance(new.get("pattern"), str):
        new["pattern"] = _from_javascript(new["pattern"])
    if isinstance(by_pattern := new.get("patternProperties"), dict):
        new["patternProperties"] = {_from_javascript(p): each for p, each in by_pattern.items()}
    return new


def _from_javascript(pattern: str) -> str:
    """Respells what the validator's Rust syntax would read in another way."""
    groups: list[str | None] = []

    def member(found: re.Match[str]) -> str:
        part = found[0]
        if part[:2] in _ASCII:
            return _ASCII[part[:2]] + ("\\-" if part[2:] else "")
        return _LITERALS.get(part, part) if part[0] == "\\" else f"\\{part}"

    def respell(found: re.Match[str]) -> str:
        if found["group"]:
            groups.append(found["name"])
            return "("
        if found["back"] and found["back"] in groups:
            return f"\\{groups.index(found['back']) + 1}"
        negated, members = found["negated"], found["members"]
        if members is None:
            escape = found[0]
            if escape.lower() in _ASCII:
                return f"[{'^' if escape.isupper() else ''}{_ASCII[escape.lower()]}]"
            return _LITERALS.get(escape, escape)
        if not members:
            return r"[\s\S]" if negated else r"[^\s\S]"
        members = re.sub(r"\\[dw]-?|\\.|[\[&~]|(?<=-)-", member, members)
        return f"[{negated}{members}]"

    return _TOKEN.sub(respell, pattern)


def _alternatives(types: Any) -> list[Any]:
    return [each if isinstance(each, dict) else {"type": each} for each in as_list(types)]


def _compiles(keyword: dict[str, Any]) -> bool:
    try:
        jsonschema_rs.Draft202012Validator(keyword, pattern_options=PATTERN_LIMITS)
    except ValueError:
        return False
    return True
