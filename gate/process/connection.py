"""The agent process's end of its socket to the worker, for any thread and any loop."""

from __future__ import annotations

import asyncio
import socket
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import Any

from gate.core.modes import Mode
from gate.errors import Halted
from gate.process import wire
from gate.process.wire import Frame

LINGER = 0.02  # seconds
_GONE = "The worker has gone."


class WorkerConnection:
    def __init__(self, worker: socket.socket) -> None:
        self._socket = worker
        self._in_order = threading.Lock()
        self._unsent = bytearray()
        self._numbers = count(1)
        self._awaited: dict[int, Future[Any]] = {}

    def read(self, handle: Callable[[Frame], None]) -> None:
        """Until the worker goes. Give it a thread, since a call may block the loop for a reply."""
        reader = wire.Reader()
        with suppress(OSError):
            while more := self._socket.recv(2**18):
                for frame in reader.feed(more):
                    if frame.name == wire.OK:
                        self._awaited.pop(frame.number).set_result(frame.value)
                    elif frame.name == wire.ERROR:
                        self._awaited.pop(frame.number).set_exception(Halted(frame.value))
                    else:
                        handle(frame)
        with self._in_order:
            self._socket.close()
        while self._awaited:
            self._awaited.popitem()[1].set_exception(Halted(_GONE))

    def send(self, frame: Frame, reply: Future[Any] | None = None) -> None:
        """Raises ValueError for a message that is too large."""
        self._write(_encoded(frame), {frame.number: reply} if reply else {})

    def send_later(self, frame: Frame) -> None:
        """With the next message, which saves waking the worker, or else soon."""
        data, loop = _encoded(frame), asyncio._get_running_loop()
        with self._in_order:
            if loop and not self._unsent:
                loop.call_later(LINGER, self._write, b"", {})
            self._unsent += data

    def _write(self, data: bytes, awaited: dict[int, Future[Any]]) -> None:
        with self._in_order:
            whole, self._unsent = self._unsent + data, bytearray()
            try:
                if self._socket.fileno() >= 0:
                    self._awaited |= awaited
                if whole:
                    self._socket.sendall(whole)
            except OSError:
                if awaited:
                    raise Halted(_GONE) from None

    def request(self, channel: int, name: str, args: dict[str, Any]) -> Future[Any]:
        reply: Future[Any] = Future()
        reply.set_running_or_notify_cancel()  # the worker goes on with it, whoever gives up
        self.send(Frame(channel, next(self._numbers), name, args), reply)
        return reply


@dataclass(frozen=True, slots=True)
class WorkerChannel:
    """The worker, as one run sees it. `nace_review.worker.requests` has what it may ask."""

    connection: WorkerConnection
    channel: int

    async def ask(self, mode: Mode, name: str, /, **args: Any) -> Any:
        """Raises `Halted` once the run must stop."""
        try:
            reply = self.connection.request(self.channel, name, args)
        except ValueError as error:
            raise self.cannot_store(error) from error
        return await mode.result(reply)

    def tell(self, name: str, /, **args: Any) -> None:
        self._send(self.connection.send, name, args)

    def note(self, name: str, /, **args: Any) -> None:
        """As `tell`, for what is in no hurry. Off the loop, send something more after it."""
        self._send(self.connection.send_later, name, args)

    def _send(self, send: Callable[[Frame], None], name: str, args: dict[str, Any]) -> None:
        try:
            send(Frame(self.channel, 0, name, args))
        except ValueError as error:
            raise self.cannot_store(error) from error

    def cannot_store(self, error: Exception) -> Halted:
        """The worker is told, since the agent's code may catch what is raised."""
        reason = f"A value of this run can't be stored or read: {error}"
        self.tell("halt", reason=reason[:100_000])
        return Halted(reason)


def _encoded(frame: Frame) -> bytes:
    data = wire.encode(frame)
    if len(data) > wire.MAX_FROM_AGENT:
        raise ValueError(f"it is over {wire.MAX_FROM_AGENT >> 20} MB")
    return data
