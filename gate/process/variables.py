"""The variables of an agent's own code that outlast a call, and that only its process holds."""

from __future__ import annotations

import builtins
import dis
import os
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice, pairwise
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool
from pydantic import BaseModel

from gate.langchain.parts import is_the_agents_own, parts_of

MAX_VALUES = 500  # that are compared of one variable, nearest first
MAX_THREADS = 10_000
_ONLY_ADDS = ("append", "add", "extend")  # a log, on which nothing depends
Variable = tuple[str, Callable[[], Any]]


class Variables:
    """Of one process. A change counts for each thread that had a run under way at the time."""

    def __init__(self) -> None:
        self._found: list[Variable] | None = None
        self._changed: dict[str, set[str]] = {}

    def watch(self, graph: Any, thread_id: str) -> Callable[[], list[str]]:
        """Gives a function that names those which the thread may have changed."""
        if self._found is None:
            found = dict(chain(*map(_variables_of, parts_of(graph))))
            self._found = [*found.values(), ("its working folder", os.getcwd)]
        before = [(name, read, _contents(read)) for name, read in self._found]

        def changed() -> list[str]:
            names = self._changed.pop(thread_id, set())
            names.update(n for n, read, old in before if n not in names and _contents(read) != old)
            if names:
                self._changed[thread_id] = names
                if len(self._changed) > MAX_THREADS:
                    self._changed.pop(next(iter(self._changed)), None)
            return sorted(names)

        return changed


def _variables_of(part: Any) -> Iterator[tuple[Any, Variable]]:
    """Each under a key that is the same for all the code that uses it."""
    owner = part.__self__ if type(part) is MethodType else part
    if (owner is not part or issubclass(type(part), BaseTool)) and is_the_agents_own(type(owner)):
        yield id(owner), (f"its {type(owner).__name__}", lambda: owner)
    if type(part) is not FunctionType or not is_the_agents_own(part):
        return
    cells = dict(zip(part.__code__.co_freevars, part.__closure__ or (), strict=True))
    for name, attribute in _read_by(part.__code__):
        scope = part.__globals__
        if name in cells:
            read = partial(getattr, cells[name], "cell_contents")
            yield id(cells[name]), (f"the variable {name}", read)
            continue
        if type(module := scope.get(name)) is ModuleType:
            own = is_the_agents_own(SimpleNamespace(__module__=module.__name__))
            scope, name = vars(module) if own else {}, attribute
        elif name not in scope and hasattr(builtins, name):
            continue
        if scope and not isinstance(scope.get(name), FunctionType | Runnable):
            yield (id(scope), name), (f"the variable {name}", partial(scope.get, name))


def _read_by(code: CodeType) -> Iterator[tuple[str, str]]:
    """The names that it reads from outside itself, each with the attribute that it takes."""
    for load, after in pairwise(dis.get_instructions(code)):
        attribute = after.argval if after.opname in ("LOAD_ATTR", "LOAD_METHOD") else ""
        if load.opname in ("LOAD_GLOBAL", "LOAD_DEREF") and attribute not in _ONLY_ADDS:
            yield load.argval, attribute
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _read_by(inner)


def _contents(read: Callable[[], Any]) -> list[Any]:
    """Differs once the value does. A library's object goes by its identity alone."""
    found: list[Any] = []
    # It may be unset or gone, or another thread may be changing it: each is a difference.
    with suppress(ValueError, RuntimeError, OSError):
        values = [read()]
        for value in values:  # which grows
            kind = type(value)
            inner: Any = ()
            if kind in (str, int, bool, bytes, type(None)):
                found.append(value)
                continue
            if issubclass(kind, dict):
                inner = chain.from_iterable(value.items())
            elif issubclass(kind, list | tuple | set | deque):
                inner = value
            else:
                found.append(hash(value) if kind is float and value == value else id(value))
                if len(values) < MAX_VALUES and _holds_state(value):
                    values.append(getattr(value, "__dict__", None))
                    values += [value.__pydantic_private__] if issubclass(kind, BaseModel) else []
                continue
            found.append(len(value))
            values += islice(inner, max(0, MAX_VALUES - len(values)))
    return found


def _holds_state(value: Any) -> bool:
    kind = type(value)
    if issubclass(kind, Runnable) and not issubclass(kind, BaseTool):
        return False
    return kind is SimpleNamespace or is_the_agents_own(kind)
