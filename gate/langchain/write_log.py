"""Tells which writes were made by work that then failed, and so may be made a second time."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Collection

KEPT = 10_000  # writes; an outside process may make millions


class Attempts:
    """An attempt is one go at a graph, a graph task or a tool, and is known by a label."""

    def __init__(self) -> None:
        self._writes: deque[tuple[str, Collection[str]]] = deque(maxlen=KEPT)
        self._abandoned: set[str] = set()
        self._lock = threading.Lock()
        self.retrying: set[str] = set()  # the tasks that their retry policy has started over

    def wrote(self, entry_id: str, labels: Collection[str]) -> None:
        """`labels` are those of the attempts that enclose the call."""
        with self._lock:
            self._writes.append((entry_id, labels))

    def failed(self, label: str) -> bool:
        """True if it had made a write."""
        with self._lock:
            found = {entry_id for entry_id, labels in self._writes if label in labels}
            self._abandoned |= found
        return bool(found)

    def take_abandoned(self) -> list[str]:
        with self._lock:
            found, self._abandoned = self._abandoned, set()
        return sorted(found)


def labels_of(namespace: str) -> tuple[str, ...]:
    """Of the task with this checkpoint namespace, and of each task and graph around it."""
    parts = namespace.split("|")
    tasks = ["|".join(parts[:end]) for end in range(1, len(parts) + 1)]
    return (*tasks, *(f"{task}|" for task in tasks[:-1]))
