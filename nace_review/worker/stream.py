"""Masks and stores the events of a client's run, and tells the client what the run waits for."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from typing import Any
from weakref import WeakKeyDictionary

from gate.core.ledger import Status
from gate.core.modes import Mode
from nace_review import db
from nace_review.agents.models import AgentKind
from nace_review.fields import exact_json
from nace_review.ledger.masking.for_clients import for_client, interrupts_for_client, review_of
from nace_review.ledger.service import Ledger
from nace_review.runs.leases import Write
from nace_review.runs.models import Interrupt, InterruptStatus
from nace_review.streams import log
from nace_review.streams.log import StreamEvent
from nace_review.worker import tokens

LINGER = 0.025  # seconds that an event waits for others to go with, unless someone waits for it


class Stream:
    """Make it on a database thread, and use it on the worker's loop."""

    def __init__(self, ledger: Ledger, new_thread: bool) -> None:
        self.ledger, run = ledger, ledger.lease.run
        self.id = (run.request or {}).get("stream")
        self.digests = {} if new_thread else log.digests(run.thread_id)
        self.number, self._told = log.so_far(self.id) if run.attempts > 1 and self.id else (0, {})
        self.continues = bool(self.number)
        self._events: list[StreamEvent] = []
        self._parts: list[tuple[str, int, str, str]] = []
        self._state: str | None = None
        self._telling: dict[str, str] = {}
        self._withheld: defaultdict[Any, tokens.Withheld] = defaultdict(tokens.Withheld)
        self.batch: dict[str, Any] | None = None  # that is being written
        self._taken = False  # by `storing`
        self._stored = asyncio.Event()
        self._stored.set()
        # A front desk's message goes on where it was, unless one of its children was cut off.
        if self.number and run.crashes and run.agent.kind != AgentKind.FRONT_DESK:
            self.start_over(run.crashes + 1)

    def start_over(self, attempt: int) -> None:
        """Clients then drop the message that was cut off."""
        self._withheld.clear()
        data = {"run_id": self.id, "attempt": attempt}
        self._events.append(StreamEvent("metadata", [], data, []))

    def add(self, sent: list[StreamEvent], parts: list[Any], state: Any, last: bool) -> None:
        masker = self.ledger.masker
        self._parts += [
            (group, number, digest, log.dumps(for_client(value, masker, group)))
            for group, number, digest, value in parts
        ]
        if state is not None:
            self._state = log.dumps([for_client(state[0], masker), state[1]])
        for event in sent:
            if (message := tokens.message_of(event)) is None:
                self._keep([event])
                continue
            self._withheld[message].events.append(event)
            self._release(message, ended=tokens.is_last(event))
        for message in list(self._withheld) if last else ():
            self._release(message, ended=True)
        if not last:  # else it goes with the run's end or pause
            self._store_within(0 if any(map(tokens.message_of, sent)) else LINGER)

    def tell_of_calls(self) -> None:
        """Each that is held, and then what became of it. A graph's own step asks by interrupt."""
        for call in list(self.ledger.history.rows.values()):
            was = self._told.get(key := str(call.id))
            held = call.status == Status.PENDING and not call.interrupt_id
            if (held and was is None) or (was == Status.PENDING and not held):
                notice = review_of(call, self.ledger.masker)
                self._tell(StreamEvent("review", [], notice, []), {key: notice["status"]})
                self._store_within(0 if held else LINGER)

    @property
    def held(self) -> list[str]:
        """The calls that wait, as far as the client has heard."""
        return [key for key, told in self._told.items() if told == Status.PENDING]

    def tell_of_reviews(self, notices: Iterable[dict[str, Any]]) -> None:
        """Of other runs' calls, for which this one waits."""
        for notice in notices:
            if self._told.get(notice["id"]) != notice["status"]:
                self._tell(StreamEvent("review", [], notice, []), {notice["id"]: notice["status"]})

    def tell_of_interrupts(self, waiting: Iterable[Interrupt]) -> None:
        pending = (each for each in waiting if each.status == InterruptStatus.PENDING)
        if new := [each for each in pending if str(each.id) not in self._told]:
            told = dict.fromkeys((str(each.id) for each in new), "asked")
            shown = for_client(interrupts_for_client(new), self.ledger.masker)
            self._tell(StreamEvent("interrupts", [], shown, []), told)

    def told(self, key: str) -> str | None:
        return self._told.get(key)

    def note(self, key: str, value: str) -> None:
        """For later attempts. It is stored with the next events."""
        self._told[key] = self._telling[key] = value

    async def stored(self) -> None:
        """A run's status changes only after this, so a client that sees the change has it all."""
        self._store_soon()
        await self._stored.wait()

    @asynccontextmanager
    async def storing(self) -> AsyncIterator[list[Write]]:
        """All that is not stored, which the block must write or else raise."""
        while self.writing:
            await self._stored.wait()
        writes = (
            [log.appending(self.ledger.lease.run.thread_id, self.next_batch())] if self._any else []
        )
        self._taken = True
        try:
            yield writes
            self.batch = None
        finally:
            self._taken = False

    @property
    def writing(self) -> bool:
        return not self._stored.is_set()

    @property
    def _any(self) -> bool:
        return bool(self.batch or self._events or self._parts or self._state)

    def _store_within(self, seconds: float) -> None:
        if seconds:
            asyncio.get_running_loop().call_later(seconds, self._store_soon)
        else:
            self._store_soon()

    def _tell(self, event: StreamEvent, told: dict[str, str]) -> None:
        self._told |= told
        self._telling |= told
        self._events.append(event)

    def _release(self, message: Any, *, ended: bool) -> None:
        self._keep(self._withheld[message].release(self.ledger.masker, ended=ended))
        if ended:
            del self._withheld[message]

    def _keep(self, ready: list[StreamEvent]) -> None:
        for event in ready:
            if event.mode != "tokens":
                event = event._replace(data=for_client(event.data, self.ledger.masker))
            self._events.append(event)

    def _store_soon(self) -> bool:
        """False if there is nothing to store."""
        if self._taken or not self._any:
            return False
        self._stored.clear()
        loop = asyncio.get_running_loop()
        (_writers.get(loop) or _writers.setdefault(loop, _Writer())).include(self)
        return True

    def next_batch(self) -> dict[str, Any]:
        """The same one again, until it has been stored."""
        if self.batch is None:
            self.number += bool(self._events)
            run = self.ledger.lease.run
            self.batch = {
                "run": run.id,
                "lease": run.lease,
                "stream": self.id,
                "number": self.number,
                "events": log.dumps(self._events) if self._events else None,
                "told": exact_json(self._telling or None),
                "state": self._state,
                "parts": self._parts,
            }
            self._telling = {} if self._events else self._telling
            self._events, self._parts, self._state = [], [], None
        return self.batch

    def was_stored(self) -> None:
        log.announce(self.next_batch())
        self.batch = None
        if not self._store_soon():
            self._stored.set()

    def give_up(self) -> None:
        self.ledger.writer.halt("The run's lease has ended.", requeue=True)
        self._stored.set()


class _Writer:
    """Stores what all the streams of a worker have ready, with one statement at a time."""

    def __init__(self) -> None:
        self._ready: set[Stream] = set()
        self._task: asyncio.Task[None] | None = None

    def include(self, stream: Stream) -> None:
        self._ready.add(stream)
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._write_all())

    async def _write_all(self) -> None:
        while self._ready:
            streams, self._ready = [each for each in self._ready if each.writing], set()
            if streams and not await self._write(streams):
                await asyncio.sleep(0.01)

    async def _write(self, streams: list[Stream]) -> bool:
        """False if none of them could be stored just now."""
        batches = [stream.next_batch() for stream in streams]
        try:
            written = await Mode.ASYNC.offload(db.executor, db.reconnecting, log.append, batches)
        except db.Unreachable:
            written = {b["run"]: False for s, b in zip(streams, batches, strict=True) if _goes(s)}
        except Exception as error:
            for stream in streams:
                if len(streams) > 1:  # so that only the run whose fault it is fails
                    await self._write([stream])
                else:
                    stream.ledger.writer.halt(f"An event of this run can't be stored: {error}")
                    stream.give_up()
            return True
        for stream, batch in zip(streams, batches, strict=True):
            if batch["run"] not in written:
                stream.give_up()
            elif written[batch["run"]]:
                stream.was_stored()
            else:
                self._ready.add(stream)
        return any(written.values())


def _goes(stream: Stream) -> bool:
    return stream.ledger.writer.stop is None


_writers: WeakKeyDictionary[asyncio.AbstractEventLoop, _Writer] = WeakKeyDictionary()
