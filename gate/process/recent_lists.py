"""The long lists that this process saved last, so that a thread's next run need not unpack them."""

from __future__ import annotations

import threading
from typing import Any, NamedTuple

from gate.process.client.encoding import encode
from gate.process.lists import WHOLE_UP_TO, SavedList, twin

MAX_BYTES = 32 * 2**20
ITEM_BYTES = 2000  # of a message's objects and their copies, beside its text
Key = tuple[str, str, str]  # a thread, a namespace and a channel


class Recent(NamedTuple):
    saved: SavedList
    items: list[Any]  # its own, since the program may share those that it made between threads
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

    def keep(
        self, key: Key, saved: SavedList, items: list[Any], earlier: SavedList | None, kept: int
    ) -> None:
        """`kept` counts the items that `earlier` had too."""
        with self._lock:
            before = self._lists.pop(key, None)
            self._size -= before.size if before else 0
            if not WHOLE_UP_TO < len(items) == len(saved.copies):
                return
            goes_on = before and kept and before.saved is earlier
            size, old = (before.size, before.items[:kept]) if before and goes_on else (0, [])
            new = list(map(twin, items[len(old) :]))
            size += len(encode(new)) + ITEM_BYTES * len(new)
            self._lists[key] = Recent(saved, old + new, size)
            self._size += size
            while self._size > MAX_BYTES:
                self._size -= self._lists.pop(next(iter(self._lists))).size


recent_lists = RecentLists()
