"""Lists the values in a call's arguments whose origin is worth knowing."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from gate.evidence import destinations
from gate.evidence.findings import DestinationKind, Path
from gate.evidence.spelling import name_words, unescape

_LIST_SEPARATOR = re.compile(r"[,;\n]")
_FIELD_NAME = re.compile(r"[a-z_][A-Za-z_]*\d?")
SUMS = frozenset({"amount", "sum", "value", "cents", "price", "total"})


@dataclass(frozen=True, slots=True)
class Value:
    steps: Path
    text: str
    kind: DestinationKind | None = None
    inside: bool = False


def values_of(args: Any) -> Iterator[Value]:
    """Every string and number, and every destination in a string or a key, in order."""
    carries = _carries_something(args)
    # Each entry: the path, the value, the kind that its name announces, whether it is a measure.
    stack: list[tuple[Path, Any, DestinationKind | None, bool]] = [((), args, None, False)]
    while stack:
        steps, value, named, measure = stack.pop()
        if steps and isinstance(steps[-1], str):
            key = steps[-1]
            inherited = named if named and destinations.is_qualifier(key) else None
            in_key = list(destinations.destinations_in(key))
            if named is DestinationKind.RECIPIENT and not (
                inherited or in_key or _FIELD_NAME.fullmatch(key)
            ):
                in_key = [(named, key)]
            yield from (Value(steps, found, kind, inside=True) for kind, found in in_key)
            named = destinations.kind_by_name(key, carries=carries) or inherited
            measure = not named and destinations.is_measure(key)
        if isinstance(value, dict):
            stack += [((*steps, str(k)), v, named, measure) for k, v in reversed(value.items())]
        elif isinstance(value, list | tuple):
            stack += [((*steps, i), value[i], named, measure) for i in reversed(range(len(value)))]
        elif text := _text(value):
            yield from _leaf(steps, text, named, measure)


def _leaf(steps: Path, text: str, named: DestinationKind | None, measure: bool) -> Iterator[Value]:
    plain = unescape(text)
    found = [] if measure and plain.isdigit() else list(destinations.destinations_in(plain))
    if len(found) == 1 and found[0][1] == plain:
        kind = found[0][0]
        yield Value(
            steps,
            text,
            named if named is DestinationKind.PHONE and kind is DestinationKind.ACCOUNT else kind,
        )
        return
    if named is DestinationKind.RECIPIENT and len(parts := _LIST_SEPARATOR.split(plain)) > 1:
        names = (part.strip() for part in parts if not any(destinations.destinations_in(part)))
        found += [(named, name) for name in names if name]
    whole = None if found or destinations.is_date(plain) else named
    yield Value(steps, text, whole)
    for kind, part in dict.fromkeys(found):
        yield Value(steps, part, kind, inside=True)


def _text(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return ""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return str(value).strip()


def _carries_something(args: Any) -> bool:
    """Whether the call holds more than the name of one thing to look up."""
    if not isinstance(args, dict):
        return False
    filled = sum(
        bool(value)
        and (isinstance(value, str | list | dict) or not SUMS.isdisjoint(name_words(str(key))))
        for key, value in args.items()
    )
    return filled > 1 or any(
        isinstance(value, dict | list) and _nested(value) for value in args.values()
    )


def _nested(value: dict[str, Any] | list[Any]) -> bool:
    return isinstance(value, dict) or any(isinstance(item, dict) for item in value)
