"""The event loop on which a process runs its graphs, which knows whose each task and thread is."""

from __future__ import annotations

import asyncio
import contextvars
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from typing import Any
from weakref import WeakKeyDictionary, ref

from gate.langchain.callers import hand_to_task
from gate.langchain.hook.finding import is_hand_written
from gate.langchain.places import here
from gate.langchain.suspending import OwnStack, may_run_agent_code
from gate.process.children import owner

MAX_THREADS = 4096  # they start only as needed, and a sync tool that waits in place keeps one


class _Threads(ThreadPoolExecutor):
    def __init__(self) -> None:
        super().__init__(MAX_THREADS, "agent")
        self.owners: dict[Future[Any], object] = {}

    def submit(self, *args: Any, **options: Any) -> Future[Any]:
        future = super().submit(*args, **options)
        self.owners[future] = owner.get()
        future.add_done_callback(self.owners.pop)
        return future


class Loop:
    def __init__(self) -> None:
        library = import_module("uvloop") if find_spec("uvloop") else asyncio
        self._loop: asyncio.AbstractEventLoop = library.new_event_loop()
        self._threads = _Threads()
        self._loop.set_default_executor(self._threads)
        self._loop.set_task_factory(self._make_task)
        self._owners: WeakKeyDictionary[asyncio.Task[Any], ref[object]] = WeakKeyDictionary()
        self._stopped = False

    def call_soon(self, work: Callable[..., None], *args: Any) -> None:
        self._loop.call_soon_threadsafe(work, *args, context=contextvars.Context())

    def running_owner(self) -> object | None:
        """From another thread: whose task has the loop just now."""
        task = asyncio.current_task(self._loop)
        found = self._owners.get(task) if task else None
        return found and found()

    def has_threads(self, whose: object) -> bool:
        return whose in list(self._threads.owners.values())

    def stop(self) -> None:
        self._stopped = True
        self._loop.call_soon_threadsafe(self._loop.stop)

    def spin(self) -> None:
        while not self._stopped:
            # asyncio lets these out of the loop, but an agent's `sys.exit()` fails only its run.
            with suppress(SystemExit, KeyboardInterrupt):
                self._loop.run_forever()
        if tasks := asyncio.all_tasks(self._loop):
            for task in tasks:
                task.cancel()
            self._loop.run_until_complete(asyncio.wait(tasks, timeout=1))
        self._loop.close()

    def _make_task(self, loop: Any, work: Any, **options: Any) -> asyncio.Task[Any]:
        if may_run_agent_code(work) and _in_agent_code(options.get("context")):
            work = OwnStack(work)
        task = asyncio.Task(work, loop=loop, **{k: v for k, v in options.items() if v is not None})
        hand_to_task(task)
        if whose := owner.get():
            self._owners[task] = ref(whose)
        return task


def _in_agent_code(context: contextvars.Context | None) -> bool:
    place = here.get() if context is None else context.get(here)
    return bool(place and place.tasks and (place.parent or is_hand_written(place.tasks[-1])))
