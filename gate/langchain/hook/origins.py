"""Which run a call belongs to, when it is made on a thread or task that several runs may share.

A thread inherits the place of whoever started it, but may go on to work for others. So the place
counts only while nobody else can be meant, and work that came through a queue is its sender's.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any, NoReturn
from weakref import WeakKeyDictionary

from gate.core.modes import Mode
from gate.core.threads import setting
from gate.errors import ToolDenied
from gate.langchain.gate import Gate
from gate.langchain.places import Place, at, here

JOINED = "_gate_joined"  # on a thread that a run started
JOIN_SECONDS = 10.0  # how long a thread's call waits for its node to join the thread


@dataclass(frozen=True, slots=True)
class WorkOrigin:
    """Where the running code got its work. It holds only while `here` is still `place`."""

    place: Place | None
    certain: bool = False  # the work is one job, which `place` handed over
    detached: bool = False  # it is not the node itself, so it may serve others
    joined: threading.Event | None = None  # of a bare thread: its node waits for it
    sender: WorkOrigin | None = None  # of the item that it last took from a queue
    queue: int = 0  # the id of that queue
    mixed: bool = False  # it holds items of several runs
    used: threading.Event = field(default_factory=threading.Event)  # it has acted on that item

    @property
    def gate(self) -> Gate | None:
        if self.sender and self.detached:
            return self.sender.gate
        return self.place.gate if self.place else None


class _NoKnownRun(Gate):
    async def guard(self, mode: Mode, place: Place, tool: Any, *rest: Any, **more: Any) -> NoReturn:
        # Not `Halted`, which would end a thread that other runs are waiting for.
        raise ToolDenied(
            "deny.blocked",
            f"{tool.name} was called on a thread or task that runs may share, and no run under way "
            "is known to have asked for it. Call it from the node, from a thread that the node "
            "joins, or through an executor or a queue.",
        )


current: ContextVar[WorkOrigin | None] = ContextVar("gate_origin", default=None)
_NO_KNOWN_RUN = _NoKnownRun.refusing().root
_run_numbers: WeakKeyDictionary[Gate, int] = WeakKeyDictionary()  # 0 if others were running
_numbers = count(1)
_latest = 0
_lock = threading.RLock()


def known() -> WorkOrigin | None:
    found = current.get()
    return found if found and found.place is here.get() else None


def origin() -> WorkOrigin | None:
    """Whom work that is handed on from here is for."""
    found, place = known(), here.get()
    if found and found.sender and found.detached and not found.mixed:
        return found.sender
    if found and found.mixed:
        return found
    if found and found.place and (found.detached or not found.sender):
        return found
    return WorkOrigin(place, certain=not _has_ended(place)) if place else None


@contextmanager
def working_for(source: WorkOrigin | None) -> Iterator[None]:
    with setting(current, source), at(source.place if source else None):
        yield


def in_place(place: Place) -> Place:
    """Nobody may be there to catch a pause, so calls wait where they are."""
    return replace(place, pausable=False, durable=False)


def place_of_call() -> Place | None:
    """The place that a call made here belongs to. If that is unclear, one that refuses it."""
    if found := known():
        found.used.set()
        return _resolve(found)
    place = here.get()
    if place and _shares_process(place.gate) and _has_ended(place):
        return _NO_KNOWN_RUN
    return place


def serves_a_queue() -> bool:
    found = known()
    return bool(found and found.sender and found.detached)


def _resolve(source: WorkOrigin) -> Place | None:
    place = source.place
    if source.mixed:
        return _NO_KNOWN_RUN
    if source.sender:
        own = place is not None and source.sender.gate is place.gate
        if place and own and not _has_ended(place):
            return place
        sent = _resolve(source.sender)
        awaited = not source.detached or (source.joined and source.joined.is_set())
        if sent is None or sent.gate.closed or (awaited and not own):
            return _NO_KNOWN_RUN
        if place and not _has_ended(place) and _has_ended(sent):
            return _NO_KNOWN_RUN  # it may be a token that was left there, and the work its own
        return in_place(sent)
    if place is None or source.certain or not _shares_process(place.gate):
        return place
    if source.joined:
        deadline = time.monotonic() + (0 if _on_a_shared_loop() else JOIN_SECONDS)
        while not source.joined.wait(0.01):
            if _has_ended(place) or place.gate.closed or time.monotonic() > deadline:
                return _NO_KNOWN_RUN
    return _NO_KNOWN_RUN if _has_ended(place) or (source.detached and place.gate.closed) else place


def _on_a_shared_loop() -> bool:
    started_by_a_run = JOINED in vars(threading.current_thread())
    return Mode.BLOCKING.stalls_a_loop and not started_by_a_run


def _has_ended(place: Place) -> bool:
    return place.step.completed or (place.step.paused and place.gate.closed)


def _shares_process(gate: Gate) -> bool:
    """Whether any other run has been under way in this process since this one began."""
    global _latest
    with _lock:
        if gate not in _run_numbers and not gate.closed:
            alone = all(other.closed for other in _run_numbers)
            _latest = next(_numbers)
            _run_numbers[gate] = _latest if alone else 0
        return _run_numbers.get(gate, _latest) != _latest
