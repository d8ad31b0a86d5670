"""The messages between a worker and an agent's process: JSON, with any bytes behind it.

The worker reads what agent code could have written, so nothing here can name a class to load.
"""

from __future__ import annotations

import json
import secrets
import struct
from collections.abc import Iterator
from dataclasses import fields
from datetime import datetime
from typing import Any, NamedTuple

MAX_FROM_AGENT = 256 * 2**20  # bytes in one message
OK, ERROR = "ok", "error"  # the names of replies
PROCESS = 0  # the channel for the process as a whole. Each run has one of its own.
_HEAD = struct.Struct("!II16s")
_BYTES = secrets.token_hex(8)  # the key that stands for bytes, which no data can then imitate


class Frame(NamedTuple):
    channel: int
    number: int  # which its reply repeats; 0 if none is wanted
    name: str
    value: Any


def encode(frame: Frame) -> bytes:
    data = bytearray()

    def other(value: Any) -> Any:
        if isinstance(value, bytes | bytearray | memoryview):
            data.extend(value)
            return {_BYTES: [len(data) - len(value), len(data)]}
        if isinstance(value, datetime):
            return value.isoformat()
        return {field.name: getattr(value, field.name) for field in fields(value)}

    text = json.dumps(frame, default=other, ensure_ascii=False, separators=(",", ":"))
    body = text.encode(errors="surrogatepass")
    return _HEAD.pack(len(body), len(data), _BYTES.encode()) + body + data


class Reader:
    """Makes frames of the bytes as they come. Raises ValueError for any that is no frame."""

    def __init__(self, limit: float = float("inf")) -> None:
        self._buffer = bytearray()
        self._limit = limit

    def feed(self, more: bytes) -> Iterator[Frame]:
        buffer = self._buffer
        buffer += more
        while len(buffer) >= _HEAD.size:
            text_size, data_size, key = _HEAD.unpack_from(buffer)
            middle, end = _HEAD.size + text_size, _HEAD.size + text_size + data_size
            if end > self._limit:
                raise ValueError("a message is too large")
            if len(buffer) < end:
                return
            text, data = buffer[_HEAD.size : middle], bytes(buffer[middle:end])
            del buffer[:end]
            yield _decode(text, data, key)


def _decode(text: bytearray, data: bytes, key: bytes) -> Frame:
    name = key.decode()

    def restore(value: dict[str, Any]) -> Any:
        return data[slice(*value[name])] if name in value else value

    return Frame(*json.loads(text, object_hook=restore if key in text else None))
