"""The worker's end of one agent process. Use it only on the worker's loop."""

from __future__ import annotations

import asyncio
import socket
import time
from collections.abc import Awaitable, Callable
from itertools import count
from typing import Any, Protocol

from pydantic import BaseModel

from gate.errors import GateError, Halted
from gate.process import wire
from gate.process.wire import Frame
from nace_review.agents.drex_relay import relay_to_drex
from nace_review.sandbox.process import ConfinedProcess


class AgentFailed(GateError):
    """The agent's code raised an error, which ended its run in that process."""

    def __init__(self, reason: str, traceback: str) -> None:
        super().__init__(reason)
        self.traceback = traceback


class ProcessEnded(GateError):
    def __init__(self, how: str, *, by_worker: bool = False) -> None:
        super().__init__(f"The agent's process {how}.")
        self.by_worker = by_worker  # for a fault that no other cause explains
        self.loading = False


class _Failure(BaseModel):
    reason: str
    traceback: str


class Guest(Protocol):
    """A run in a process."""

    @property
    def working(self) -> bool: ...

    def handle(self, name: str, args: dict[str, Any]) -> Awaitable[Any] | None:
        """Does what the process asks for this run, at once unless it gives an awaitable."""

    def cut_off(self, cause: AgentFailed | ProcessEnded) -> None:
        """The run is no longer in the process, which nobody was asking anything."""


class AgentProcess(asyncio.Protocol):
    def __init__(self) -> None:
        self.version = ""
        self.guests: dict[int, Guest] = {}  # by channel
        self.ended: ProcessEnded | None = None
        self.retired = False  # it takes no new runs, and ends with its last
        self.idle_since = time.monotonic()
        self._reader = wire.Reader(wire.MAX_FROM_AGENT)
        self._numbers = count(1)
        self._awaited: dict[int, asyncio.Future[Any]] = {}
        self._tasks: set[asyncio.Future[Any]] = set()
        self._drex_turns = asyncio.Semaphore(8)  # the judge shares their connections
        self._transport: Any = None
        self._child: ConfinedProcess | None = None
        self._cause: ProcessEnded | None = None

    async def start(self, spawn: Callable[[socket.socket], ConfinedProcess]) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            self._child = await asyncio.to_thread(spawn, theirs)
        loop = asyncio.get_running_loop()
        self._transport, _ = await loop.connect_accepted_socket(lambda: self, ours)

    def admit(self, guest: Guest) -> int:
        self.guests[channel := next(self._numbers)] = guest
        return channel

    def dismiss(self, channel: int) -> None:
        self.guests.pop(channel, None)
        self.idle_since = time.monotonic()

    def ask(self, channel: int, name: str, /, **args: Any) -> asyncio.Future[Any]:
        """It gives the reply, or raises AgentFailed or ProcessEnded."""
        reply = asyncio.get_running_loop().create_future()
        if self.ended:
            reply.set_exception(self.ended)
        else:
            self._awaited[number := next(self._numbers)] = reply
            self.send(Frame(channel, number, name, args))
        return reply

    def send(self, frame: Frame) -> None:
        if not self._transport.is_closing():
            self._transport.write(wire.encode(frame))

    def memory(self) -> int:
        return self._child.memory() if self._child else 0

    def kill(self, how: str = "was stopped", *, by_worker: bool = False) -> None:
        self.retired = True
        self._cause = self._cause or ProcessEnded(how, by_worker=by_worker)
        if self._transport:
            self._transport.abort()

    async def gone(self) -> None:
        await asyncio.sleep(0)  # for `connection_lost`
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def data_received(self, data: bytes) -> None:
        try:
            for frame in self._reader.feed(data):
                self._receive(frame)
        except (ValueError, TypeError, RecursionError) as error:
            self.kill(f"sent something that can't be read ({type(error).__name__})")

    def connection_lost(self, error: Exception | None) -> None:
        self.retired = True
        self._keep(self._end())

    async def _end(self) -> None:
        """Its runs hear of it only once no tool of theirs can be running."""
        assert self._child
        if self._cause is None:
            self._cause = ProcessEnded(await asyncio.to_thread(self._child.ending))
        await asyncio.to_thread(self._child.kill)
        self.ended = self._cause
        for reply in self._awaited.values():
            if not reply.done():
                reply.set_exception(self.ended)
        for guest in list(self.guests.values()):
            guest.cut_off(self.ended)

    def _receive(self, frame: Frame) -> None:
        guest = self.guests.get(frame.channel)
        if frame.name in (wire.OK, wire.ERROR):
            failed = frame.name == wire.ERROR
            failure = AgentFailed(**vars(_Failure(**frame.value))) if failed else None
            reply = self._awaited.pop(frame.number, None)
            if reply and not reply.done():
                reply.set_exception(failure) if failure else reply.set_result(frame.value)
            elif failure and guest and not reply:
                guest.cut_off(failure)
            return
        if frame.name == "drex":
            self._keep(self._answer(frame, self._ask_drex(frame.value)))
            return
        try:
            if guest is None:
                raise Halted("The run has stopped.")
            work = guest.handle(frame.name, frame.value)
        except Halted as halt:
            self._reply(frame, wire.ERROR, str(halt))
        else:
            if work is not None:
                self._keep(self._answer(frame, work))

    async def _ask_drex(self, request: Any) -> Any:
        async with self._drex_turns:
            return None if self.ended else await relay_to_drex(request)

    async def _answer(self, frame: Frame, work: Awaitable[Any]) -> None:
        try:
            self._reply(frame, wire.OK, await work)
        except Halted as halt:
            self._reply(frame, wire.ERROR, str(halt))

    def _reply(self, frame: Frame, name: str, value: Any) -> None:
        if frame.number:
            self.send(Frame(frame.channel, frame.number, name, value))

    def _keep(self, work: Awaitable[None]) -> None:
        self._tasks.add(task := asyncio.ensure_future(work))
        task.add_done_callback(self._tasks.discard)
