"""Notes which run put each item on a queue, so that whoever takes it works for that run."""

from __future__ import annotations

import asyncio
import queue
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any
from weakref import WeakSet

from gate.langchain.hook.origins import WorkOrigin, current, known, origin
from gate.langchain.places import here

Method = Callable[..., Any]


class _Senders:
    """Of one queue's items, by their identity. The queue keeps each alive until it is taken."""

    def __init__(self) -> None:
        self.of: dict[int, list[WorkOrigin | None]] = {}
        self.takers: WeakSet[Any] = WeakSet()
        self.lock = threading.RLock()

    def add(self, item: Any, sender: WorkOrigin | None) -> None:
        with self.lock:
            senders = self.of.setdefault(id(item), [])
            if senders and _differ(senders[-1], sender):
                # One object, such as a small number, from two runs: nothing tells them apart.
                senders[:] = [WorkOrigin(None, mixed=True)] * (len(senders) + 1)
            else:
                senders.append(sender)

    def pop(self, item: Any) -> WorkOrigin | None:
        with self.lock:
            senders = self.of.get(id(item), [None])
            sender = senders.pop()
            if not senders:
                self.of.pop(id(item), None)
            return sender


class SimpleQueue(queue.SimpleQueue[Any]):
    """The standard one is written in C, so its methods can't be patched."""

    def put_nowait(self, item: Any) -> None:
        self.put(item)

    def get_nowait(self) -> Any:
        return self.get(False)


def install() -> None:
    kind: Any
    for kind in (queue.Queue, SimpleQueue):
        kind.put, kind.get = _putting(kind.put), _getting(kind.get)
    queue.SimpleQueue = SimpleQueue  # type: ignore[misc]
    kind = asyncio.Queue  # whose `put` and `get` end in these
    kind.put_nowait, kind.get_nowait = _putting(kind.put_nowait), _getting(kind.get_nowait)
    kind.get = _awaiting(kind.get)


def _putting(put: Method) -> Method:
    @wraps(put)
    def noted(items: Any, item: Any, *args: Any, **options: Any) -> Any:
        sender = origin() if _carries_work(items) else None
        if sender and sender.place and not (sender.place.tasks or sender.place.parent):
            sender = None  # a module that fills a pool while it is imported
        if not (sender or "_gate_senders" in vars(items)):
            return put(items, item, *args, **options)
        senders = vars(items).get("_gate_senders") or vars(items).setdefault(
            "_gate_senders", _Senders()
        )
        # Whoever puts back what it took, such as a token, is not asking for anything.
        puts_back = (_task() or threading.current_thread()) in senders.takers
        senders.add(item, None if puts_back else sender)
        try:
            return put(items, item, *args, **options)
        except BaseException:
            senders.pop(item)
            raise

    return noted


def _getting(get: Method) -> Method:
    @wraps(get)
    def noted(items: Any, *args: Any, **options: Any) -> Any:
        if not isinstance(items, asyncio.Queue) and _waits(*args, **options):
            _note_idle(items)
        item = get(items, *args, **options)
        if senders := vars(items).get("_gate_senders"):
            senders.takers.add(_task() or threading.current_thread())
            _take(id(items), senders.pop(item))
        return item

    return noted


def _awaiting(get: Method) -> Method:
    @wraps(get)
    async def noted(items: Any) -> Any:
        _note_idle(items)
        return await get(items)

    return noted


def _waits(block: bool = True, timeout: float | None = None) -> bool:
    return block and timeout is None


def _note_idle(items: Any) -> None:
    """Whoever waits for good on an empty queue is done with the item before."""
    if (before := known()) and before.queue == id(items) and items.empty():
        before.used.set()


def _take(source: int, sender: WorkOrigin | None) -> None:
    before = known()
    if sender is None and (before is None or before.queue != source):
        return
    if before is None:
        place = here.get()
        before = WorkOrigin(place, detached=not place or place.step.completed or _in_background())
    # It may be gathering a batch, in which nothing says whose item a call is for.
    holds = before.queue == source and not before.used.is_set()
    mixed = holds and (before.mixed or _differ(before.sender, sender))
    fresh = threading.Event()
    taken = replace(before, sender=sender, queue=source, mixed=mixed, certain=False, used=fresh)
    current.set(taken)


def _differ(one: WorkOrigin | None, other: WorkOrigin | None) -> bool:
    return bool(one and other and one.gate is not other.gate)


def _carries_work(items: Any) -> bool:
    """Stacks are pools of connections, and LangGraph's queues hold the output of one run."""
    return not (
        isinstance(items, queue.LifoQueue) or type(items).__module__.startswith("langgraph")
    )


def _task() -> asyncio.Task[Any] | None:
    loop = asyncio._get_running_loop()
    return asyncio.current_task(loop) if loop else None


def _in_background() -> bool:
    """Whether this is a task that none awaits, by itself or through `gather` and the like."""
    task = _task()
    waiters = (getattr(call, "__self__", call) for call, _ in getattr(task, "_callbacks", ()) or ())
    return bool(task) and not any("asyncio" in _module_of(waiter) for waiter in waiters)


def _module_of(waiter: Any) -> str:
    return str(getattr(waiter, "__module__", None) or type(waiter).__module__)
