"""Saves a list that grows, such as a conversation, as what it has gained since its last save."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import BaseMessage

from gate.process.serde import Serde

WHOLE_UP_TO = 8  # items. A list as short as this is read back with no further query.
_SCALARS = frozenset((str, int, float, bool, type(None)))


@dataclass(frozen=True, slots=True)
class SavedList:
    """Copies of a saved list's items, by which any later change to one is seen."""

    first: str  # the version that was saved whole, on which the later ones build
    version: str
    copies: list[Any]  # up to the first item that is not plain data

    @classmethod
    def of(cls, items: list[Any], version: str, earlier: SavedList | None) -> tuple[SavedList, int]:
        """Also gives the number of items that it has in common with `earlier`, and builds on."""
        kept = earlier.unchanged(items) if earlier and len(items) > WHOLE_UP_TO else 0
        if earlier is None or 2 * kept < len(earlier.copies) or not kept:
            return cls(version, version, _copies(items)), 0
        return cls(earlier.first, version, earlier.copies[:kept] + _copies(items[kept:])), kept

    @classmethod
    def read(cls, items: list[Any], version: str, kind: str) -> SavedList:
        return cls(kind.split()[1] if is_part(kind) else version, version, _copies(items))

    def unchanged(self, items: list[Any]) -> int:
        try:
            for number, (item, (kind, fields)) in enumerate(zip(items, self.copies, strict=False)):
                if type(item) is not kind or _fields(item) != fields:
                    return number
        except (TypeError, ValueError):  # something that has no plain `==` was put into one
            return 0
        return min(len(items), len(self.copies))

    def holds(self, items: list[Any]) -> bool:
        return len(items) == len(self.copies) == self.unchanged(items)

    def part_kind(self, kept: int, kind: str) -> str:
        """The stored type of a value that is `kept` items of this list, and then its own."""
        return f"part {self.first} {self.version} {kept} {kind}"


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


def _fields(item: Any) -> Any:
    return (item.__dict__, item.__pydantic_extra__) if isinstance(item, BaseMessage) else item


def _copies(items: list[Any]) -> list[Any]:
    copies = []
    for item in items:
        try:
            if isinstance(item, BaseMessage) and type(item).__module__.startswith("langchain_core"):
                copies.append((type(item), tuple(map(_copy, _fields(item)))))
            else:
                copies.append((type(item), _copy(item)))
        except (TypeError, RecursionError):
            break
    return copies


def _copy(value: Any) -> Any:
    """Raises TypeError for anything that might not come back from a checkpoint just as it is."""
    kind = type(value)
    if kind in _SCALARS:
        return value
    if kind is list:
        return [_copy(item) for item in value]
    if kind is dict and all(type(key) is str for key in value):
        return {key: _copy(item) for key, item in value.items()}
    raise TypeError(kind)
