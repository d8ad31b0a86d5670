"""Gates a plain function that a model asked for by name, and that a node calls by itself.

The node holds its own reference to the function, so it is the function's code that is replaced.
"""

from __future__ import annotations

import inspect
import threading
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from types import FunctionType
from typing import Any

from langchain_core.tools import StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_function

from gate.core.modes import Mode, finish
from gate.langchain.binding import Bound
from gate.langchain.hook.tools import current_place, nearest_place
from gate.langchain.parts import is_framework, parts_of
from gate.langchain.places import Place, at, node_of

_STAND_IN = """
def enclosing({cells}):
    {prefix}def stand_in(*args, **kwargs):
        if 0: [{cells}]
        gate = "gate"
        return {wait}gate.call(args, kwargs)
    return stand_in
"""
_JSON = (str, int, float, bool, list, dict, type(None))
_replacing = threading.Lock()


def code_of(task: Any) -> Any:
    """The function or the object that a task's node runs."""
    node = node_of(task)
    return getattr(node, "__dict__", {}).get("func") or getattr(node, "afunc", None) or node


def is_hand_written(task: Any) -> bool:
    code = code_of(task)
    return not is_framework(getattr(code, "func", code))  # `func` is a partial's


def gate_functions(task: Any, names: Collection[str]) -> None:
    """Finds the functions of these names that the task's node can reach."""
    searched = vars(task.proc).setdefault("_gate_searched", set())
    wanted = set(names) - searched
    if not wanted or not is_hand_written(task):
        return
    code = code_of(task)
    package = str(getattr(code, "__module__", "")).partition(".")[0]
    wrapped = {getattr(code, "__func__", code)}  # a node may be named after the call that it makes
    for part in parts_of(code, package=package, names=wanted):
        if type(part) is FunctionType and part.__name__ in wanted:
            if part not in wrapped and not is_framework(part):
                _replace_code(part)
            wrapped.add(vars(part).get("__wrapped__"))
    searched |= wanted


def _replace_code(function: FunctionType) -> None:
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        return
    with _replacing:
        code = function.__code__
        if any(isinstance(each, _Gated) for each in code.co_consts):
            return
        original = FunctionType(code, function.__globals__, closure=function.__closure__)
        for name in ("defaults", "kwdefaults", "annotations", "doc", "name", "module"):
            setattr(original, f"__{name}__", getattr(function, f"__{name}__"))
        vars(original).update(vars(function))
        is_async, made = bool(code.co_flags & inspect.CO_COROUTINE), dict[str, Any]()
        cells = [f"cell{n}" for n in range(len(code.co_freevars))]  # it must have as many
        words = {"prefix": "async " * is_async, "wait": "await " * is_async}
        exec(_STAND_IN.format(cells=", ".join(cells), **words), made)
        stand_in, gated = made["enclosing"](*cells).__code__, _Gated(original, is_async)
        consts = tuple(gated if each == "gate" else each for each in stand_in.co_consts)
        vars(function)["__wrapped__"] = original
        function.__code__ = stand_in.replace(co_consts=consts, co_name=code.co_name)


@dataclass(eq=False)
class _Gated:
    function: FunctionType
    is_async: bool

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        place = nearest_place()
        if place is None or self.function.__name__ not in place.model_calls.names():
            return self.function(*args, **kwargs)
        place = current_place() or place
        if self.is_async:
            return self._guard(Mode.ASYNC, place, args, kwargs)
        return finish(self._guard(Mode.BLOCKING, place, args, kwargs))

    @cached_property
    def _tool(self) -> StructuredTool:
        schema: dict[str, Any] = {"type": "object", "properties": {}}
        with suppress(Exception):  # it may take types that JSON lacks
            schema = convert_to_openai_function(self.function)["parameters"]
        description = inspect.getdoc(self.function) or ""
        name = self.function.__name__
        return StructuredTool(
            name=name, description=description, args_schema=schema, func=self.function
        )

    async def _guard(self, mode: Mode, place: Place, args: Any, kwargs: dict[str, Any]) -> Any:
        tool, signature = self._tool, inspect.signature(self.function, follow_wrapped=False)
        if any(each.kind is each.VAR_POSITIONAL for each in signature.parameters.values()):
            signature = inspect.signature(self.function)  # a decorator's, which says nothing
        made = signature.bind_partial(*args, **kwargs)
        rest = next((n for n, p in signature.parameters.items() if p.kind is p.VAR_KEYWORD), None)
        values = {**made.arguments.pop(rest or "", {}), **made.arguments}
        asked = {
            name for call in place.model_calls.open if call.name == tool.name for name in call.args
        }
        shown = {
            name: value
            for name, value in values.items()
            if name in asked or name in tool.args or (not tool.args and isinstance(value, _JSON))
        }

        async def body(bound: Bound) -> Any:
            final = {name: v for name, v in values.items() if name not in shown} | bound.parsed[1]
            made.arguments = {n: final.pop(n) for n in signature.parameters if n in final}
            result = self.function(*made.args, **made.kwargs, **final)
            return await result if self.is_async else result

        with place.step.flight(), at(place):
            return await place.gate.guard(mode, place, tool, shown, None, body)
