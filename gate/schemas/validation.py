"""Checks a value against a JSON Schema that an agent or a tool supplied.

Only the server imports this: an outside program need not have the validator installed.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address
from typing import Any
from uuid import UUID

import jsonschema_rs
from pydantic import AnyUrl, TypeAdapter

from gate.core.values import clip
from gate.schemas.dialects import PATTERN_LIMITS, modernised
from gate.schemas.faults import MAX_FAULTS

_Path = tuple[str | int, ...]
_Fault = tuple[_Path, str]

# A format means what pydantic takes for it, since pydantic reads the value next.
_FORMATS: dict[str, tuple[Any, str]] = {
    "date-time": (datetime, "a date and time, like 2027-03-01T17:00:00Z"),
    "date": (date, "a date, like 2027-03-01"),
    "time": (time, "a time, like 17:00:00"),
    "duration": (timedelta, "a duration, like PT1H30M"),
    "uri": (AnyUrl, "a URL, like https://example.com"),
    "ipv4": (IPv4Address, "an IPv4 address"),
    "ipv6": (IPv6Address, "an IPv6 address"),
    **{f"uuid{version}": (UUID, "a UUID") for version in ("", 1, 3, 4, 5, 6, 7, 8)},
}
_TYPES = {
    "array": "a list",
    "boolean": "true or false",
    "integer": "a whole number",
    "null": "null",
    "number": "a number",
    "object": "an object",
    "string": "a string",
}
_LIMITS = {
    "minimum": "This must be at least {}.",
    "maximum": "This must be at most {}.",
    "exclusiveMinimum": "This must be more than {}.",
    "exclusiveMaximum": "This must be less than {}.",
    "multipleOf": "This must be a multiple of {}.",
    "minLength": "This must have a length of at least {}.",
    "maxLength": "This must have a length of at most {}.",
    "minItems": "This must have {} or more items.",
    "maxItems": "This must have {} or fewer items.",
    "pattern": "This must match the pattern {}",
}


def faults(schema: Any, value: Any, root: str = "args", *, formats: bool = False) -> dict[str, str]:
    """What is wrong with the value, by dotted path below `root`. Empty if it fits.

    A part of the schema that can't be used is passed over. No message quotes the value,
    which may be a secret. `formats` also checks dates, addresses and the like.
    """
    validator = _validator(json.dumps(schema, default=str), formats)
    found: dict[str, str] = {}
    try:
        # The validator takes no lone surrogate, which JSON allows.
        value = json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
        for path, message in _explain(validator.iter_errors(value)):
            steps = (clip(str(step), 100) for step in path)
            found.setdefault(".".join([root, *steps]), clip(message, 300))
            if len(found) >= MAX_FAULTS:
                break
    except (TypeError, ValueError, RecursionError) as error:
        return {root: f"This is not JSON: {clip(str(error), 200)}"}
    return found


@lru_cache(maxsize=1024)
def _validator(schema: str, formats: bool) -> jsonschema_rs.Validator:
    checks = _format_checks() if formats else {}
    return jsonschema_rs.Draft202012Validator(
        modernised(json.loads(schema), checks),
        formats=checks,
        validate_formats=formats,
        pattern_options=PATTERN_LIMITS,
        mask="This",
        offline=True,
    )


@lru_cache(maxsize=1)
def _format_checks() -> dict[str, Callable[[str], bool]]:
    def check_for(kind: Any) -> Callable[[str], bool]:
        adapter = TypeAdapter(kind)

        def check(text: str) -> bool:
            try:
                adapter.validate_python(text)
            except ValueError:
                return False
            return True

        return check

    email = jsonschema_rs.Draft202012Validator({"format": "idn-email"}, validate_formats=True)
    checks = {name: check_for(kind) for name, (kind, _) in _FORMATS.items()}
    return checks | {"email": email.is_valid}


def _explain(errors: Iterable[jsonschema_rs.ValidationError]) -> Iterator[_Fault]:
    kinds = jsonschema_rs.ValidationErrorKind
    for error in errors:
        path = tuple(error.instance_path)
        match error.kind:
            case kinds.BacktrackLimitExceeded() | kinds.RegexEngineFailure():
                pass  # The pattern gave no answer, so the value may well be right.
            case kinds.AnyOf(branches) | kinds.OneOfNotValid(branches):
                yield from _closest(branches, path, error.instance)
            case kinds.Required(name):
                yield (*path, name), "This is required."
            case kinds.AdditionalProperties(names) | kinds.UnevaluatedProperties(names):
                yield from (((*path, name), "There is no such field.") for name in names)
            case kinds.FalseSchema():
                yield path, "This is not allowed here."
            case kinds.PropertyNames(inner):
                for _, message in _explain([inner]):
                    yield (*path, str(inner.instance)), f"The name is not allowed. {message}"
            case kinds.Type(types):
                yield path, _wrong_type(types, error.instance)
            case kinds.Enum(options):
                yield path, f"This must be one of {_json(options)[1:-1]}."
            case kinds.Constant(expected):
                yield path, f"This must be {_json(expected)}."
            case kinds.Format(name):
                wanted = _FORMATS[name][1] if name in _FORMATS else "an email address"
                yield path, f"This must be {wanted}."
            case kind if kind.name in _LIMITS:
                yield path, _LIMITS[kind.name].format(*kind.as_dict().values())
            case _:
                yield path, f"{error.message}."


def _closest(
    branches: list[list[jsonschema_rs.ValidationError]], path: _Path, value: Any
) -> list[_Fault]:
    """The faults under the alternative that the value seems meant for."""
    types: list[str] = []
    ranked: list[tuple[int, int, list[_Fault]]] = []
    for errors in branches:
        here = [e.kind for e in errors if e.kind.name == "type" and tuple(e.instance_path) == path]
        if here:
            types += here[0].as_dict()["types"]
        else:
            found = list(_explain(errors))
            wrong_tags = sum(error.kind.name in ("const", "enum") for error in errors)
            ranked.append((wrong_tags, len(found), found))
    if not ranked:
        return [(path, _wrong_type(types, value))]
    return min(ranked, key=lambda each: each[:2])[2]


def _wrong_type(types: list[str], value: Any) -> str:
    wanted = " or ".join(_TYPES[name] for name in dict.fromkeys(types))
    return f"This must be {wanted}{', not a string' if isinstance(value, str) else ''}."


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
