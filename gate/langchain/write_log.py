"""Tells which writes were made by work that then failed, and so may be made a second time."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Collection
from contextvars import ContextVar
from weakref import ref

KEPT = 10_000  # writes; an outside process may make millions


class WriteSpan:
    """Work that begins here, and that its caller may start over, as a retry or a fallback does.

    It gathers the labels of the writes and graphs that follow in this context, while it is held.
    """

    def __init__(self) -> None:
        self.labels: set[str] = set()
        _spans.set((*(each for each in _spans.get() if each()), ref(self)))

    @staticmethod
    def include(label: str) -> None:
        for each in _spans.get():
            if span := each():
                span.labels.add(label)


_spans: ContextVar[tuple[ref[WriteSpan], ...]] = ContextVar("gate_spans", default=())


class Attempts:
    """An attempt is one go at a graph, a graph task or a tool, and is known by a label."""

    def __init__(self) -> None:
        self._writes: deque[tuple[str, Collection[str]]] = deque(maxlen=KEPT)
        self._abandoned: set[str] = set()
        self._failed: deque[str] = deque(maxlen=KEPT)
        self._lock = threading.Lock()
        self.fatal: set[str] = set()  # the failed tasks that end their run, unless it has a handler
        self.retrying: set[str] = set()  # the tasks that their retry policy has started over

    def wrote(self, entry_id: str, labels: Collection[str]) -> None:
        """`labels` are those of the attempts that enclose the call."""
        WriteSpan.include(entry_id)
        with self._lock:
            self._writes.append((entry_id, labels))

    def failed(self, label: str) -> bool:
        """True if it had made a write."""
        with self._lock:
            found = {entry_id for entry_id, labels in self._writes if label in labels}
            self._abandoned |= found
            self._failed.append(label)
        return bool(found)

    def given_up(self, labels: set[str]) -> bool:
        """Like `failed`, but not for writes that failed themselves, which may yet be corrected."""
        if not labels:
            return False
        with self._lock:
            found = {key for key, around in self._writes if not labels.isdisjoint((key, *around))}
            found.difference_update(self._failed)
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
