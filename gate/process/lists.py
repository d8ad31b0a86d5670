"""Saves a list that grows, such as a conversation, as what it has gained since its last save."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from operator import attrgetter, eq, is_
from typing import Any

from langchain_core import messages

from gate.process.serde import Serde

WHOLE_UP_TO = 8  # items. A list as short as this is read back with no further query.
_SCALARS = frozenset((str, int, float, bool, type(None)))
_MESSAGES = frozenset(
    getattr(messages, f"{role}Message{form}")
    for role in ("AI", "Human", "System", "Tool", "Chat", "Function")
    for form in ("", "Chunk")
)
_of_message = attrgetter("__dict__", "__pydantic_extra__")


@dataclass(frozen=True, slots=True)
class SavedList:
    """Copies of a saved list's items, by which any later change to one is seen."""

    first: str  # the version that was saved whole, on which the later ones build
    version: str
    kinds: list[type]
    copies: list[Any]  # up to the first item that is not plain data

    @classmethod
    def of(cls, items: list[Any], version: str, earlier: SavedList | None) -> tuple[SavedList, int]:
        """Also gives the number of items that it has in common with `earlier`, and builds on."""
        # A node may have read another branch's later version, where no reader would look.
        may_build = earlier and earlier.version < version and len(items) > WHOLE_UP_TO
        kept = earlier.unchanged(items) if earlier and may_build else 0
        kinds = list(map(type, items))
        if earlier is None or 2 * kept < len(earlier.copies) or not kept:
            return cls(version, version, kinds, _copies(items)), 0
        copies = earlier.copies[:kept] + _copies(items[kept:])
        return cls(earlier.first, version, kinds, copies), kept

    @classmethod
    def read(cls, items: list[Any], version: str, kind: str) -> SavedList:
        first = kind.split()[1] if is_part(kind) else version
        return cls(first, version, list(map(type, items)), _copies(items))

    def unchanged(self, items: list[Any]) -> int:
        """How many of its first items are as they were saved."""
        items = items[: len(self.copies)]
        try:
            same = shared_start(_fields(items), self.copies, eq)
            return min(same, shared_start(map(type, items), self.kinds))
        except (TypeError, ValueError):  # something that has no plain `==` was put into one
            return 0

    def holds(self, items: list[Any]) -> bool:
        return len(items) == len(self.copies) == self.unchanged(items)

    def part_kind(self, kept: int, kind: str) -> str:
        """The stored type of a value that is `kept` items of this list, and then its own."""
        return f"part {self.first} {self.version} {kept} {kind}"


def shared_start(one: Iterable[Any], other: Iterable[Any], alike: Callable[..., Any] = is_) -> int:
    """How many items two lists begin with in common. No step of it is taken in Python."""
    return [*map(alike, one, other), False].index(False)


def twin(item: Any) -> Any:
    """An equal item that shares no object with it, as if a checkpoint had brought it back."""
    if type(item) not in _MESSAGES:
        return _copy(item)
    return item.model_copy(update=_copy(item.__dict__ | (item.__pydantic_extra__ or {})))


def is_part(kind: str) -> bool:
    return kind.startswith("part ")


def builds_on(kind: str) -> tuple[str, str]:
    """The first and the last of the versions that a part may need."""
    _, first, base, _, _ = kind.split()
    return first, base


def joined(packed: Sequence[Any], stored: Iterable[Sequence[Any]], serde: Serde) -> list[Any]:
    """A whole list, from its last part and the `stored` rows of a version, a type and a value."""
    by_version = {version: rest for version, *rest in stored}
    parts = [packed]
    while is_part(parts[-1][0]):
        parts.append(by_version.pop(builds_on(parts[-1][0])[1]))
    kind, data = parts.pop()
    items: list[Any] = serde.loads_typed((kind, data))
    for kind, data in reversed(parts):
        *_, kept, own_kind = kind.split()
        items[int(kept) :] = serde.loads_typed((own_kind, data))
    return items


def _fields(items: list[Any]) -> Iterable[Any]:
    """What is compared of each."""
    if _MESSAGES.issuperset(map(type, items)):
        return map(_of_message, items)
    return [_of_message(item) if type(item) in _MESSAGES else item for item in items]


def _copies(items: list[Any]) -> list[Any]:
    copies = []
    with suppress(TypeError, RecursionError):
        for item in items:
            if type(item) in _MESSAGES:
                copies.append((_copy(item.__dict__), _copy(item.__pydantic_extra__)))
            else:
                copies.append(_copy(item))
    return copies


def _copy(value: Any) -> Any:
    """Raises TypeError for anything that might not come back from a checkpoint just as it is."""
    kind = type(value)
    if kind in _SCALARS:
        return value
    if kind is list:
        return [_copy(item) for item in value] if value else []
    if kind is not dict:
        raise TypeError(kind)
    copy = value.copy()
    for key, item in value.items():
        if type(key) is not str:
            raise TypeError(key)
        if type(item) not in _SCALARS:
            copy[key] = _copy(item)
    return copy
