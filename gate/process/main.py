"""An agent's process: loads one agent, and executes its runs for the worker that started it."""

from __future__ import annotations

import asyncio
import contextvars
import os
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from gate.core.modes import Mode
from gate.drex import relay
from gate.langchain import hook
from gate.langchain.gate import Gate
from gate.process import children, wire
from gate.process.client import inquiries
from gate.process.connection import WorkerChannel, WorkerConnection
from gate.process.loading import Loaded, load
from gate.process.loop import Loop
from gate.process.run import HostedRun, told
from gate.process.wire import Frame
from gate.tuning import tune_gc

CLEAN_UP = 0.5  # seconds that a stopped run gets to end its own programs, such as a browser
GRACE = 20.0  # seconds that a stopped run's tools get to end, before the process is replaced


def main(worker: socket.socket) -> None:
    output: Any = sys.stdout
    output.reconfigure(line_buffering=True)  # the process is ended by a signal
    children.install()
    host = AgentHost(worker, _load_under_the_gate)
    relay.use(host.ask_drex)
    host.serve()
    os._exit(0)


def _load_under_the_gate(source: dict[str, Any], self_test: bool) -> Loaded:
    hook.install()
    if self_test:
        hook.self_test()
    hook.set_default(Gate.refusing())
    loaded = load(source)
    tune_gc()
    return loaded


class AgentHost:
    def __init__(self, worker: socket.socket, load: Callable[..., Loaded]) -> None:
        self._connection, self._load = WorkerConnection(worker), load
        self._loop = Loop()
        self._runs: dict[int, tuple[HostedRun, asyncio.Task[None]]] = {}
        self._shared: list[object] = [None]  # an import's programs have no owner
        self._inquiries: dict[int, asyncio.Task[None]] = {}
        self._stopping: set[asyncio.Task[None]] = set()

    def serve(self) -> None:
        """Until the worker goes."""

        def read() -> None:
            self._connection.read(self._dispatch)
            self._loop.stop()

        threading.Thread(target=read, name="worker", daemon=True).start()
        self._loop.spin()

    async def ask_drex(self, request: dict[str, Any]) -> Any:
        """For the process, not a run, since an import or a thread of its own may ask."""
        return await WorkerChannel(self._connection, wire.PROCESS).ask(
            Mode.ASYNC, "drex", **request
        )

    def _dispatch(self, frame: Frame) -> None:
        """On the reading thread, which can answer even while the loop is blocked."""
        if frame.name == "load":
            threading.Thread(target=self._import, args=[frame], name="load", daemon=True).start()
        elif frame.name == "culprit":
            run: Any = self._loop.running_owner()
            self._reply(frame, run and run.worker.channel)
        else:
            self._loop.call_soon(self._handle, frame)

    def _import(self, frame: Frame) -> None:
        try:
            self._loaded = self._load(**frame.value)
        except BaseException as error:
            self._reply(frame, told(error), wire.ERROR)
        else:
            self._reply(frame, self._loaded.version)

    def _reply(self, frame: Frame, value: Any, name: str = wire.OK) -> None:
        self._connection.send(Frame(frame.channel, frame.number, name, value))

    def _handle(self, frame: Frame) -> None:
        if frame.name == "open":
            self._begin(frame.channel)
        if frame.name == "ping":
            self._reply(frame, None)
        elif frame.name == "cancel":
            self._stopping.add(task := asyncio.create_task(self._cancel(frame)))
            task.add_done_callback(self._stopping.discard)
        elif frame.name == "inquire":
            self._inquiries[frame.channel] = asyncio.create_task(self._answer(frame))
        elif frame.name == "drop_inquiry":
            self._inquiries.pop(frame.channel).cancel()
        elif frame.name == "forget":
            run, _ = self._runs.pop(frame.channel)
            run.forget()
            self._shared[1:] = [each for each in (*self._shared[1:], run) if children.running(each)]
        else:
            self._runs[frame.channel][0].receive(frame)

    async def _answer(self, frame: Frame) -> None:
        worker = WorkerChannel(self._connection, frame.channel)
        try:
            self._reply(frame, await inquiries.answer(worker, self._loaded, **frame.value))
        except Exception as error:
            self._reply(frame, told(error), wire.ERROR)

    def _begin(self, channel: int) -> None:
        run = HostedRun(WorkerChannel(self._connection, channel), self._loaded, self._shared)
        context = contextvars.Context()
        context.run(children.owner.set, run)
        self._runs[channel] = run, context.run(asyncio.create_task, run.serve())

    async def _cancel(self, frame: Frame) -> None:
        """Answers whether nothing is left of the run. A thread can't be stopped, only outlived."""
        run, task = self._runs.pop(frame.channel)
        if run.attempt:
            run.attempt.gate.closed = True
        task.cancel()
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.shield(task), CLEAN_UP)
        others_may_use = children.running(run)  # such as a server that a module keeps
        children.end(run)
        deadline = time.monotonic() + GRACE

        def gone() -> bool:
            return task.done() and not self._loop.has_threads(run)

        await Mode.ASYNC.until(lambda: gone() or time.monotonic() > deadline)
        self._reply(frame, children.end(run) and gone() and not others_may_use)
