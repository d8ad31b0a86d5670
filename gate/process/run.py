"""A run inside its agent's process. It lasts across pauses for as long as the worker keeps it."""

from __future__ import annotations

import asyncio
import copy
import traceback
from collections import deque
from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import Any

from gate.core.values import clip
from gate.errors import GateError, Halted, ToolDenied
from gate.process import children, wire
from gate.process.alive import LiveState, identical
from gate.process.answers import faults_of_edit
from gate.process.attempt import GraphAttempt
from gate.process.connection import WorkerChannel
from gate.process.facts import RunFacts
from gate.process.loading import GraphRequest, Loaded
from gate.process.loading.contents import tools_of
from gate.process.loading.contexts import context_for
from gate.process.store import Store
from gate.process.wire import Frame


class HostedRun:
    """Takes the worker's commands in one task, since what a factory opens must close in that task.

    They are `open`, then `check_edits`, `advance`, `resume` and `close`. Any error ends the run.
    """

    def __init__(self, worker: WorkerChannel, loaded: Loaded, shared: list[object]) -> None:
        """`shared` has the owners of programs that belong to no run under way."""
        self.worker, self._loaded, self._shared = worker, loaded, shared
        self.attempt: GraphAttempt | None = None
        self._live = LiveState()
        self._changed_variables: Callable[[], list[str]] = list
        self._commands: deque[Frame] = deque()
        self._arrived = asyncio.Event()
        self._current: Frame | None = None  # the command that is not yet answered

    def receive(self, command: Frame) -> None:
        self._commands.append(command)
        self._arrived.set()

    def forget(self) -> None:
        """It has closed, and from here on only stands for any programs that it left running."""
        self.attempt, self._live, self._changed_variables = None, LiveState(), list

    async def serve(self) -> None:
        try:
            async with AsyncExitStack() as stack:
                last = await self._obey(stack)
            self._reply(last)
        except BaseException as error:
            if self.attempt:
                self.attempt.gate.closed = True
            number = self._current.number if self._current else 0
            self.worker.connection.send(Frame(self.worker.channel, number, wire.ERROR, told(error)))

    async def _obey(self, stack: AsyncExitStack) -> Any:
        """Gives the last reply, which is sent once all is closed."""
        run = RunFacts(**(await self._next()).value["run"])
        attempt = self.attempt = GraphAttempt(self.worker, run, self._live, self._alive)
        store = Store(self.worker, self._loaded.project)
        self._request = GraphRequest(attempt.config, store, run.context)
        self._context = self._first_context = None
        with attempt.gate.applied():
            graph = await self._loaded.open(self._request, stack)
        if self._loaded.variables:
            self._changed_variables = self._loaded.variables.watch(graph, run.thread_id)
        graph = graph.copy({"store": self._request.store, "auto_validate": False})
        self._context = context_for(graph, run.context)
        self._first_context = context_for(graph, copy.deepcopy(run.context))
        self._reply({"recursion_limit": (graph.config or {}).get("recursion_limit")})
        while (command := await self._next()).name != "close":
            args = command.value
            if command.name == "resume":
                run = RunFacts(**args["run"])
                attempt = self.attempt = GraphAttempt(self.worker, run, self._live, self._alive)
                self._reply(None)
            elif command.name == "check_edits":
                self._reply(_faults_of_edits(graph, args["edits"]))
            else:
                with attempt.gate.applied():
                    stop = await attempt.advance(graph, self._context, **args)
                stop["alive"] = [] if "ended" in stop else self._alive()
                if "ended" in stop:
                    self._changed_variables()  # which notes them for the thread's next run
                stop["open"] = bool(stop["alive"] or (self._loaded.from_factory and "held" in stop))
                if not stop["open"]:
                    return stop
                self._reply(stop)
        return None

    def _alive(self) -> list[str]:
        """In words for a person: what no checkpoint holds."""
        found = [*self._request.sessions, *self._live.untracked()]
        if not identical(self._context, self._first_context):
            found.append("what its context held")
        if not found:  # a shell or a server is one of these too
            programs = (name for each in (self, *self._shared) for name in children.running(each))
            found = [f"the running program {name}" for name in programs]
        return list(dict.fromkeys([*found, *self._changed_variables()]))

    async def _next(self) -> Frame:
        while not self._commands:
            self._arrived.clear()
            await self._arrived.wait()
        self._current = self._commands.popleft()
        return self._current

    def _reply(self, value: Any) -> None:
        assert self._current
        self.worker.connection.send(
            Frame(self.worker.channel, self._current.number, wire.OK, value)
        )
        self._current = None


def _faults_of_edits(graph: Any, edits: list[dict[str, Any]]) -> list[dict[str, str]]:
    tools = tools_of(graph)
    return [
        faults_of_edit(tools[name], **edit) if (name := edit.pop("name")) in tools else {}
        for edit in edits
    ]


def told(error: BaseException) -> dict[str, str]:
    """An error, as the worker hears of it. It masks secrets, so these are cut only far out."""
    ours = isinstance(error, Halted | GateError) and not isinstance(error, ToolDenied)
    reason = str(error) if ours else f"{type(error).__name__}: {error}"
    trace = "".join(traceback.format_exception(error))
    return {"reason": clip(reason, 2**20), "traceback": clip(trace, 2**20)}
