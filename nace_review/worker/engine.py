"""The event loop on which a process runs its graphs, and the watch that is kept on it."""

from __future__ import annotations

import asyncio
import contextvars
import threading
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary, ref

import uvloop

from nace_review.worker.attempt import Attempt

# Threads start only as they are needed. A sync tool that hangs keeps its own for good.
MAX_THREADS = 4096
_attempt: contextvars.ContextVar[Attempt | None] = contextvars.ContextVar("attempt", default=None)


class Engine:
    def __init__(self) -> None:
        self.loop = uvloop.new_event_loop()
        self.loop.set_default_executor(ThreadPoolExecutor(MAX_THREADS, "agent"))
        self.loop.set_task_factory(self._make_task)
        # Weak both ways: an attempt holds its task, which would keep the entry for good.
        self._owners: WeakKeyDictionary[asyncio.Task[Any], ref[Attempt]] = WeakKeyDictionary()
        self._stopped = False
        self._unanswered: tuple[float, asyncio.Task[Any] | None] | None = None
        threading.Thread(target=self._spin, name="graphs", daemon=True).start()

    def launch(
        self, attempt: Attempt, work: Callable[[Attempt], Coroutine[Any, Any, None]]
    ) -> None:
        def begin() -> None:
            _attempt.set(attempt)
            attempt.task = self.loop.create_task(work(attempt))

        self.loop.call_soon_threadsafe(begin, context=contextvars.Context())

    def cancel(self, attempt: Attempt) -> None:
        self.loop.call_soon_threadsafe(lambda: attempt.task and attempt.task.cancel())

    def stop(self) -> None:
        self._stopped = True
        self.loop.call_soon_threadsafe(self.loop.stop)

    def blocked_for(self) -> tuple[float, Attempt | None]:
        """How long one task has kept the loop to itself, and whose it is. Ask it every second."""
        running, asked = asyncio.current_task(self.loop), self._unanswered
        if asked is None or asked[1] is not running:
            self._unanswered = (time.monotonic(), running)
            self.loop.call_soon_threadsafe(setattr, self, "_unanswered", None)
            return 0, None
        owner = self._owners.get(running) if running else None
        return time.monotonic() - asked[0], owner() if owner else None

    def _make_task(self, loop: Any, work: Any, **options: Any) -> asyncio.Task[Any]:
        task = asyncio.Task(work, loop=loop, **{k: v for k, v in options.items() if v is not None})
        if owner := _attempt.get():
            self._owners[task] = ref(owner)
        return task

    def _spin(self) -> None:
        while not self._stopped:
            # asyncio lets these out of the loop, but an agent's `sys.exit()` fails only its run.
            with suppress(SystemExit, KeyboardInterrupt):
                self.loop.run_forever()
        tasks = asyncio.all_tasks(self.loop)
        for task in tasks:
            task.cancel()
        if tasks:
            self.loop.run_until_complete(asyncio.wait(tasks, timeout=5))
