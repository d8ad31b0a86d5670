"""The JSON Schemas of what a graph takes, asking no more than the graph itself does."""

from __future__ import annotations

import re
from operator import add
from typing import Any, get_type_hints

from langgraph.graph.message import add_messages
from pydantic import TypeAdapter
from typing_extensions import TypedDict, is_typeddict

from gate.core.values import canonical, plain
from gate.process.loading.contexts import is_class
from gate.process.report import MESSAGES

_MESSAGE = re.compile(r"/(Human|Base)Message\b")


def input_schema_of(graph: Any) -> dict[str, Any] | None:
    """None if it can't be told. Any object is then let in."""
    builder = getattr(graph, "builder", None)
    try:
        schema: dict[str, Any] = plain(graph.get_input_jsonschema())
    except Exception:
        schema = _field_by_field(builder.input_schema) if builder else {}
    schema = _unwrapped(schema)
    if not (fields := schema.get("properties")):
        return schema if schema.get("additionalProperties") is False else None
    for name in ("nace_model_route", *getattr(builder, "managed", ())):  # not a caller's to set
        fields.pop(name, None)
    schema["required"] = [name for name in schema.get("required", ()) if name in fields]
    chat = "messages" in fields and _holds_messages(graph, fields["messages"])
    for name in fields:
        # A reducer of the agent's own may take another type than the field holds.
        if getattr(graph.channels.get(name), "operator", add) is not add:
            fields[name] = {"title": fields[name].get("title", name)}
    if chat:
        fields["messages"] = dict(MESSAGES)
    if builder:
        own_input = builder.input_schema is not builder.state_schema
        # A TypedDict calls every key required, though nodes fill most of them in later.
        if is_typeddict(builder.input_schema) and len(fields) > 1 and (chat or not own_input):
            schema["required"] = ["messages"] if chat and own_input else []
        schema["additionalProperties"] = False  # LangGraph would drop them without a word
    return _pruned(schema)


def context_schema_of(graph: Any) -> dict[str, Any] | None:
    try:
        schema: dict[str, Any] | None = plain(graph.get_context_jsonschema())
    except Exception:
        schema = _field_by_field(graph.context_schema)
    if schema and is_typeddict(graph.context_schema):
        schema.pop("required", None)
    elif schema and is_class(graph.context_schema):
        schema.setdefault("additionalProperties", False)  # else it would fail, or be dropped
    return schema


def _field_by_field(kind: Any) -> dict[str, Any]:
    """Pydantic refuses a whole class for one odd type, and `typing.TypedDict` on Python 3.11."""
    try:
        hints = get_type_hints(kind, include_extras=True)
    except Exception:
        return {}
    optional = getattr(kind, "__optional_keys__", hints)
    fields = {}
    for name, hint in hints.items():
        try:
            _schema_of({name: hint})
        except Exception:
            hint = Any
        fields[name] = hint
    schema = _schema_of(fields) | {"title": kind.__name__}
    schema["required"] = [name for name in schema.get("required", ()) if name not in optional]
    return schema


def _schema_of(fields: dict[str, Any]) -> dict[str, Any]:
    make: Any = TypedDict
    return dict(plain(TypeAdapter(make("Fields", fields)).json_schema()))


def _holds_messages(graph: Any, field: dict[str, Any]) -> bool:
    reducer = getattr(graph.channels.get("messages"), "operator", None)
    untyped = field.get("items") == {}
    return reducer is add_messages or untyped or bool(_MESSAGE.search(canonical(field)))


def _unwrapped(schema: dict[str, Any]) -> dict[str, Any]:
    name = schema.get("$ref", "").removeprefix("#/$defs/")
    return {**schema["$defs"][name], "$defs": schema["$defs"]} if name else schema


def _pruned(schema: dict[str, Any]) -> dict[str, Any]:
    """Without the definitions that nothing uses: those of messages alone are 20 KB."""
    unused, kept = dict(schema.pop("$defs", {})), dict[str, Any]()
    while True:
        text = canonical([schema, kept])
        if not (used := [name for name in unused if f'"#/$defs/{name}"' in text]):
            return {**schema, "$defs": kept} if kept else schema
        kept |= {name: unused.pop(name) for name in used}
