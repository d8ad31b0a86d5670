"""LangGraph's serializer, with big strings stored once and no value that JSON can hold refused."""

from __future__ import annotations

import copy
import dataclasses
import zlib
from collections.abc import Callable, Collection, Mapping
from typing import Any, Protocol

from langchain_core.messages import BaseMessage
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.types import Command, Interrupt, Overwrite, Send

MARKED, ZLIB = "msgpack+marks", "+zlib"
MARK = (
    "\0nace:"  # then `s` and a blob's reference, `i` and an integer in hex, or `t` to open a tuple
)
TUPLE = f"{MARK}t"
LONG = 8192
COMPRESSED_FROM = 1024  # bytes. Postgres leaves a value as it is unless it is long and repetitive.
# Only an agent's own process unpacks its values, so its own types of state may come back whole.
_inner = JsonPlusSerializer(allowed_msgpack_modules=True)


def is_plain_text(text: str) -> bool:
    """Whether both msgpack and jsonb would take it."""
    if len(text) >= LONG or "\0" in text:
        return False
    return text.isascii() or text.encode(errors="ignore").decode() == text


class TextStore(Protocol):
    def store_text(self, text: str) -> str: ...

    def fetch(self, references: Collection[str]) -> Mapping[str, str]: ...


class Serde:
    """With `tuples`, they come back as tuples, where LangGraph would give lists."""

    def __init__(self, blobs: TextStore, *, tuples: bool = False) -> None:
        self._blobs = blobs
        self._tuples = tuples

    def dumps_typed(self, value: Any) -> tuple[str, bytes]:
        marked = _rewrite(value, self._mark)
        kind, data = _inner.dumps_typed(marked)
        kind = kind if marked is value else MARKED
        return (
            (kind, data) if len(data) < COMPRESSED_FROM else (kind + ZLIB, zlib.compress(data, 1))
        )

    def loads_typed(self, typed: tuple[str, bytes]) -> Any:
        kind, data = typed
        if kind.endswith(ZLIB):
            kind, data = kind.removesuffix(ZLIB), zlib.decompress(data)
        if kind != MARKED:
            return _inner.loads_typed((kind, data))
        marked = _inner.loads_typed(("msgpack", data))
        references: set[str] = set()

        def collect(value: Any) -> Any:
            if type(value) is str and value.startswith(f"{MARK}s"):
                references.add(value[len(MARK) + 1 :])
            return value

        _rewrite(marked, collect)
        texts = self._blobs.fetch(references)

        def restore(value: Any) -> Any:
            if type(value) is list and value and value[0] is _OPENS_TUPLE:
                return tuple(value[1:])
            if type(value) is not str or not value.startswith(MARK):
                return value
            rest = value[len(MARK) + 1 :]
            if value == TUPLE:
                return _OPENS_TUPLE
            return texts[rest] if value[len(MARK)] == "s" else int(rest, 16)

        return _rewrite(marked, restore)

    def _mark(self, value: Any) -> Any:
        kind = type(value)
        if kind is str:
            return value if is_plain_text(value) else f"{MARK}s{self._blobs.store_text(value)}"
        if kind is int and not -(2**63) <= value < 2**64:
            return f"{MARK}i{value:x}"
        return [TUPLE, *value] if kind is tuple and self._tuples else value


_OPENS_TUPLE = object()
_PLAIN = frozenset((str, dict, list, type(None)))


def _rewrite(value: Any, change: Callable[[Any], Any]) -> Any:
    """Applies `change` from the leaves up, copying only what holds something that changed."""
    kind = type(value)
    if kind is str or kind is int:
        return change(value)
    if kind in _PLAIN and not value:
        return value
    if isinstance(value, dict):  # a subclass too, since it is read back as a plain one
        items = [
            (change(k) if type(k) is str else k, _rewrite(v, change)) for k, v in value.items()
        ]
        for (key, item), (old_key, old_item) in zip(items, value.items(), strict=True):
            if key is not old_key or item is not old_item:
                return dict(items)
        return value
    if isinstance(value, (list, tuple)):
        parts = [_rewrite(item, change) for item in value]
        if any(new is not old for new, old in zip(parts, value, strict=True)):
            value = parts if isinstance(value, list) else getattr(kind, "_make", tuple)(parts)
        return change(value)
    if isinstance(value, BaseMessage):
        # Most of a long thread's values are its messages' empty fields, so those cost no call.
        changed = {
            name: new
            for name, old in value.__dict__.items()
            if (type(old) not in _PLAIN or old) and (new := _rewrite(old, change)) is not old
        }
        return value.model_copy(update=changed) if changed else value
    if kind in (Send, Command, Interrupt, Overwrite):
        names = ("arg",) if kind is Send else [field.name for field in dataclasses.fields(value)]
        before = {name: getattr(value, name) for name in names}
        if (after := _rewrite(before, change)) is not before:
            value = copy.copy(value)
            for name, item in after.items():
                object.__setattr__(value, name, item)
    return value
