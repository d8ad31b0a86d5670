"""Lets a sync call in async code wait for a person without stalling the event loop.

A task that runs an agent's code gets a stack of its own, a greenlet, which can be suspended from
inside a plain function. Where a project's environment has no greenlet, such a call pauses instead.
"""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Coroutine, Generator
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from traceback import walk_stack
from types import FrameType, FunctionType, ModuleType, SimpleNamespace
from typing import Any, TypeVar

from gate.core.syntax import nodes_around
from gate.langchain.callers import is_library
from gate.langchain.parts import is_the_agents_own, parts_of

T = TypeVar("T")
greenlet: Any = find_spec("greenlet") and import_module("greenlet")
# How LangGraph and LangChain begin a task for a node or a tool.
_ENTRIES = ("ainvoke", "_consume_aiter", "_arun")
# Also a database's transaction, and a change to the whole process, which other runs would meet.
_LOCKING = re.compile(
    r"(?i)lock|semaphore|condition|conn|session|begin|atomic|transact|chdir|redir"
)


class OwnStack(Coroutine[Any, Any, Any]):
    """What a task gets in place of its coroutine."""

    def __init__(self, work: Any) -> None:
        self._work = work
        self._stack: Any = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._work, name)

    def __await__(self) -> Generator[Any, None, Any]:
        raise TypeError("Only its task drives it.")

    def send(self, value: Any) -> Any:
        if self._stack is not None:
            return self._yielded(self._stack.switch(value))
        self._stack = stack = greenlet.greenlet(wait_for)
        stack.gr_context, stack.of_a_task = greenlet.getcurrent().gr_context, True
        return self._yielded(stack.switch(self._work))

    def throw(self, *error: Any) -> Any:
        if self._stack is None:
            return self._work.throw(*error)
        return self._yielded(self._stack.throw(*error))

    def close(self) -> None:
        with suppress(GeneratorExit, StopIteration):
            self.throw(GeneratorExit())

    def _yielded(self, value: Any) -> Any:
        if self._stack:  # which is false once it has ended
            return value
        raise StopIteration(value)


def may_run_agent_code(work: Any) -> bool:
    frame: Any = greenlet and getattr(work, "cr_frame", None)
    return bool(frame) and (frame.f_code.co_name in _ENTRIES or not is_library(frame))


def can_suspend() -> bool:
    """Not while the agent may hold a lock, for which another run would then block the loop."""
    if not (greenlet and hasattr(greenlet.getcurrent(), "of_a_task")):
        return False
    own = (frame for frame, _ in walk_stack(sys._getframe()) if not is_library(frame))
    return not any(
        _may_lock(item.context_expr, frame)
        for frame in own
        for node in nodes_around(frame.f_code, frame.f_lasti)
        if isinstance(node, ast.With)
        for item in node.items
    )


def _may_lock(manager: ast.expr, frame: FrameType) -> bool:
    """One that the `with` itself makes, as `open()` does, is no other run's to wait for."""
    if not isinstance(manager, ast.Call) or _LOCKING.search(ast.unparse(manager.func)):
        return True
    scope = frame.f_globals | frame.f_locals
    used = [scope.get(each.id) for each in ast.walk(manager.func) if isinstance(each, ast.Name)]
    words = (each for part in parts_of(used) for each in _words_of(part))
    return any(map(_LOCKING.search, words))


def _words_of(part: Any) -> tuple[str, ...]:
    if type(part) is ModuleType:  # what the agent takes from its own is not known here
        return ("lock",) if is_the_agents_own(SimpleNamespace(__module__=part.__name__)) else ()
    own = type(part) is FunctionType and is_the_agents_own(part)
    return part.__code__.co_names if own else (type(part).__name__,)


def wait_for(work: Coroutine[Any, Any, T]) -> T:
    """Awaits it, as part of the task whose stack this is."""
    step: Any = work.send
    value = None
    while True:
        try:
            awaited = step(value)
        except StopIteration as done:
            return done.value
        try:
            step, value = work.send, greenlet.getcurrent().parent.switch(awaited)
        except BaseException as error:
            step, value = work.throw, error
