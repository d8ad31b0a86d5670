"""The frames of the code that makes a call, followed through the executors and tasks it uses."""

from __future__ import annotations

import asyncio
import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

Callers = list[tuple[FrameType, int]]  # innermost first, each with the instruction that it is at
_OURS = __name__.rpartition(".")[0]
# Whatever lies beyond these called the node or the tool, and not what that calls in turn.
_EDGES = ("langgraph._internal._runnable", "langgraph.pregel._", f"{_OURS}.tool_call")
_LIBRARIES = ("langchain", "langgraph", "asyncio", "tenacity", f"{_OURS.partition('.')[0]}.")
MAX_HANDED = 100  # frames, since each task may start the next for ever
_thread = threading.local()


def callers() -> Callers:
    loop = asyncio._get_running_loop()
    task: Any = loop and asyncio.current_task(loop)
    first = task and getattr(task.get_coro(), "cr_frame", None)
    found: Callers = []
    frame: FrameType | None = sys._getframe(1)
    while frame and not (module := frame.f_globals.get("__name__") or "").startswith(_EDGES):
        if module == "concurrent.futures.thread":
            return found + getattr(_thread, "callers", [])
        found.append((frame, frame.f_lasti))
        if frame is first:
            return found + getattr(task, "_gate_callers", [])
        frame = frame.f_back
    return found


def is_library(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith(_LIBRARIES)


def hand_to_task(task: Any) -> None:
    given = callers()[:MAX_HANDED]
    if not all(is_library(frame) for frame, _ in given):
        task._gate_callers = given
        task.add_done_callback(lambda _: given.clear())


def hand_to_thread(work: Callable[..., Any]) -> Callable[..., Any]:
    given = callers()

    def handed(*args: Any, **named: Any) -> Any:
        _thread.callers = given
        try:
            return work(*args, **named)
        finally:
            _thread.callers = []

    return handed
