"""Parses a tool's input once, so that the values which are shown are the ones that it gets."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from langchain_core.tools import BaseTool, Tool
from langchain_core.tools.base import FILTERED_ARGS

from gate.core.lifecycle import Drifted
from gate.core.values import aliases_of, alike, canonical, clip, plain, reworded, same, snapshot
from gate.langchain.delivery import Parsed, as_received, copy_for_call
from gate.langchain.places import here
from gate.schemas.faults import faults_of

# The methods by which a caller can run a tool.
ENTRIES = frozenset(
    prefix + name for name in ("invoke", "run", "stream", "batch") for prefix in ("", "a")
)


@dataclass(eq=False, slots=True)
class Bound:
    """A tool's input with the result of parsing it, which the hook hands over in place of a parse.

    A second parse could give other values: a default may be a fresh id, a validator may count.
    """

    tool: BaseTool
    written: Any
    parsed: Parsed = ((), {})
    error: Exception | None = None
    injected: Collection[str] = ()

    @property
    def input(self) -> Any:
        """For the tool's own methods, which may write into it."""
        if not _takes_raw_input(self.tool):
            return self.written
        if not isinstance(self.written, dict):
            return snapshot(self.written)
        return {k: v if k in self.injected else snapshot(v) for k, v in self.written.items()}

    def copy_for_call(self, tool_input: Any) -> BaseTool:
        """The tool, with this parse. An input that its own code has changed gets a new one."""
        if not self._is(tool_input):
            return copy_for_call(
                self.tool, partial(parse, self.tool), _names_in(self.tool, tool_input)
            )

        def parsed(*_: Any) -> Parsed:
            if self.error:
                raise self.error
            return self.parsed

        return copy_for_call(self.tool, parsed, self.parsed[1])

    def _is(self, other: Any) -> bool:
        own = self.written
        if other is own:
            return True
        if not (isinstance(own, dict) and isinstance(other, dict)):
            return isinstance(own, str) and own == other
        return own.keys() == other.keys() and all(
            own[key] is other[key] or (key not in self.injected and alike(own[key], other[key]))
            for key in own
        )


def parse(tool: BaseTool, tool_input: Any, tool_call_id: str | None) -> Parsed:
    """The arguments that the tool's function is to get."""
    own = dict(tool_input) if isinstance(tool_input, dict) else tool_input  # parsing writes into it
    positional, named = tool._to_args_and_kwargs(own, tool_call_id)
    return positional, as_received(tool, named, None if positional else tool_input)


def _names_in(tool: BaseTool, tool_input: Any) -> set[str]:
    written = tool_input if isinstance(tool_input, dict) else ()
    return {*written, *schema_of(tool).get("properties", ())}


def is_own(holder: Any, name: str) -> bool:
    """Whether a tool, or a class of tool, has this method from elsewhere than LangChain."""
    if not isinstance(holder, type) and callable(vars(holder).get(name)):
        return True
    kind = holder if isinstance(holder, type) else type(holder)
    definer = next(base for base in kind.__mro__ if name in vars(base))
    return not definer.__module__.startswith("langchain_core.")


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
    """For an MCP server's tool this is only the server's word, which the ledger does not take."""
    metadata = tool.metadata or {}
    said = metadata["mcp"].get("tool", {}) if isinstance(metadata.get("mcp"), dict) else {}
    return True in (metadata.get("readOnlyHint"), said.get("annotations", {}).get("read_only_hint"))


def is_from_server(tool: BaseTool) -> bool:
    module = str(getattr(vars(tool).get("coroutine") or vars(tool).get("func"), "__module__", ""))
    from_client = module.startswith(("langchain.mcp", "langchain_mcp_adapters"))
    return from_client or isinstance((tool.metadata or {}).get("mcp"), dict)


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
    supplied: dict[str, Any]  # meant to be injected, but written by the model, so among `args`

    @classmethod
    def of(cls, tool: BaseTool, tool_input: Any, tool_call_id: str | None) -> Binding:
        """If the input does not parse, `bound.error` holds why, and the tool will raise it."""
        hidden = _split(tool, tool_input)[1] if isinstance(tool_input, dict) else {}
        place = here.get()
        from_model = place.written_by_model(tool.name, tool_call_id, hidden) if place else ()
        return cls._of(tool, tool_input, tool_call_id, from_model)

    @classmethod
    def _of(
        cls, tool: BaseTool, tool_input: Any, tool_call_id: str | None, from_model: Collection[str]
    ) -> Binding:
        # The caller may go on to change what it passed, so the call has a copy of its own.
        if isinstance(tool_input, dict):
            given, injected = _split(tool, tool_input)
            supplied = {name: injected.pop(name) for name in from_model if name in injected}
            given, supplied = snapshot(given), snapshot(supplied)
            written = tool_input | given | supplied
            for name, keys in aliases_of(tool.args_schema).items():
                for key in [key for key in keys if key in given][:1]:
                    given[name] = given.pop(key)
        else:
            written = snapshot(tool_input)
            given, injected, supplied = {next(iter(tool.args), "input"): written}, {}, {}
        bound = Bound(tool, written, injected=injected.keys())
        values = given | supplied if _takes_raw_input(tool) else {}
        try:
            bound.parsed = positional, named = parse(tool, written, tool_call_id)
        except Exception as error:
            bound.error = error
            return cls(tool, tool_call_id, given, injected, bound, plain(values), supplied)
        values |= {name: named[name] for name in from_model if name in named}
        names = list(given) if len(given) == len(positional) else list(tool.args)
        names += [f"argument_{place}" for place in range(len(names), len(positional))]
        values |= dict(zip(names, positional, strict=False)) | _split(tool, named)[0]
        if (tool.args_schema is None or positional) and not isinstance(tool, Tool):
            # No schema filled these in, so the function's own defaults will.
            for name, field in schema_of(tool).get("properties", {}).items():
                if "default" in field and name not in ("args", "kwargs"):
                    values.setdefault(name, field["default"])
        return cls(tool, tool_call_id, given, injected, bound, plain(values), supplied)

    @property
    def unfit(self) -> bool:
        """The input does not parse, so none of the tool's own code can run."""
        return bool(self.bound.error) and not _takes_raw_input(self.tool)

    def as_decided(self, shown: dict[str, Any], edited: dict[str, Any] | None) -> Binding:
        """The binding that gives the tool what was shown, or what a reviewer made of it."""
        if same(self.args, shown if edited is None else edited):
            return self
        with suppress(Drifted):
            return self._rebound(shown, edited, spell_out=False)
        with suppress(Drifted):  # bound once more, it shows which defaults are made afresh
            return self._with(self.given | self.supplied)._rebound(shown, edited, spell_out=False)
        return self._rebound(shown, edited, spell_out=True)

    def _rebound(
        self, shown: dict[str, Any], edited: dict[str, Any] | None, *, spell_out: bool
    ) -> Binding:
        target = shown if edited is None else edited
        given = self.given | self.supplied
        merged = self._with(reworded(given, self.args, target, spell_out=spell_out))
        if merged.unfit and (error := merged.bound.error):
            raise Drifted(
                f"The tool does not accept the approved arguments: {error}",
                _faults_in(error, self.tool, merged.bound.written),
            )
        for name in target.keys() | merged.args.keys():
            if name in target and name in merged.args and same(merged.args[name], target[name]):
                continue
            if edited is None or not merged._only_normalised(name, shown, edited):
                raise Drifted(
                    f"The tool would get another value for {name!r} than was approved.",
                    _changes(f"args.{name}", target.get(name, ...), merged.args.get(name, ...)),
                )
        return merged

    def _only_normalised(self, name: str, shown: dict[str, Any], edited: dict[str, Any]) -> bool:
        """Whether the schema just put a reviewer's change in its usual form, such as a date's."""
        if name not in edited:
            return name in shown  # the reviewer removed it, so its default applies
        if name not in self.args or (name in shown and same(shown[name], edited[name])):
            return False
        if not _keeps(edited[name], self.args[name], shown.get(name)):
            return False
        again = self._with({**self.given, **self.supplied, name: self.args[name]})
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
        # A reviewer's value for an injected argument is shown like the model's, or it is not used.
        chosen = self.supplied.keys() | _split(self.tool, spelled)[1].keys() - self.injected.keys()
        return Binding._of(self.tool, spelled | self.injected, self.tool_call_id, chosen)


def _faults_in(error: Exception, tool: BaseTool, written: Any) -> dict[str, str]:
    """An argument with an alias is shown under its field's name, so its faults are too."""
    names = {key: name for name, keys in aliases_of(tool.args_schema).items() for key in keys}
    found = ((path.split("."), fault) for path, fault in faults_of(error, written, "args").items())
    return {
        ".".join([root, *(names.get(key, key) for key in rest[:1]), *rest[1:]]): fault
        for (root, *rest), fault in found
    }


def _changes(path: str, wanted: Any, got: Any) -> dict[str, str]:
    """Where a parse gave something else than was wanted. `...` stands for no value."""
    if isinstance(wanted, list) and isinstance(got, list) and len(wanted) == len(got):
        wanted, got = dict(enumerate(wanted)), dict(enumerate(got))
    if isinstance(wanted, dict) and isinstance(got, dict):
        parts = (
            _changes(f"{path}.{key}", wanted.get(key, ...), got.get(key, ...))
            for key in wanted | got
        )
        return {where: fault for part in parts for where, fault in part.items()}
    if got is ...:
        return {path: "The tool has no such field, and would drop it."}
    if same(wanted, got):
        return {}
    return {path: f"The tool would get {clip(canonical(got), 200)} here."}


def _keeps(wanted: Any, got: Any, before: Any) -> bool:
    """Whether a parse kept the parts that a reviewer left alone, and did not undo the change."""
    rows = isinstance(wanted, list) and any(isinstance(item, dict) for item in wanted)
    if rows and isinstance(got, list) and len(wanted) == len(got):
        aligned = isinstance(before, list) and len(before) == len(wanted)
        return all(map(_keeps, wanted, got, before if aligned else [...] * len(wanted)))
    if not (isinstance(wanted, dict) and isinstance(got, dict)):
        return same(wanted, before) == same(got, before)
    old = before if isinstance(before, dict) else {}
    return all(key in got and _keeps(wanted[key], got[key], old.get(key, ...)) for key in wanted)


def _takes_raw_input(tool: BaseTool) -> bool:
    """It has code of its own that gets the input before it is parsed."""
    return any(is_own(tool, name) for name in ENTRIES)


def _split(tool: BaseTool, values: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """What a caller chose, and what was injected."""
    visible = tool._filter_injected_args(values).keys() | set(FILTERED_ARGS)
    return (
        {name: value for name, value in values.items() if name in visible},
        {name: value for name, value in values.items() if name not in visible},
    )
