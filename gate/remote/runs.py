"""One process may serve many people, so each call goes to the run of its own conversation."""

from __future__ import annotations

import os
import sys
import threading
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any
from uuid import uuid4

from gate.core.call import Call
from gate.core.ledger import Entry, Next, Outcome
from gate.core.messages import Message
from gate.core.modes import Mode
from gate.core.scene import Scene
from gate.core.threads import setting
from gate.core.values import digest
from gate.remote.ledger import RemoteLedger
from gate.remote.outputs import RecentOutputs
from gate.remote.run import RemoteRun
from gate.remote.server import Server

KEPT_THREADS = 1000
KEPT_CALLS = 10_000  # that have ended, and may yet be abandoned


@dataclass(frozen=True, slots=True)
class CallSite:
    """Where a call is made, by the program's own ids. With no thread, its run is the process's."""

    thread: str = ""
    run: str = ""
    task: str | None = None  # within which the key of a call is unique


class ThreadRun:
    """One run on the server."""

    def __init__(self, runs: Runs, origin: CallSite, request: str) -> None:
        self.origin, self.request = origin, request
        self.outputs = RecentOutputs()
        self.under_way: set[str] = set()  # the keys of its calls
        self.run = RemoteRun(
            runs.server,
            lambda: {
                "program": os.path.basename(sys.argv[0]) if sys.argv else "",
                **({"thread": origin.thread[:1000]} if origin.thread else {}),
                "process": f"{runs.id}-{os.getpid()}",  # a fork has its own
            },
            runs.report,
            needed=lambda: not origin.thread or bool(self.under_way),
        )
        self.ledger = RemoteLedger(self.run.ask, runs.timeout, runs.outcomes)


@dataclass(frozen=True, slots=True)
class _Running:
    """The call whose tool is running. That tool's own calls belong with it."""

    key: str
    conversation: ThreadRun
    messages: list[Message]


_enclosing: ContextVar[_Running | None] = ContextVar("tool", default=None)
_origin: ContextVar[CallSite | None] = ContextVar("origin", default=None)


class Runs:
    """The ledger of the whole process."""

    def __init__(self, server: Server, timeout: float, report: Callable[[str], None]) -> None:
        self.server, self.timeout, self.report = server, timeout, report
        self.id = uuid4().hex
        self.outcomes: OrderedDict[str, Outcome] = OrderedDict()
        self.in_graph: Callable[[], CallSite] = CallSite  # set once LangChain is gated
        self._process = ThreadRun(self, CallSite(), "")
        self._threads: OrderedDict[str, ThreadRun] = OrderedDict()
        self._open: dict[str, ThreadRun] = {}  # by the ids of calls
        self._ended: OrderedDict[str, ThreadRun] = OrderedDict()
        self._lock = lock = threading.Lock()
        os.register_at_fork(
            before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
        )

    def made_in(self, origin: CallSite) -> Any:
        """For a `with` around the calls of a framework that has ids of its own."""
        return setting(_origin, origin)

    def running(self, entry: Entry, scene: Scene) -> Any:
        """For a `with` around a tool, which may run other tools or another agent."""
        return setting(_enclosing, _Running(entry.key, self._of(entry.id), list(scene)))

    def current(self, request: str = "") -> ThreadRun:
        """A thread's new run begins with a new request, so not with a resume or a retry."""
        if enclosing := _enclosing.get():
            return enclosing.conversation
        origin = self.in_graph()
        if not origin.thread and (own := _origin.get()):
            origin = own
        if not origin.thread:
            return self._process
        with self._lock:
            found = self._threads.pop(origin.thread, None)
            if found is None:
                found = ThreadRun(self, origin, request)
            elif request and origin.run != found.origin.run and request != found.request:
                outputs, found = found.outputs, ThreadRun(self, origin, request)
                found.outputs = outputs
            elif request:
                found.origin, found.request = origin, request
            self._threads[origin.thread] = found
            if len(self._threads) > KEPT_THREADS:
                self._threads.popitem(last=False)
            return found

    def end(self, exit_code: int) -> None:
        for each in (self._process, *self._threads.values()):
            each.run.end(exit_code)

    async def submit(self, mode: Mode, call: Call, scene: Scene) -> Entry:
        if enclosing := _enclosing.get():  # a model wrote an inner agent's request
            inner = (replace(m, role="delegate") if m.role == "user" else m for m in scene)
            scene = Scene([*enclosing.messages, *inner])
        task = self.in_graph().task
        key, parent = digest(call.key, task), call.parent and digest(call.parent, task)
        call = replace(call, key=key, parent=parent or (enclosing.key if enclosing else ""))
        conversation = self.current(scene.latest_request)
        conversation.under_way.add(key)
        try:
            entry = await conversation.ledger.submit(mode, call, scene)
        except BaseException:
            conversation.under_way.discard(key)
            raise
        self._open[entry.id] = conversation
        return self._after(entry, conversation)

    async def wait(self, mode: Mode, entry: Entry) -> Entry:
        return await self._change(entry, lambda ledger: ledger.wait(mode, entry))

    async def start(self, mode: Mode, entry: Entry, args: dict[str, Any]) -> Entry:
        return await self._change(entry, lambda ledger: ledger.start(mode, entry, args))

    async def block(self, mode: Mode, entry: Entry, reason: str) -> Entry:
        return await self._change(entry, lambda ledger: ledger.block(mode, entry, reason))

    async def return_edit(self, mode: Mode, entry: Entry, faults: dict[str, str]) -> Entry:
        return await self._change(entry, lambda ledger: ledger.return_edit(mode, entry, faults))

    async def finish(self, mode: Mode, entry: Entry, outcome: Outcome) -> None:
        conversation = self._of(entry.id)
        try:
            await conversation.ledger.finish(mode, entry, outcome)
        finally:
            self._close(entry, conversation)

    async def outcome(self, mode: Mode, entry: Entry) -> Outcome:
        return await self._of(entry.id).ledger.outcome(mode, entry)

    async def abandon(self, mode: Mode, entry_ids: list[str]) -> None:
        for entry_id in entry_ids:
            await self._of(entry_id).ledger.abandon(mode, [entry_id])

    async def withdraw(self, mode: Mode, entries: list[Entry]) -> None:
        for entry in entries:
            conversation = self._of(entry.id)
            await conversation.ledger.withdraw(mode, [entry])
            self._close(entry, conversation)

    def _of(self, entry_id: str) -> ThreadRun:
        return self._open.get(entry_id) or self._ended.get(entry_id) or self._process

    async def _change(
        self, entry: Entry, change: Callable[[RemoteLedger], Awaitable[Entry]]
    ) -> Entry:
        conversation = self._of(entry.id)
        try:
            return self._after(await change(conversation.ledger), conversation)
        except BaseException:
            self._close(entry, conversation)
            raise

    def _after(self, entry: Entry, conversation: ThreadRun) -> Entry:
        if entry.next in (Next.REFUSE, Next.REPLAY):
            self._close(entry, conversation)
        return entry

    def _close(self, entry: Entry, conversation: ThreadRun) -> None:
        conversation.under_way.discard(entry.key)
        with self._lock:
            self._ended[entry.id] = conversation
            self._open.pop(entry.id, None)
            if len(self._ended) > KEPT_CALLS:
                self._ended.popitem(last=False)
