"""The part of a graph's own approval steps and questions that needs its tools and validators."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeGuard

from langchain_core.tools import BaseTool
from pydantic import BaseModel, ValidationError, create_model

from gate.core.call import Call
from gate.core.interrupts import Request
from gate.core.values import plain, same
from gate.langchain.binding import (
    Binding,
    Drifted,
    declares_read_only,
    is_from_server,
    preview,
    schema_of,
)
from gate.langchain.recognition import traits_of
from gate.process.loading.versions import version_of
from gate.schemas.faults import faults_of


def call_asked_about(request: Request, tools: Sequence[BaseTool]) -> Call:
    facts: dict[str, Any] = {"args": request.args, "description": request.description}
    named = [tool for tool in tools if tool.name == request.name]
    for tool in named[:1]:  # the outermost
        facts |= {"description": tool.description, "schema": schema_of(tool)}
        facts |= {"read_only": declares_read_only(tool), "from_server": is_from_server(tool)}
        facts["version"] = "" if named[1:] else version_of(tool)
        facts |= {} if named[1:] else traits_of(tool, request.args)
        first, second = (preview(tool, request.args, "card") for _ in range(2))
        # A default that is made afresh for each call can't be shown before the call is made.
        fresh = {name for name in first if not same(first[name], second.get(name))}
        facts["args"] = {name: value for name, value in first.items() if name not in fresh}
        facts["args"] |= {name: value for name, value in request.args.items() if name in fresh}
    return Call(request.name, tool_call_id=request.tool_call_id, given=request.args, **facts)


def faults_of_edit(
    tool: BaseTool, args: dict[str, Any], shown: dict[str, Any], changed: dict[str, Any]
) -> dict[str, str]:
    """The graph is to get `args`. The card had `shown`, of which a reviewer `changed` some."""
    binding = Binding.of(tool, args, "card")
    if not (binding.unfit and binding.bound.error):
        try:
            binding.as_decided(shown, binding.args | changed)
        except Drifted as drift:
            return drift.faults
        return {}
    model, chosen = tool.args_schema, tool.tool_call_schema
    if not (_is_model(model) and _is_model(chosen)):
        return faults_of(binding.bound.error, args, "args")
    # State and store are injected later. A validator that needs them fails with another error.
    later: dict[str, Any] = dict.fromkeys(
        model.model_fields.keys() - chosen.model_fields.keys(), (Any, object())
    )
    try:
        create_model(model.__name__, __base__=model, **later).model_validate(dict(args))
    except Exception as error:
        if isinstance(error, ValidationError) or not later:
            return faults_of(error, args, "args")
    return {}


def faults_of_answers(error: BaseException, sent: list[dict[str, Any]]) -> dict[str, Any]:
    """The graph refused one of the answers `sent`. Gives the faults of each that it may have been.

    Each has an `id`, a `value`, the `root` of its paths and, for a question, its `schema`.
    """
    suspects = [each for each in sent if "schema" in each and _is_about(error, each)] or sent
    return {each["id"]: faults_of(error, each["value"], each["root"]) for each in suspects}


def _is_model(schema: Any) -> TypeGuard[type[BaseModel]]:
    return isinstance(schema, type) and issubclass(schema, BaseModel)


def _is_about(error: BaseException, answer: dict[str, Any]) -> bool:
    if not isinstance(error, ValidationError):
        return False
    quoted = (plain(each["input"]) for each in error.errors())
    same_model = answer["schema"].get("title", error.title) == error.title
    return same_model and all(_holds(answer["value"], part) for part in quoted)


def _holds(whole: Any, part: Any) -> bool:
    inner = whole.values() if isinstance(whole, dict) else whole if isinstance(whole, list) else ()
    return same(whole, part) or any(_holds(each, part) for each in inner)
