"""Gates a plain function that a model asked for by name, and that a node calls by itself.

The node holds its own reference to the function, so it is the function's code that is replaced.
"""

from __future__ import annotations

import inspect
import threading
from dataclasses import dataclass
from functools import cached_property
from types import FunctionType
from typing import Any

from gate.core.modes import Mode, finish
from gate.langchain.binding import Bound
from gate.langchain.function_calls import FunctionCall, Parameters
from gate.langchain.hook.tools import current_place, nearest_place
from gate.langchain.places import Place, at

_STAND_IN = """
def enclosing({cells}):
    {prefix}def stand_in(*args, **kwargs):
        if 0: [{cells}]
        gate = "gate"
        return {wait}gate.call(args, kwargs)
    return stand_in
"""
_replacing = threading.Lock()


def can_gate(part: Any) -> bool:
    generators = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR
    return type(part) is FunctionType and not part.__code__.co_flags & generators


def gate_function(function: FunctionType) -> None:
    with _replacing:
        code = function.__code__
        if "_gated" in vars(function):  # or it wraps one that is, or is the copy of one
            return
        vars(function)["_gated"] = True
        original = FunctionType(code, function.__globals__, closure=function.__closure__)
        for name in ("defaults", "kwdefaults", "annotations", "doc", "name", "qualname", "module"):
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
    def _parameters(self) -> Parameters:
        return Parameters(self.function)

    async def _guard(self, mode: Mode, place: Place, args: Any, kwargs: dict[str, Any]) -> Any:
        calls = [c for c in place.model_calls.within_reach() if c.name == self.function.__name__]
        call = FunctionCall(self._parameters, args, kwargs, calls)

        async def body(bound: Bound) -> Any:
            result = call.make(bound.parsed[1])
            return await result if self.is_async else result

        with place.flight(), at(place):
            return await place.gate.guard(mode, place, call.tool(), call.given, None, body)
