"""Parses a tool's input once, so that the values which are shown are the ones that it gets."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from langchain_core.tools import BaseTool, Tool
from langchain_core.tools.base import FILTERED_ARGS

from gate.errors import GateError
from gate.values import aliases_of, plain, reworded, same

OWN_INVOKE = "_gated_at_invoke"  # marks an `invoke` that may never reach `run`


class Bound:
    """A tool's input with the result of parsing it, which the hook hands over in place of a parse.

    A second parse could give other values: a default may be a fresh id, a validator may count.
    """

    tool: BaseTool
    written: Any
    parsed: tuple[tuple[Any, ...], dict[str, Any]]
    error: Exception | None = None

    @staticmethod
    def of(tool: BaseTool, written: Any) -> Bound:
        """It is still a dict or a string, since a tool's own `run` may read it."""
        kind: Any = _BoundText if isinstance(written, str) else _BoundFields
        bound: Bound = kind(written) if isinstance(written, dict | str) else Bound()
        bound.tool, bound.written = tool, written
        return bound

    @property
    def input(self) -> Any:
        return self.written if type(self) is Bound and _takes_raw_input(self.tool) else self

    def is_for(self, tool: BaseTool) -> bool:
        """False once a tool's own `run` has changed it, or passed it on to another tool."""
        return self.tool is tool


class _BoundText(Bound, str):
    pass


class _BoundFields(Bound, dict[str, Any]):
    def is_for(self, tool: BaseTool) -> bool:
        kept = all(name in self and self[name] is value for name, value in self.written.items())
        return self.tool is tool and kept and len(self) == len(self.written)

    def copy(self) -> _BoundFields:
        twin = _BoundFields(self)
        vars(twin).update(vars(self))
        return twin


def is_bound(tool: BaseTool, tool_input: Any) -> bool:
    return isinstance(tool_input, Bound) and tool_input.is_for(tool)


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


def preview(tool: BaseTool, args: dict[str, Any], tool_call_id: str | None) -> dict[str, Any]:
    """What a call that is yet to be made will get, or `args` as they are if they don't fit."""
    binding = Binding.of(tool, args, tool_call_id)
    if not binding.bound.error:
        return binding.args
    # State and store are injected later, so parse without them.
    with suppress(Exception):
        return dict(plain(tool.tool_call_schema.model_validate(args)))  # type: ignore[union-attr]
    return dict(plain(args))


@dataclass(frozen=True, slots=True)
class Binding:
    tool: BaseTool
    tool_call_id: str | None
    given: dict[str, Any]  # as the model or the caller wrote them, each under its field's name
    injected: dict[str, Any]  # state, store and the like, which no model chose
    bound: Bound
    args: dict[str, Any]  # as the tool will get them, in plain JSON

    @classmethod
    def of(cls, tool: BaseTool, tool_input: Any, tool_call_id: str | None) -> Binding:
        """If the input does not parse, `bound.error` holds why, and the tool will raise it."""
        if isinstance(tool_input, dict):
            bound = Bound.of(tool, dict(tool_input))
            given, injected = _split(tool, tool_input)
            for name, keys in aliases_of(tool.args_schema).items():
                for key in [key for key in keys if key in given][:1]:
                    given[name] = given.pop(key)
            tool_input = dict(tool_input)  # parsing writes into it
        else:
            tool_input = tool_input.written if isinstance(tool_input, Bound) else tool_input
            bound = Bound.of(tool, tool_input)
            given, injected = {next(iter(tool.args), "input"): tool_input}, {}
        values = dict(given) if _takes_raw_input(tool) else {}
        try:
            bound.parsed = positional, named = tool._to_args_and_kwargs(tool_input, tool_call_id)
        except Exception as error:
            bound.error = error
            return cls(tool, tool_call_id, given, injected, bound, plain(values))
        names = list(given) if len(given) == len(positional) else list(tool.args)
        names += [f"argument_{place}" for place in range(len(names), len(positional))]
        values |= dict(zip(names, positional, strict=False)) | _split(tool, named)[0]
        if (tool.args_schema is None or positional) and not isinstance(tool, Tool):
            # No schema filled these in, so the function's own defaults will.
            for name, field in schema_of(tool).get("properties", {}).items():
                if "default" in field and name not in ("args", "kwargs"):
                    values.setdefault(name, field["default"])
        return cls(tool, tool_call_id, given, injected, bound, plain(values))

    @property
    def unfit(self) -> bool:
        """The input does not parse, so none of the tool's own code can run."""
        return bool(self.bound.error) and not _takes_raw_input(self.tool)

    def as_decided(self, shown: dict[str, Any], edited: dict[str, Any] | None) -> Binding:
        """The binding that gives the tool what was shown, or what a reviewer made of it."""
        if same(self.args, shown if edited is None else edited):
            return self
        with suppress(Drifted):
            return self._reworded(shown, edited, spell_out=False)
        return self._reworded(shown, edited, spell_out=True)

    def _reworded(
        self, shown: dict[str, Any], edited: dict[str, Any] | None, *, spell_out: bool
    ) -> Binding:
        target = shown if edited is None else edited
        merged = self._with(reworded(self.given, self.args, target, spell_out=spell_out))
        if merged.unfit:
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
        if not _keeps(edited[name], self.args[name], shown.get(name)):
            return False
        again = self._with({**self.given, name: self.args[name]})
        return name in again.args and same(again.args[name], self.args[name])

    def _with(self, given: dict[str, Any]) -> Binding:
        written = self.bound.written
        if not isinstance(written, dict):
            if given.keys() == self.given.keys():
                (only,) = given.values()
                return Binding.of(self.tool, only, self.tool_call_id)
            written = {}
        keys = {
            name: keys[0]
            for name, keys in aliases_of(self.tool.args_schema).items()
            if name not in written or written[name] is not given.get(name)
        }
        spelled = {keys.get(name, name): value for name, value in given.items()}
        return Binding.of(self.tool, spelled | self.injected, self.tool_call_id)


def _keeps(wanted: Any, got: Any, before: Any) -> bool:
    """Whether a parse kept the parts that a reviewer left alone, and did not undo the change."""
    if not all(isinstance(part, dict) for part in (wanted, got, before)):
        return same(wanted, before) == same(got, before)
    shared = wanted.keys() & got.keys() & before.keys()
    return all(_keeps(wanted[key], got[key], before[key]) for key in shared)


def _takes_raw_input(tool: BaseTool) -> bool:
    """Its class has code of its own that gets the input before it is parsed."""
    kind = type(tool)
    if kind.run is not BaseTool.run or kind.arun is not BaseTool.arun:
        return True
    return hasattr(kind.invoke, OWN_INVOKE) or hasattr(kind.ainvoke, OWN_INVOKE)


def _split(tool: BaseTool, values: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """What a caller chose, and what was injected."""
    visible = tool._filter_injected_args(values).keys() | set(FILTERED_ARGS)
    return (
        {name: value for name, value in values.items() if name in visible},
        {name: value for name, value in values.items() if name not in visible},
    )
