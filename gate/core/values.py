"""Any value as plain JSON, and the comparisons that bind a decision to it."""

from __future__ import annotations

import copy
import dataclasses
import hashlib
import json
import math
import operator
import re
from collections import OrderedDict, defaultdict, deque
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, time
from enum import Enum
from functools import partial
from pathlib import PurePath
from typing import Any

from pydantic import BaseModel, RootModel

from gate.errors import Unstorable

MAX_DEPTH = 100
_ADDRESS = re.compile(r" at 0x[0-9a-f]+(?=[>;])")


def plain(value: Any, depth: int = 0) -> Any:
    """JSON comes back unchanged; anything else becomes the JSON that best shows it."""
    if value is None or type(value) in (str, int, bool):
        return value
    if depth > MAX_DEPTH:
        raise Unstorable(f"A value is nested more than {MAX_DEPTH} levels deep, or holds itself.")
    if isinstance(value, Enum):
        return plain(value.value, depth + 1)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else json.dumps(value)
    if isinstance(value, Mapping):
        return {_key(key, value): plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple | deque):
        return [plain(item, depth + 1) for item in value]
    if isinstance(value, set | frozenset):
        return sorted((plain(item, depth + 1) for item in value), key=canonical)
    return plain(_unwrap(value), depth + 1)


def snapshot(value: Any, depth: int = 0) -> Any:
    """A copy of all that `plain` shows of a value. What it shows only as text is not copied."""
    if value is None or type(value) in (str, int, float, bool) or isinstance(value, Enum | type):
        return value
    if depth > MAX_DEPTH:
        raise Unstorable(f"A value is nested more than {MAX_DEPTH} levels deep, or holds itself.")
    inner = partial(snapshot, depth=depth + 1)
    if isinstance(value, tuple):
        items = list(map(inner, value))
        kept = all(map(operator.is_, items, value))
        return value if kept else getattr(value, "_make", type(value))(items)
    if type(value) in (dict, OrderedDict, defaultdict, list, deque):
        twin = copy.copy(value)
        for key, item in list(twin.items() if isinstance(twin, dict) else enumerate(twin)):
            twin[key] = inner(item)
        return twin
    if isinstance(value, BaseModel):
        twin = copy.copy(value)
        for fields in (vars(twin), twin.__pydantic_extra__ or {}):
            fields.update({name: inner(item) for name, item in fields.items()})
        return twin
    if dataclasses.is_dataclass(value):
        twin = copy.copy(value)
        for field in dataclasses.fields(value):
            object.__setattr__(twin, field.name, inner(getattr(value, field.name)))
        return twin
    holds_items = isinstance(value, Mapping | list | deque | set | bytearray)
    if holds_items or hasattr(type(value), "__array__") or hasattr(value, "__fields_set__"):
        with suppress(Exception):  # it holds something that can't be copied, such as a lock
            return copy.deepcopy(value)
        if isinstance(value, Mapping):
            return {key: inner(item) for key, item in value.items()}
    return value


def alike(left: Any, right: Any) -> bool:
    """Whether two values of any kind would be shown the same."""
    return type(left) is type(right) and canonical(plain(left)) == canonical(plain(right))


def _key(key: Any, mapping: Mapping[Any, Any]) -> str:
    if type(key) is str:
        return key
    shown = plain(key)
    text = shown if isinstance(shown, str) else canonical(shown)
    return text if text == key or text not in mapping else f"{text} ({type(key).__name__})"


def _unwrap(value: Any) -> Any:
    if isinstance(value, RootModel):
        return value.root
    if isinstance(value, BaseModel):
        # Not model_dump(): a serializer or `exclude` would hide what the tool will get.
        return _fields_of(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(value, "__fields_set__"):  # a pydantic 1 model
        return _fields_of(value)
    if hasattr(value, "get_secret_value"):
        return value.get_secret_value()
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, int):
        return int(value)
    if isinstance(value, bytes | bytearray):
        with suppress(UnicodeDecodeError):
            return value.decode()  # as a model writes it, and as pydantic reads it back
    if hasattr(type(value), "__array__"):  # the text of an array or a table leaves items out
        return value.to_dict() if hasattr(value, "to_dict") else value.__array__().tolist()
    kind: Any = type(value)
    if kind.__repr__ is object.__repr__ and kind.__str__ is object.__str__:
        return f"<{kind.__name__} object>"  # its address would differ on every replay
    text = str.__str__(str(value))
    return text if isinstance(value, str | bytes | PurePath) else _ADDRESS.sub("", text)


def _fields_of(model: Any) -> dict[str, Any]:
    names = aliases_of(type(model))
    return {names.get(name, [name])[0]: item for name, item in model}


def aliases_of(model: Any) -> dict[str, list[str]]:
    """The keys under which a pydantic model reads each field that has an alias, best first."""
    if not isinstance(model, type):
        return {}
    if not issubclass(model, BaseModel):
        fields = getattr(model, "__fields__", {})
        return {name: [field.alias] for name, field in fields.items() if field.alias != name}
    found = {}
    for name, field in model.model_fields.items():
        choices = getattr(field.validation_alias, "choices", [field.validation_alias])
        if keys := [key for key in choices if isinstance(key, str)]:
            found[name] = keys
    return found


def is_json(value: Any, depth: int = 0) -> bool:
    """Whether a model could have written it."""
    if type(value) in (dict, list):
        items = value.values() if isinstance(value, dict) else value
        return depth < MAX_DEPTH and all(is_json(item, depth + 1) for item in items)
    return value is None or type(value) in (str, int, float, bool)


def as_list(value: Any) -> list[Any]:
    """For a field that takes one item or several."""
    return value if isinstance(value, list) else [value]


def canonical(value: Any) -> str:
    """One spelling for plain JSON, in which 1, 1.0, true and "1" all differ."""
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def digest(*parts: Any) -> str:
    """32 hex digits, which is also the form that LangGraph wants of an interrupt's id."""
    try:
        return hashlib.sha256(canonical(parts).encode()).hexdigest()[:32]
    except ValueError as error:  # an integer of thousands of digits
        raise Unstorable(str(error)) from error


def same(left: Any, right: Any) -> bool:
    """Equal as JSON, which has one kind of number: 1 is 1.0, but neither is true."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(same(left[key], right[key]) for key in left)
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(same, left, right))
    return isinstance(left, bool) == isinstance(right, bool) and bool(left == right)


def as_text(value: Any) -> str:
    """A value as a person or a model would read it."""
    shown = plain(value)
    return shown if isinstance(shown, str) else json.dumps(shown, ensure_ascii=False)


def clip(text: str, limit: int) -> str:
    """At most about `limit` characters: both ends, and a mark for what was left out."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]} [… {len(text) - 2 * half:,} characters left out …] {text[-half:]}"


def keep_unchanged(before: Any, after: Any) -> Any:
    """`after`, but with each value that is the same as before in its old form: 1.0 stays 1.0."""
    if isinstance(before, dict) and isinstance(after, dict):
        return {k: keep_unchanged(before[k], v) if k in before else v for k, v in after.items()}
    if isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        return list(map(keep_unchanged, before, after))
    return before if same(before, after) else after


def reworded(given: Any, shown: Any, target: Any, *, spell_out: bool = False) -> Any:
    """Input for `target` that keeps the caller's own wording wherever that already gives it.

    `given` was parsed into `shown`. With `spell_out`, values that the parse made up are written
    out, and keys that it did not keep are dropped.
    """
    if same(shown, target):
        return given
    if isinstance(shown, dict) and isinstance(target, dict):
        source = given if given is None or isinstance(given, Mapping) else _unwrap(given)
        if not isinstance(source, Mapping):
            return target
        keys = {_key(key, source): key for key in source}
        merged = (
            {} if spell_out else {k: source[k] for name, k in keys.items() if name not in shown}
        )
        for name, value in target.items():
            if name in keys and name in shown:
                old = source[keys[name]]
                merged[keys[name]] = reworded(old, shown[name], value, spell_out=spell_out)
            elif spell_out or name not in shown or not same(shown[name], value):
                merged[name] = value
        return merged
    lists = isinstance(shown, list) and isinstance(target, list)
    if not (lists and type(given) in (list, tuple) and len(given) == len(shown)):
        return target
    moved = dict(zip(map(canonical, shown), given, strict=True))

    def item(place: int, value: Any) -> Any:
        aligned = len(shown) == len(target)
        if canonical(value) in moved and not (aligned and same(shown[place], value)):
            return moved[canonical(value)]
        return (
            reworded(given[place], shown[place], value, spell_out=spell_out) if aligned else value
        )

    return type(given)(item(*pair) for pair in enumerate(target))
