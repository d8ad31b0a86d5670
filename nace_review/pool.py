"""A thread pool in which the thread that rested last works next."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import partial
from typing import Any


class WarmPool(Executor):
    """`ThreadPoolExecutor` takes its threads in turn, so each job meets a connection whose
    Postgres process has dropped out of the CPU's caches."""

    def __init__(self, size: int, name: str) -> None:
        self._idle = [ThreadPoolExecutor(1, name) for _ in range(size)]
        self._jobs: deque[tuple[Future[Any], Callable[[], Any]]] = deque()
        self._lock = threading.Lock()
        self._local = threading.local()

    @property
    def runs_this_thread(self) -> bool:
        return hasattr(self._local, "ours")

    def submit(self, work: Callable[..., Any], /, *args: Any, **options: Any) -> Future[Any]:
        future: Future[Any] = Future()
        with self._lock:
            self._jobs.append((future, partial(work, *args, **options)))
            thread = self._idle.pop() if self._idle else None
        if thread:
            thread.submit(self._drain, thread)
        return future

    def _drain(self, thread: ThreadPoolExecutor) -> None:
        self._local.ours = True
        while True:
            with self._lock:
                if not self._jobs:
                    self._idle.append(thread)
                    return
                future, work = self._jobs.popleft()
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(work())
                except BaseException as error:
                    future.set_exception(error)
