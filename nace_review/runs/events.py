"""News of changes, for sockets and long polls. It can be lost: a listener must re-read at times.

Every event is a dict with `type`, `run` and `agent` (ids), and:

    run        status
    call       id, name, status, execution, held (whether a person was asked)
    interrupt  id, status
    messages   (the run's transcript grew)
    text       id, text (more of a message that a model is writing; not masked)

One more, `{"type": "resync"}`, tells every listener that it may have missed some. And `notify`
sends `{"type": "news"}` to the listeners of one topic alone.
"""

from __future__ import annotations

import asyncio
import logging
import threading
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

from channels.layers import get_channel_layer
from django.db import connection, transaction

T = TypeVar("T")
Event = dict[str, Any]
Listener = Callable[[Event], None]
GROUP = "events"
LINGER = 0.025  # seconds
REJOIN = 60.0  # seconds, since a membership of the in-memory layer lapses
REREAD = 2.0  # seconds, since an event can be lost
log = logging.getLogger(__name__)


class _Hub:
    """A process's one membership of the channel layer, shared by all of its listeners."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.listeners: defaultdict[str | None, set[Listener]] = defaultdict(set)
        self._outbox: deque[Event] = deque()
        self._due = False
        self._sender: asyncio.Task[None] | None = None
        self._member: asyncio.Task[None] | None = None
        self._receiver: asyncio.Task[None] | None = None
        self._joined = asyncio.Event()

    def send(self, event: Event, hurry: bool) -> None:
        """From any thread. An event in no hurry goes with the next that is, or soon after."""
        self._outbox.append(event)
        if hurry:
            self.loop.call_soon_threadsafe(self._flush)
        elif not self._due:
            self._due = True
            self.loop.call_soon_threadsafe(self.loop.call_later, LINGER, self._flush_late)

    def _flush_late(self) -> None:
        self._due = False
        self._flush()

    def _flush(self) -> None:
        if self._outbox and (self._sender is None or self._sender.done()):
            self._sender = self.loop.create_task(self._send_all())

    async def flushed(self) -> None:
        self._flush()
        if self._sender:
            await self._sender

    async def join(self) -> None:
        if self._member is None:
            self._member = self.loop.create_task(self._stay_joined())
        await self._joined.wait()

    async def _send_all(self) -> None:
        while self._outbox:
            batch = [self._outbox.popleft() for _ in range(len(self._outbox))]
            try:
                async with asyncio.timeout(2):
                    await get_channel_layer().group_send(GROUP, {"type": GROUP, "events": batch})
            except Exception as error:
                log.warning("Live updates were not sent: %s", type(error).__name__)

    async def _stay_joined(self) -> None:
        layer, channel = get_channel_layer(), None
        while True:
            try:
                async with asyncio.timeout(2):
                    channel = channel or await layer.new_channel()
                    await layer.group_add(GROUP, channel)
            except Exception as error:
                log.warning("Live updates are not arriving: %s", type(error).__name__)
                self._joined.set()
                self._deliver({"type": "resync"})
                await asyncio.sleep(1)
                continue
            self._joined.set()
            if self._receiver is None or self._receiver.done():
                self._receiver = self.loop.create_task(self._receive(layer, channel))
            await asyncio.sleep(REJOIN)

    async def _receive(self, layer: Any, channel: str) -> None:
        while True:
            for event in (await layer.receive(channel))["events"]:
                self._deliver(event)

    def _deliver(self, event: Event) -> None:
        if "topic" in event:
            topics = [event["topic"]]
        else:
            topics = [event["run"], None] if "run" in event else list(self.listeners)
        for listener in [each for topic in topics for each in self.listeners.get(topic, ())]:
            try:
                listener(event)
            except Exception:
                log.exception("A listener failed")


_hub: _Hub | None = None
_lock = threading.Lock()


def use_loop(loop: asyncio.AbstractEventLoop) -> None:
    """Names the process's loop, the only one from which the in-memory layer may be touched."""
    global _hub
    _hub = _Hub(loop)


async def flush() -> None:
    """On that loop, before it stops."""
    await _the_hub().flushed()


def _the_hub() -> _Hub:
    global _hub
    with _lock:
        if _hub is None or _hub.loop.is_closed():  # a command
            # Not uvloop's, which can crash a process that exits while it runs.
            _hub = _Hub(asyncio.new_event_loop())
            threading.Thread(target=_hub.loop.run_forever, name="events", daemon=True).start()
        return _hub


def after_commit(work: Callable[[], None]) -> None:
    """Unlike `on_commit`, it needs no connection outside a transaction, so any thread may call."""
    if connection.in_atomic_block:
        transaction.on_commit(work)
    else:
        work()


def publish(kind: str, run_id: Any, agent_id: int, *, hurry: bool = True, **facts: Any) -> None:
    event = {"type": kind, "run": str(run_id), "agent": agent_id, **facts}
    after_commit(lambda: _the_hub().send(event, hurry))


def notify(topic: str, *, hurry: bool = True, **facts: Any) -> None:
    """For those who listen with the topic in a run's place."""
    after_commit(lambda: _the_hub().send({"type": "news", "topic": topic, **facts}, hurry))


@asynccontextmanager
async def listening(listener: Listener, run: Any = None) -> AsyncIterator[None]:
    """Calls `listener`, on the server's loop, with each event or each of one run.

    Read the state after entering, so that no change falls between the two.
    """
    hub, topic = _the_hub(), run and str(run)
    await hub.join()
    hub.listeners[topic].add(listener)
    try:
        yield
    finally:
        hub.listeners[topic].discard(listener)
        if not hub.listeners[topic]:
            del hub.listeners[topic]


def watch(run: Any, listener: Listener) -> Callable[[], object]:
    """`listening`, from any thread, until what it returns is called. It calls once at the start."""

    async def listen() -> None:
        async with listening(listener, run):
            listener({"type": "resync"})
            await asyncio.Future()

    return asyncio.run_coroutine_threadsafe(listen(), _the_hub().loop).cancel


async def poll(
    run: Any,
    look: Callable[[], Awaitable[tuple[T, float]]],
    matters: Callable[[Event], bool],
    timeout: float,
    *,
    delay: float = 0,
) -> T:
    """Looks after each event of the run that matters, until it has seen enough or time is up.

    `look` gives what it found, and the most seconds until it should look again: 0 for enough.
    """
    clock, changed = asyncio.get_running_loop().time, asyncio.Event()
    deadline = clock() + timeout

    def hear(event: Event) -> None:
        if event["type"] == "resync" or matters(event):
            changed.set()

    async with listening(hear, run):
        while True:
            if delay:
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(min(deadline, clock() + min(delay, REREAD))):
                        await changed.wait()
            changed.clear()
            found, delay = await look()
            if not delay or clock() >= deadline:
                return found
