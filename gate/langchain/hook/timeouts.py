"""Stops the clock of a node's `timeout` and a graph's `step_timeout` while a call waits in it."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Any

from langgraph.pregel import _retry, _runner

from gate.langchain.activity import Stopwatch
from gate.langchain.places import Place, here

NEVER = 1e9  # seconds; with no timeout at all, LangGraph would run a lone task in another way
LOOK_AGAIN = 0.05  # seconds at least, since a clock may have stopped with next to no time left


def install() -> None:
    retry: Any = _retry
    scope, runner = retry._TimedAttemptScope, _runner.PregelRunner
    run_out, go_idle, atick = retry._run_timeout_watchdog, scope.wait_for_idle_timeout, runner.atick

    async def running_out(seconds: float) -> None:
        if not (place := _where_calls_stay()):
            return await run_out(seconds)
        with place.gate.activity.timing(place.tasks[-1:]) as watch:
            await _elapse(watch, seconds)
        raise TimeoutError

    async def going_idle(self: Any, seconds: float) -> None:
        if not (place := _where_calls_stay()):
            return await go_idle(self, seconds)
        with place.gate.activity.timing(place.tasks[-1:]) as watch:
            while True:
                try:
                    return await go_idle(self, seconds)
                except TimeoutError:  # but a decision is progress too
                    if (left := watch.last_stopped + seconds - time.monotonic()) <= 0:
                        raise
                await asyncio.sleep(left)

    async def timed(place: Place, tasks: Any, ticks: Any, seconds: float) -> AsyncIterator[None]:
        with place.gate.activity.timing(tasks) as watch:
            late = asyncio.create_task(_elapse(watch, seconds))
            try:
                async with aclosing(ticks):
                    while await _advance(ticks, late):
                        yield
            finally:
                late.cancel()

    def ticking(self: Any, tasks: Any, *, timeout: float | None = None, **options: Any) -> Any:
        if not (timeout and (place := _where_calls_stay())):
            return atick(self, tasks, timeout=timeout, **options)
        tasks = tuple(tasks)
        return timed(place, tasks, atick(self, tasks, timeout=NEVER, **options), timeout)

    retry._run_timeout_watchdog, scope.wait_for_idle_timeout = running_out, going_idle
    runner.atick = ticking  # type: ignore[method-assign]


def _where_calls_stay() -> Place | None:
    place = here.get()
    return place if place and place.gate.may_stay else None


async def _elapse(watch: Stopwatch, seconds: float) -> None:
    while (left := seconds - watch.seconds) > 0:
        await asyncio.sleep(max(left, LOOK_AGAIN) if watch.stopped else left)


async def _advance(ticks: Any, late: asyncio.Task[None]) -> bool:
    """False once the step has ended. Raises TimeoutError if `late` ends first."""
    async with asyncio.timeout(None) as limit:
        watching = True

        def expire(_: object) -> None:
            if watching:
                limit.reschedule(0)

        late.add_done_callback(expire)
        try:
            return await anext(ticks, False) is not False
        finally:
            watching = False
            late.remove_done_callback(expire)
