"""What can be found in a graph without running it."""

from __future__ import annotations

import inspect
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from types import FunctionType, MethodType
from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool
from langgraph.pregel import Pregel
from langgraph.pregel._read import PregelNode

MAX_PARTS = 50_000
MAX_COLLECTION = 5_000  # a longer one is data
_FRAMEWORKS = ("langchain", "langgraph", "gate.", "nace_review.agents.")
_PLAIN = (str, bytes, int, float, type(None))


def tools_of(graph: Any) -> dict[str, BaseTool]:
    """Its tools, with those of its subgraphs and subagents. The outermost of a name wins."""
    return {tool.name: tool for tool in reversed(every_tool(graph))}


def every_tool(graph: Any) -> list[BaseTool]:
    return [part for part in parts_of(graph) if isinstance(part, BaseTool)]


def parts_of(graph: Any) -> Iterator[Any]:
    """Everything that its nodes hold or name, nearest first. No code of the agent's is run."""
    seen, queue = {id(graph): graph}, deque([graph])
    while queue and len(seen) < MAX_PARTS:
        yield (part := queue.popleft())
        for inner in _inside(part):
            if type(inner) not in _PLAIN and id(inner) not in seen:
                seen[id(inner)] = inner
                queue.append(inner)


def _inside(part: Any) -> list[Any]:
    kind = type(part)
    if issubclass(kind, dict | list | tuple | set | frozenset):
        items = part.values() if issubclass(kind, dict) else part
        return list(items) if len(part) <= MAX_COLLECTION else []
    if kind is FunctionType:
        return _named_by(part)
    if kind is MethodType:
        return [part.__func__, part.__self__]
    if kind is partial:
        return [part.func, part.args, part.keywords]
    if issubclass(kind, Pregel):
        return list(part.nodes.values())
    if issubclass(kind, PregelNode):
        return [part.bound]
    if issubclass(kind, BaseChatModel):
        return [vars(part).get("model_kwargs")]
    if issubclass(kind, Runnable | AgentMiddleware) or kind.__name__ == "_TaskFunction":
        return [*vars(part).values(), kind]
    if issubclass(kind, type):
        return [*vars(part).values(), *part.__bases__] if _is_the_agents_own(part) else []
    return [*getattr(part, "__dict__", {}).values(), kind] if _is_the_agents_own(kind) else []


def _named_by(function: FunctionType) -> list[Any]:
    """What it closes over and, in the agent's own code, the globals that it uses."""
    found = list(function.__dict__.values())
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # the variable was never set
            found.append(cell.cell_contents)
    if _is_the_agents_own(function):
        names = _names_in(function.__code__)
        used = [function.__globals__[name] for name in names if name in function.__globals__]
        modules = [vars(each) for each in used if inspect.ismodule(each)]
        found += used + [module[name] for module in modules for name in names if name in module]
    return found


def _names_in(code: Any) -> list[str]:
    nested = (name for each in code.co_consts if inspect.iscode(each) for name in _names_in(each))
    return [*code.co_names, *nested]


def _is_the_agents_own(definition: Any) -> bool:
    module = str(getattr(definition, "__module__", ""))
    library = module.partition(".")[0] in sys.stdlib_module_names or module.startswith(_FRAMEWORKS)
    return not library and "-packages" not in str(getattr(sys.modules.get(module), "__file__", ""))
