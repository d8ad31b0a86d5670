"""Finds the plain functions that stand for a model's tools, so that they can be gated."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from functools import partial, wraps
from inspect import iscoroutinefunction, isfunction, unwrap
from types import FunctionType
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool

from gate.langchain.bare_calls import Offer, note_offers, offers
from gate.langchain.binding import ENTRIES
from gate.langchain.function_calls import is_method
from gate.langchain.hook.functions import can_gate, gate_function
from gate.langchain.hook.nested import defined_in, watch_definitions
from gate.langchain.hook.tools import nearest_place
from gate.langchain.model_calls import ModelCalls
from gate.langchain.parts import Wording, is_framework, parts_of
from gate.langchain.places import here, is_called, node_of, unwrapped


def install() -> None:
    base: Any = BaseChatModel
    inherited = base.__pydantic_init_subclass__.__func__

    def on_subclass(cls: type, **options: Any) -> None:
        inherited(cls, **options)
        _watch_binding(cls)

    base.__pydantic_init_subclass__ = classmethod(on_subclass)
    _watch_binding(base)


def is_hand_written(task: Any) -> bool:
    return _is_hand_written(code_of(task))


def _is_hand_written(code: Any) -> bool:
    return not is_framework(code.func if isinstance(code, partial) else code)


def gate_functions(task: Any, names: Collection[str]) -> None:
    """Gates the functions of these names that the task's node can reach."""
    if "_gate_found" not in vars(task.proc) and is_hand_written(task):
        _watch_definitions(code_of(task))  # now, since its model may answer while it runs
    found = vars(task.proc).setdefault("_gate_found", set())
    if (wanted := set(names) - found) and is_hand_written(task):
        code = code_of(task)
        # A node may be named after the call that it makes, while an `@task` may be the tool.
        spared = None if is_called(task) else getattr(code, "__func__", code)
        found |= _gate_in(code, wanted, spared)


def gate_defined(calls: ModelCalls, names: Collection[str]) -> None:
    """Gates the functions of these names that a task has defined so far."""
    for function in [each for each in list(calls.defined) if each.__name__ in names]:
        _gate_in(function, {function.__name__})


def _watch_definitions(code: Any) -> None:
    function = code.func if isinstance(code, partial) else code
    function = unwrap(getattr(function, "__func__", function))
    if type(function) is FunctionType and not is_framework(function):
        watch_definitions(function, _defined)


def _defined(function: FunctionType) -> FunctionType:
    if (place := nearest_place()) and place.tasks:
        place.model_calls.defined.add(function)
        if function.__name__ in place.model_calls.names():
            _gate_in(function, {function.__name__})
    return function


def reaches(task: Any, name: str) -> bool:
    """Whether the task's node has a tool or a function of this name."""
    gate_functions(task, [name])
    return name in vars(task.proc)["_gate_found"]


def graph_calls(task: Any, name: str) -> bool:
    """Whether some node of its graph would make a call of this name through the gate."""
    known = vars(task.proc).setdefault("_gate_called", set())
    if name not in known:
        nodes = getattr(builder_of(task), "nodes", {}).values()
        others = (_code_in(unwrapped(each.runnable)) for each in nodes)
        own = _calls(code_of(task), name, may_be_it=is_called(task))
        if own or any(_calls(code, name) for code in others):
            known.add(name)
    return name in known


def _calls(code: Any, name: str, *, may_be_it: bool = False) -> bool:
    """Of one node's code. A library's is taken to call whatever it holds."""
    said = Wording(parts_of(code) if _is_hand_written(code) else ())
    parts = list(_parts(code, [name] if said.looks_up else ()))
    tools = [each for each in parts if issubclass(type(each), BaseTool) and each.name == name]
    if said.only_binds:
        return False
    if said.names & ENTRIES and (tools or offers.get(name, Offer()).made_in_run):
        return True
    spared: list[Any] = [None if may_be_it else getattr(code, "__func__", code)]
    if said.names and said.names.isdisjoint(("func", "coroutine", name)):
        spared += [vars(tool).get(field) for tool in tools for field in ("func", "coroutine")]
    bodies = {id(unwrap(each)) for each in spared}
    found = any(can_gate(p) and p.__name__ == name and id(unwrap(p)) not in bodies for p in parts)
    return found or name in said.defined or bool(tools and not said.names)


def note_graph(graph: Any) -> None:
    """A task does not know its graph. It gets the builder, which holds nothing of a run."""
    for node in graph.nodes.values():
        if node.node is not None:
            vars(node.node)["_gate_builder"] = vars(graph).get("builder")


def builder_of(task: Any) -> Any:
    return vars(task.proc).get("_gate_builder")


def wording_of(task: Any) -> Wording:
    if "_gate_wording" not in vars(task.proc):
        parts = parts_of(code_of(task)) if is_hand_written(task) else ()
        vars(task.proc)["_gate_wording"] = Wording(parts)
    return vars(task.proc)["_gate_wording"]


def code_of(task: Any) -> Any:
    """The function or the object that a task's node runs."""
    return _code_in(node_of(task))


def _code_in(node: Any) -> Any:
    fields = getattr(node, "__dict__", {})
    return fields.get("func") or fields.get("afunc") or node


def _parts(code: Any, names: Collection[str] = ()) -> Iterable[Any]:
    package = str(getattr(code, "__module__", "")).partition(".")[0]
    return parts_of(code, package=package, names=names)


def _tools_in(code: Any, names: Collection[str]) -> list[BaseTool]:
    return [
        part for part in _parts(code) if issubclass(type(part), BaseTool) and part.name in names
    ]


def _gate_in(code: Any, names: set[str], spared: Any = None) -> set[str]:
    """Gives those of the names for which it found a tool or a function."""
    tools = _tools_in(code, names)
    found = {tool.name for tool in tools}
    for part in _parts(code, names):
        if type(part) is FunctionType and not defined_in(part).isdisjoint(names):
            _watch_definitions(part)
        if not can_gate(part) or part.__name__ not in names or is_framework(part):
            continue
        # A decorator that only hands on a coroutine can't wait for a ruling, but what it wraps can.
        can_wait = iscoroutinefunction(part) or not iscoroutinefunction(unwrap(part))
        if can_wait and unwrap(part) is not unwrap(spared) and not _yields_to(part, tools):
            gate_function(part)
            found.add(part.__name__)
    return found


def _yields_to(function: FunctionType, tools: list[BaseTool]) -> bool:
    """Whether it is only a tool's namesake: some class's method, or a wrapper of that tool."""
    namesakes = [tool for tool in tools if tool.name == function.__name__]
    bodies: list[Any] = [
        vars(tool).get(field) for tool in namesakes for field in ("func", "coroutine")
    ]
    if not namesakes or any(unwrap(getattr(b, "__func__", b)) is unwrap(function) for b in bodies):
        return False
    return is_method(function) or bool(_tools_in(function, [function.__name__]))


def _watch_binding(cls: Any) -> None:
    """A function that is bound to a model need not be one that a node can reach by name."""
    bind = vars(cls).get("bind_tools")
    if isfunction(bind):

        @wraps(bind)
        def bind_tools(model: Any, tools: Any, *args: Any, **options: Any) -> Any:
            listed = tools if isinstance(tools, list | tuple) else ()
            note_offers(listed, options, in_run=here.get() is not None)
            for each in listed:
                if callable(each) and not isinstance(each, type | BaseTool):
                    _gate_in(each, {getattr(each, "__name__", "")})
            return bind(model, tools, *args, **options)

        cls.bind_tools = bind_tools
    for subclass in cls.__subclasses__():
        _watch_binding(subclass)
