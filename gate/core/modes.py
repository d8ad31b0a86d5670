"""Lets logic be written once, as a coroutine, for callers with and without an event loop."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Executor, Future
from enum import Enum
from typing import Any, TypeVar

T = TypeVar("T")


class Mode(Enum):
    """In BLOCKING mode nothing below ever suspends, so `finish` can drive the coroutine."""

    BLOCKING = "blocking"
    ASYNC = "async"

    @property
    def stalls_a_loop(self) -> bool:
        """Whether waiting here would hold up an event loop, as `invoke` in async code does."""
        return self is Mode.BLOCKING and asyncio._get_running_loop() is not None

    async def either(
        self, blocking: Callable[..., T], awaitable: Callable[..., Awaitable[T]], *args: Any
    ) -> T:
        return blocking(*args) if self is Mode.BLOCKING else await awaitable(*args)

    async def offload(self, executor: Executor, work: Callable[..., T], *args: Any) -> T:
        """Runs `work` on the executor, to its end even if the caller is cancelled."""
        future = executor.submit(work, *args)
        if self is Mode.BLOCKING:
            return future.result()
        return await asyncio.shield(asyncio.wrap_future(future))

    async def result(self, future: Future[T]) -> T:
        return future.result() if self is Mode.BLOCKING else await asyncio.wrap_future(future)

    async def sleep(self, seconds: float) -> None:
        await self.either(time.sleep, asyncio.sleep, seconds)

    async def until(self, done: Callable[[], object]) -> None:
        """Waits for something that another thread or task will make true."""
        pause = 0.001
        while not done():
            await self.sleep(pause)
            pause = min(pause * 2, 0.05)


def finish(work: Coroutine[Any, Any, T]) -> T:
    """The result of a coroutine that was given `Mode.BLOCKING`."""
    try:
        work.send(None)
    except StopIteration as done:
        return done.value
    work.close()
    raise RuntimeError("A coroutine in blocking mode tried to suspend.")
