"""What a run has in memory that its checkpoints would not bring back."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, MutableMapping, Sequence
from typing import Any

from langgraph.channels import UntrackedValue

from gate.process.lists import SavedList
from gate.process.serde import Serde

Packed = Sequence[Any] | SavedList  # a type's name and bytes, or else copies
_PACKED = (list, tuple, SavedList)  # anything else is a scalar
_LEAVES = (str, int, bool, bytes, type(None))


class LiveState:
    """Follows the state of a run's graphs, each by its namespace, for as long as the run stays."""

    def __init__(self) -> None:
        self._untracked: dict[str, dict[str, UntrackedValue[Any]]] = {}
        self._values: defaultdict[str, dict[str, tuple[Any, Packed]]] = defaultdict(dict)
        self._writes: defaultdict[str, list[tuple[str, Any, Packed]]] = defaultdict(list)

    def carry_over(self, namespace: str, channels: MutableMapping[str, Any]) -> None:
        """A graph that resumes gets back the values that no checkpoint holds."""
        channels.update(self._untracked.get(namespace, {}))
        found = {name: each for name, each in channels.items() if isinstance(each, UntrackedValue)}
        self._untracked[namespace] = found

    def saved(self, namespace: str, values: Mapping[str, Any], packed: Mapping[str, Any]) -> None:
        known = self._values[namespace]
        for name in [name for name in known if values.get(name) is not known[name][0]]:
            del known[name]
        known.update((k, (values[k], v)) for k, v in packed.items() if isinstance(v, _PACKED))
        self._writes.pop(namespace, None)

    def wrote(self, namespace: str, writes: Iterable[Any], packed: Iterable[Packed]) -> None:
        self._writes[namespace] += [
            (name, value, data)
            for (name, value), data in zip(writes, packed, strict=True)
            if name not in ("__interrupt__", "__error__", "__resume__")
        ]

    def untracked(self) -> list[str]:
        """In words for a person."""
        return [
            "its shell" if "shell" in name else f"the value of {name}"
            for channels in list(self._untracked.values())
            for name, channel in channels.items()
            if channel.is_available() and channel.get() is not None
        ]

    def changed_by_saving(self, namespaces: Iterable[str], serde: Serde) -> set[str]:
        """The channels whose values would come back otherwise, such as a tuple as a list."""
        entries = [
            entry
            for namespace in namespaces
            for entry in (
                *((name, *pair) for name, pair in list(self._values[namespace].items())),
                *self._writes[namespace],
            )
        ]
        return {name for name, live, data in entries if not _comes_back(live, data, serde)}


def _comes_back(live: Any, packed: Packed, serde: Serde) -> bool:
    if isinstance(packed, SavedList):
        return packed.holds(live)
    try:
        return identical(live, serde.loads_typed((packed[0], packed[1])))
    except Exception:  # its class may refuse its own fields
        return False


def identical(one: Any, other: Any) -> bool:
    """Equal, and of the same types throughout."""
    try:
        return _identical(one, other)
    except Exception:  # a value may hold itself, and its own `==` may raise anything
        return False


def _identical(one: Any, other: Any) -> bool:
    if one is other:
        return True
    kind = type(one)
    if kind is not type(other):
        return False
    if kind in _LEAVES:
        return bool(one == other)
    if isinstance(one, dict):
        return one.keys() == other.keys() and all(_identical(v, other[k]) for k, v in one.items())
    if isinstance(one, list | tuple):
        return len(one) == len(other) and all(map(_identical, one, other))
    if fields := _fields(one):
        return _identical(fields, _fields(other))
    return bool(one == other or (kind is float and one != one and other != other))


def _fields(value: Any) -> dict[str, Any]:
    if isinstance(value, type):
        return {}
    if private := getattr(value, "__pydantic_private__", None):
        return {**vars(value), **private}
    slots = getattr(value, "__slots__", ()) if type(value).__module__ == "langgraph.types" else ()
    return getattr(value, "__dict__", None) or {name: getattr(value, name) for name in slots}
