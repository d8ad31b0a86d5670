"""A call of a plain function as a tool's call: what is shown of it, and what the function gets."""

from __future__ import annotations

import inspect
import re
from contextlib import suppress
from datetime import date
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from types import FunctionType, SimpleNamespace
from typing import Any, get_type_hints
from uuid import UUID

from langchain_core.tools import StructuredTool
from pydantic import TypeAdapter

from gate.core.values import is_json, plain, same
from gate.langchain.delivery import Parsed
from gate.langchain.model_calls import ModelCall, messages_in

_HANDLES = ("config", "state", "store", "runtime")
_INJECTED = re.compile(r"Injected|RunnableConfig|\b(Tool)?Runtime\b|BaseStore")
_SCALARS = (str, int, float, bool)
_DATA = (tuple, Decimal, date, Enum, PurePath, UUID)


class Parameters:
    """Read one by one, so that a parameter which JSON can't describe costs only its own schema."""

    def __init__(self, function: FunctionType) -> None:
        self.function = function
        self.signature = inspect.signature(function, follow_wrapped=False)
        if any(each.kind is each.VAR_POSITIONAL for each in self.signature.parameters.values()):
            self.signature = inspect.signature(function)  # a decorator's, which says nothing
        self.withheld: set[str] = set()  # those that are the code's to give
        self.types: dict[str, TypeAdapter[Any]] = {}
        self.defaults: dict[str, Any] = {}
        untyped, required = [], []
        for name, each in self.signature.parameters.items():
            if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
                continue
            hint = self._hint(each)
            if _INJECTED.search(str(hint)) or (name in _HANDLES and hint not in _SCALARS):
                self.withheld.add(name)
                continue
            if is_json(each.default) or isinstance(each.default, _DATA):
                self.defaults[name] = each.default
            if hint in _SCALARS and each.default is each.empty:
                required.append(name)
            if hint in (each.empty, Any):
                untyped.append(name)
                continue
            with suppress(Exception):  # it may take a type that JSON lacks
                adapter = TypeAdapter[Any](hint | None if each.default is None else hint)
                adapter.json_schema()
                self.types[name] = adapter
        self.schema = self._schema(untyped, required)

    def _hint(self, parameter: inspect.Parameter) -> Any:
        alone = SimpleNamespace(__annotations__={"hint": parameter.annotation})
        with suppress(Exception):  # its text may name what only a type checker imports
            scope = inspect.unwrap(self.function).__globals__
            return get_type_hints(alone, scope, include_extras=True)["hint"]
        return parameter.annotation

    def _schema(self, untyped: list[str], required: list[str]) -> dict[str, Any]:
        typed, shared = TypeAdapter.json_schemas(
            (name, "validation", adapter) for name, adapter in self.types.items()
        )
        fields = {
            name: dict(typed.get((name, "validation"), {}))
            for number, name in enumerate(self.signature.parameters)
            if name in self.types
            or (name in untyped and not (number == 0 and is_method(self.function)))
        }
        for name in fields.keys() & self.defaults.keys():
            fields[name]["default"] = plain(self.defaults[name])
        return {"type": "object", "properties": fields, "required": required, **shared}


class FunctionCall:
    """`asked` are the model's calls that it may stand for."""

    def __init__(
        self, parameters: Parameters, args: Any, kwargs: dict[str, Any], asked: list[ModelCall]
    ) -> None:
        self._parameters = parameters
        self._asked = {name for call in asked for name in call.args}
        self._models_own = {name for call in asked if not call.recorded for name in call.args}
        self._made = parameters.signature.bind_partial(*args, **kwargs)
        listed = parameters.signature.parameters.values()
        rest = next((each.name for each in listed if each.kind is each.VAR_KEYWORD), "")
        self._values = {**self._made.arguments.pop(rest, {}), **self._made.arguments}
        self.given = {name: v for name, v in self._values.items() if self._is_shown(name, v)}
        self._defaults = {n: v for n, v in parameters.defaults.items() if n not in self._values}

    def _is_shown(self, name: str, value: Any) -> bool:
        parameters = self._parameters
        if name in self._asked and (name not in parameters.withheld or is_json(value)):
            return True
        if name in parameters.withheld or (not is_json(value) and any(messages_in(value))):
            return False
        return name in parameters.types or is_json(value) or isinstance(value, _DATA)

    def tool(self) -> StructuredTool:
        function = self._parameters.function
        tool = StructuredTool(
            name=function.__name__,
            description=inspect.getdoc(function) or "",
            args_schema=self._parameters.schema,
            func=function,
        )
        vars(tool)["_to_args_and_kwargs"] = self._parse
        return tool

    def _parse(self, written: dict[str, Any], tool_call_id: str | None) -> Parsed:
        """Adds the defaults. An edit is JSON, and takes the type of the value that it replaces."""
        originals, parsed = self._defaults | self.given, {**written}
        for name, value in written.items():
            original = originals.get(name)
            if not is_json(original) and not _unchanged(value, original):
                adapter = self._parameters.types.get(name) or TypeAdapter(type(original))
                parsed[name] = adapter.validate_python(value)
        return (), self._defaults | parsed

    def make(self, cleared: dict[str, Any]) -> Any:
        """The caller's own objects go in as they are, since the function may change them."""
        final = {name: value for name, value in self._values.items() if name not in self.given}
        originals = self._defaults | {
            n: v for n, v in self.given.items() if n not in self._models_own
        }
        for name, value in cleared.items():
            kept = name in originals and _unchanged(value, originals[name])
            final.setdefault(name, originals[name] if kept else value)
        made, names = self._made, self._parameters.signature.parameters
        made.arguments = {name: final.pop(name) for name in names if name in final}
        return self._parameters.function(*made.args, **made.kwargs, **final)


def is_method(function: FunctionType) -> bool:
    outer = function.__qualname__.rpartition(".")[0]
    return bool(outer) and not outer.endswith("<locals>")


def _unchanged(value: Any, original: Any) -> bool:
    return same(plain(value), plain(original))
