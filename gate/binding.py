"""Parses a tool's input once, so that the values which are shown are the ones that it gets."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from langchain_core.tools import BaseTool, Tool
from langchain_core.tools.base import FILTERED_ARGS

from gate.errors import GateError
from gate.values import plain, same


class Bound(dict[str, Any]):
    """A tool's input with the result of parsing it, which the hook hands over in place of a parse.

    A second parse could give other values: a default may be a fresh id, a validator may count.
    """

    parsed: tuple[tuple[Any, ...], dict[str, Any]]
    error: Exception | None = None


class Drifted(GateError):
    """The tool would not get the arguments that were shown."""


def schema_of(tool: BaseTool) -> dict[str, Any]:
    """The JSON Schema of the arguments that a model may give."""
    if isinstance(tool, Tool) and tool.args_schema is None:
        return {"type": "object", "properties": tool.args}
    try:
        schema: Any = tool.tool_call_schema
        if not isinstance(schema, dict):
            v2 = hasattr(schema, "model_json_schema")
            schema = schema.model_json_schema() if v2 else schema.schema()
        shown: dict[str, Any] = plain(schema)
    except Exception:  # a tool that is only called directly may take types that JSON lacks
        return {"type": "object"}
    return shown


def declares_read_only(tool: BaseTool) -> bool:
    return (tool.metadata or {}).get("readOnlyHint") is True


@dataclass(frozen=True, slots=True)
class Binding:
    tool: BaseTool
    tool_call_id: str | None
    given: dict[str, Any]  # as the model or the caller wrote them
    injected: dict[str, Any]  # state, store and the like, which no model chose
    bound: Bound
    values: dict[str, Any]  # as the tool will get them
    args: dict[str, Any]  # the same, as plain JSON

    @classmethod
    def of(cls, tool: BaseTool, tool_input: Any, tool_call_id: str | None) -> Binding:
        """If the input does not parse, `bound.error` holds why, and the tool will raise it."""
        if isinstance(tool_input, dict):
            given, injected = _split(tool, tool_input)
            tool_input = dict(tool_input)  # parsing writes into it
        else:
            given, injected = {next(iter(tool.args), "input"): tool_input}, {}
        bound = Bound(given, **injected)
        try:
            bound.parsed = positional, named = tool._to_args_and_kwargs(tool_input, tool_call_id)
        except Exception as error:
            bound.error = error
            return cls(tool, tool_call_id, given, injected, bound, {}, {})
        names = list(given) if len(given) == len(positional) else list(tool.args)
        names += [f"argument_{place}" for place in range(len(names), len(positional))]
        values = dict(zip(names, positional, strict=False)) | _split(tool, named)[0]
        return cls(tool, tool_call_id, given, injected, bound, values, plain(values))

    def as_decided(self, shown: dict[str, Any], edited: dict[str, Any] | None) -> Binding:
        """The binding that gives the tool what was shown, or what a reviewer made of it."""
        target = shown if edited is None else edited
        if same(self.args, target):
            return self
        merged = self._with(_merge(self.given, self.args, target))
        if merged.bound.error:
            raise Drifted(f"The tool does not accept the approved arguments: {merged.bound.error}")
        for name in target.keys() | merged.args.keys():
            if name in target and name in merged.args and same(merged.args[name], target[name]):
                continue
            if edited is None or not merged._only_tidied(name, shown, edited):
                raise Drifted(f"The tool would get another value for {name!r} than was approved.")
        return merged

    def _only_tidied(self, name: str, shown: dict[str, Any], edited: dict[str, Any]) -> bool:
        """Whether the schema just put a reviewer's change in its usual form, such as a date's."""
        if name not in edited:
            return name in shown  # the reviewer removed it, so its default applies
        if name not in self.args or (name in shown and same(shown[name], edited[name])):
            return False
        again = self._with({**self.given, name: self.args[name]})
        return name in again.args and same(again.args[name], self.args[name])

    def _with(self, given: dict[str, Any]) -> Binding:
        return Binding.of(self.tool, {**given, **self.injected}, self.tool_call_id)


def _split(tool: BaseTool, values: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """What a caller chose, and what was injected."""
    visible = tool._filter_injected_args(values).keys() | set(FILTERED_ARGS)
    return (
        {name: value for name, value in values.items() if name in visible},
        {name: value for name, value in values.items() if name not in visible},
    )


def _merge(given: Any, shown: Any, target: Any) -> Any:
    """Input for `target` that keeps the caller's own value wherever that already gives it."""
    if same(shown, target):
        return given
    if all(isinstance(part, dict) for part in (given, shown, target)):
        return {
            key: _merge(given[key], shown[key], value) if key in given and key in shown else value
            for key, value in target.items()
        }
    lists = isinstance(given, list) and isinstance(shown, list) and isinstance(target, list)
    if lists and len(given) == len(shown) == len(target):
        return list(map(_merge, given, shown, target))
    return target
