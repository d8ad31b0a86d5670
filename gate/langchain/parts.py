"""What can be found in a graph, or in one of its nodes, without running it."""

from __future__ import annotations

import inspect
import sys
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

from langchain_core.runnables import Runnable

from gate.langchain.graphs import Pregel, PregelNode

MAX_PARTS = 50_000
MAX_COLLECTION = 5_000  # a longer one is data
_OURS = __name__.partition(".")[0]  # not `gate` where the program has a `gate` of its own
_FRAMEWORKS = ("langchain", "langgraph", "deepagents", f"{_OURS}.")
_PLAIN = (str, bytes, int, float, type(None))
# By name, since a program may have LangGraph without the `langchain` package.
_HOLDERS = {"AgentMiddleware", "_TaskFunction", "_lru_cache_wrapper", "SimpleNamespace"}


def parts_of(root: Any, *, package: str = "", names: Collection[str] = ()) -> Iterator[Any]:
    """Everything that it holds or names, nearest first. No code of the agent's is run.

    `package` counts as the agent's own, even if it is installed. `names` are looked for in each
    module that the agent's code uses, as `getattr(module, name)` would find them.
    """

    def is_own(definition: Any) -> bool:
        home = str(getattr(definition, "__module__", "")).partition(".")[0]
        return home == package or is_the_agents_own(definition)

    seen, queue = {id(root): root}, deque([root])
    while queue and len(seen) < MAX_PARTS:
        yield (part := queue.popleft())
        if type(part) is FunctionType:
            found = _held_by(part) + (_named_by(part, names) if is_own(part) else [])
        else:
            found = _inside(part, is_own)
        for inner in found:
            if type(inner) not in _PLAIN and id(inner) not in seen:
                seen[id(inner)] = inner
                queue.append(inner)


class Wording:
    """What the agent's own functions among some parts spell out, which tells what they are for."""

    def __init__(self, parts: Iterable[Any]) -> None:
        self.texts: set[str] = set()  # their strings, and the keys of their tables
        self.defined: set[str] = set()  # the functions inside them
        self.names = names = set[str]()
        for part in parts:
            if type(part) is dict and len(part) <= MAX_COLLECTION:
                self.texts.update(key for key in part if isinstance(key, str))
            elif type(part) is FunctionType and is_the_agents_own(part):
                names.update(_names_in(part.__code__))
                self._read(part.__code__.co_consts)
        self.asks_a_person = "interrupt" in names
        self.looks_up = not names.isdisjoint(("getattr", "globals", "vars", "__dict__"))
        self.answers = "ToolMessage" in names or "tool_call_id" in self.texts
        self.handles_calls = self.answers or "args" in self.texts
        reads = self.handles_calls or "tool_calls" in names
        self.only_binds = "bind_tools" in names and not reads and "ToolNode" not in names

    def _read(self, constants: Iterable[Any]) -> None:
        for each in constants:
            if isinstance(each, str):
                self.texts.add(each)
            elif isinstance(each, tuple | frozenset):
                self._read(each)
            elif inspect.iscode(each):
                self.defined.add(each.co_name)
                self._read(each.co_consts)


def is_framework(definition: Any) -> bool:
    module = str(getattr(definition, "__module__", ""))
    return module.partition(".")[0] in sys.stdlib_module_names or module.startswith(_FRAMEWORKS)


def is_the_agents_own(definition: Any) -> bool:
    module = sys.modules.get(str(getattr(definition, "__module__", "")))
    return not is_framework(definition) and "-packages" not in str(getattr(module, "__file__", ""))


def _inside(part: Any, is_own: Any) -> list[Any]:
    kind = type(part)
    if issubclass(kind, dict | list | tuple | set | frozenset):
        items = part.values() if issubclass(kind, dict) else part
        return list(items) if len(part) <= MAX_COLLECTION else []
    if kind is MethodType:
        return [part.__func__, part.__self__]
    if kind is staticmethod or kind is classmethod:
        return [part.__func__]
    if kind is partial:
        return [part.func, part.args, part.keywords]
    if issubclass(kind, Pregel):
        return list(part.nodes.values())
    if issubclass(kind, PregelNode):
        return [part.bound]
    bases = {base.__name__ for base in kind.__mro__}
    if "BaseChatModel" in bases:
        return [vars(part).get("model_kwargs")]
    if issubclass(kind, Runnable) or bases & _HOLDERS:
        return [*vars(part).values(), kind]
    if issubclass(kind, type):
        return [*vars(part).values(), *part.__bases__] if is_own(part) else []
    return [*getattr(part, "__dict__", {}).values(), kind] if is_own(kind) else []


def _held_by(function: FunctionType) -> list[Any]:
    found = [*function.__dict__.values(), function.__defaults__, function.__kwdefaults__]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # the variable was never set
            found.append(cell.cell_contents)
    return found


def _named_by(function: FunctionType, also: Collection[str]) -> list[Any]:
    """The globals that it uses, and what it takes from modules, also ones that it imports."""
    names, scope = [*_names_in(function.__code__), *also], function.__globals__
    used = [scope[name] for name in names if name in scope]
    homes = [*names, *(f"{scope.get('__package__')}.{name}" for name in names)]
    used += [sys.modules[home] for home in homes if home in sys.modules]
    searched = set()
    for each in used:  # which grows, since a module may hold the next
        if issubclass(type(each), ModuleType) and each not in searched:
            searched.add(each)
            used += [vars(each)[name] for name in names if name in vars(each)]
    return used


def _names_in(code: Any) -> list[str]:
    nested = (name for each in code.co_consts if inspect.iscode(each) for name in _names_in(each))
    return [*code.co_names, *nested]
