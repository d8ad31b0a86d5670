"""The long lists that this process saved last, so that a thread's next run need not unpack them."""

from __future__ import annotations

import threading
from typing import Any, NamedTuple

from gate.process.client.encoding import encode
from gate.process.lists import WHOLE_UP_TO, SavedList

MAX_BYTES = 32 * 2**20
ITEM_BYTES = 2000  # of a message's objects and their copies, beside its text
Key = tuple[str, str, str]  # a thread, a namespace and a channel


class Recent(NamedTuple):
    saved: SavedList
    items: list[Any]
    size: int


class RecentLists:
    def __init__(self) -> None:
        self._lists: dict[Key, Recent] = {}  # the oldest first
        self._size = 0
        self._lock = threading.Lock()

    def find(self, key: Key, version: str) -> Recent | None:
        """Only if it is the version that the database has, and no item has changed since."""
        found = self._lists.get(key)
        if found and found.saved.version == version and found.saved.holds(found.items):
            return found
        return None

    def keep(self, key: Key, saved: SavedList, items: list[Any], unchanged: int = 0) -> None:
        """`unchanged` counts the items that the list before it had too."""
        with self._lock:
            before = self._lists.pop(key, None)
            self._size -= before.size if before else 0
            if not WHOLE_UP_TO < len(items) == len(saved.copies):
                return
            size, new = (before.size, items[unchanged:]) if before and unchanged else (0, items)
            size += len(encode(new)) + ITEM_BYTES * len(new)
            self._lists[key] = Recent(saved, list(items), size)
            self._size += size
            while self._size > MAX_BYTES:
                self._size -= self._lists.pop(next(iter(self._lists))).size


recent_lists = RecentLists()
