"""Carries the gate into threads that do not copy their starter's context."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from threading import Event, Thread, Timer
from typing import Any

from langchain_core.runnables import Runnable

from gate.langchain.callers import hand_to_thread
from gate.langchain.hook import entries
from gate.langchain.hook.origins import JOINED, in_place, origin, working_for


def install() -> None:
    start, join = Thread.start, Thread.join
    submit, add_done_callback = ThreadPoolExecutor.submit, Future.add_done_callback

    def start_thread(thread: Thread) -> None:
        if source := origin():
            single = isinstance(thread, Timer) or _is_one_call(getattr(thread, "_target", None))
            joined = Event()
            vars(thread)[JOINED] = id(source.gate), joined
            thread.run = _with_origin(thread.run, single, joined)  # type: ignore[method-assign]
        start(thread)

    def join_thread(thread: Thread, timeout: float | None = None) -> None:
        starter, joined = vars(thread).get(JOINED, (None, None))
        if joined and (source := origin()) and id(source.gate) == starter:
            joined.set()
        join(thread, timeout)

    def submit_work(
        pool: ThreadPoolExecutor, work: Any, /, *args: Any, **named: Any
    ) -> Future[Any]:
        if not origin():
            return submit(pool, work, *args, **named)
        wrapped = hand_to_thread(_with_origin(work, _is_one_call(work)))
        with working_for(None):  # a thread that the pool starts now will go on to serve other runs
            return submit(pool, wrapped, *args, **named)

    def when_done(future: Future[Any], fn: Callable[..., Any]) -> None:
        add_done_callback(future, _with_origin(fn, single=True))  # not for whoever ends the future

    Thread.start, Thread.join = start_thread, join_thread  # type: ignore[assignment,method-assign]
    ThreadPoolExecutor.submit = submit_work  # type: ignore[assignment,method-assign]
    Future.add_done_callback = when_done  # type: ignore[assignment,method-assign]


def _is_one_call(work: Any) -> bool:
    return isinstance(getattr(work, "__self__", None), Runnable)


def _with_origin(
    work: Callable[..., Any], single: bool, joined: Event | None = None
) -> Callable[..., Any]:
    """`single`: the work is one job, so it can't be a loop that serves other runs."""
    source, call = origin(), entries.under_way.get()
    if source:
        source = replace(
            source,
            place=source.place and in_place(source.place),
            certain=single and source.certain,
            detached=True,
            joined=source.joined or (None if single else joined),
            used=Event(),
        )

    def wrapped(*args: Any, **named: Any) -> Any:
        with working_for(source), entries.within(call):
            return work(*args, **named)

    return wrapped
