"""Carries the gate into threads that do not copy their starter's context."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from threading import Thread
from typing import Any

from gate.places import at, here


def install() -> None:
    start, submit = Thread.start, ThreadPoolExecutor.submit

    def start_thread(thread: Thread) -> None:
        if here.get():
            thread.run = _carried(thread.run)  # type: ignore[method-assign]
        start(thread)

    def submit_work(
        pool: ThreadPoolExecutor, work: Any, /, *args: Any, **named: Any
    ) -> Future[Any]:
        if not here.get():
            return submit(pool, work, *args, **named)
        carried = _carried(work)
        with at(None):  # a thread that the pool starts now will go on to serve other runs
            return submit(pool, carried, *args, **named)

    Thread.start = start_thread  # type: ignore[assignment,method-assign]
    ThreadPoolExecutor.submit = submit_work  # type: ignore[assignment,method-assign]


def _carried(work: Callable[..., Any]) -> Callable[..., Any]:
    """Nobody may be there to catch a pause, so calls wait in place, unless a context is copied."""
    place = here.get()

    def carried(*args: Any, **named: Any) -> Any:
        with at(place and replace(place, pausable=False, durable=False)):
            return work(*args, **named)

    return carried
