"""Pydantic AI. Every toolset's calls pass through its `ToolManager`."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import wraps
from typing import Any

from pydantic_ai import messages as parts
from pydantic_ai.exceptions import ApprovalRequired, CallDeferred, ToolFailed
from pydantic_ai.tool_manager import ToolManager

from gate.core.call import Call, misfit
from gate.core.messages import Message, read_content
from gate.core.values import plain
from gate.errors import ToolDenied
from gate.remote.frameworks.tool_call import Args, Parsed, ToolCall, with_note
from gate.remote.runs import CallSite, Runs
from gate.schemas.faults import faults_of


def install(runs: Runs) -> None:
    kind: Any = ToolManager
    execute, validate, parse_args = (
        kind._raw_execute,  # after every hook that could change the arguments
        kind.validate_tool_call,
        kind._validate_tool_args,
    )

    def tool_call(manager: Any, validated: Any, fault: str = "", **options: Any) -> ToolCall:
        call, context = replace(_call(validated), fault=fault), validated.ctx

        async def parse(args: Args) -> Parsed:
            given = replace(validated.call, args=json.dumps(args))
            value = await parse_args(manager, given, validated.tool, context, allow_partial=False)
            return _parsed(value, call)

        return ToolCall(
            runs,
            CallSite(context.conversation_id or context.run_id or "", context.run_id or ""),
            list(_conversation(context.messages)),
            call,
            body=lambda args: execute(manager, replace(validated, validated_args=args), **options),
            parse=parse,
            parsed=None if fault else _parsed(validated.validated_args, call),
            content=_content,
            pauses=(ApprovalRequired, CallDeferred),
        )

    @wraps(execute)
    async def gated(manager: Any, validated: Any, **options: Any) -> Any:
        try:
            result, note = await tool_call(manager, validated, **options).result()
        except ToolDenied as denied:
            failure = ToolFailed(str(denied))  # which, unlike a retry, never ends the run
            if not options.get("wrap_validation_errors", True):
                raise failure from None
            raise manager._wrap_error_as_failed(
                validated.call.tool_name, validated.call, failure
            ) from None
        return with_note(result, note)

    @wraps(validate)
    async def recording_misfits(manager: Any, *args: Any, **options: Any) -> Any:
        validated = await validate(manager, *args, **options)
        if validated.tool and (error := validated.validation_error):
            fault = misfit(faults_of(error.__cause__ or error, _given(validated.call), "args"))
            with suppress(ToolDenied):  # the framework tells the model in its own way
                await tool_call(manager, validated, fault).result()
        return validated

    kind._raw_execute, kind.validate_tool_call = gated, recording_misfits


def _call(validated: Any) -> Call:
    tool, definition = validated.tool, validated.tool.tool_def
    source = type(tool.toolset).__name__
    return Call(
        name=validated.call.tool_name,
        args=_given(validated.call),
        description=definition.description or "",
        schema=definition.parameters_json_schema,
        tool_call_id=validated.call.tool_call_id,
        read_only=bool(definition.annotations and definition.annotations.read_only),
        from_server="MCP" in source or "annotations" in (definition.metadata or {}),
    )


def _given(call: Any) -> Args:
    try:
        return plain(call.args_as_dict())
    except (ValueError, AssertionError):
        return {"input": call.args}


def _parsed(value: Args, call: Call) -> Parsed:
    """A tool whose one parameter is a model has that model's fields for its schema."""
    shown = plain(value)
    if len(shown) == 1:
        ((name, inner),) = shown.items()
        fields = call.schema.get("properties") or {}
        if isinstance(inner, dict) and fields and name not in fields and name not in call.args:
            shown = inner
    return Parsed(shown, value)


def _conversation(history: list[Any]) -> Iterator[Message]:
    instructions = (getattr(message, "instructions", None) for message in reversed(history))
    if latest := next(filter(None, instructions), None):
        yield Message("system", latest)
    for message in history:
        yield from _read(message)


def _read(message: Any) -> Iterator[Message]:
    answered = ""
    for part in message.parts:
        match part.part_kind:
            case "system-prompt":
                yield Message("system", part.content)
            case "user-prompt":
                # What a tool adds to its result is sent as a prompt, right after it.
                text, images = read_content(_content(part.content))
                yield Message("input" if answered else "user", text, answered, images=images)
            case "text":
                yield Message("assistant", part.content)
            case "tool-call" | "builtin-tool-call":
                call = {"id": part.tool_call_id, "name": part.tool_name, "args": _given(part)}
                yield Message("assistant", "", tool_calls=(call,))
            case "tool-return" | "builtin-tool-return" | "retry-prompt" if part.tool_name:
                text, images = read_content(_content(part.content))
                answered = part.tool_name
                failed = getattr(part, "outcome", "failed") != "success"
                yield Message("tool", text, part.tool_name, part.tool_call_id, (), images, failed)


def _content(value: Any) -> Any:
    if isinstance(value, parts.ToolReturn):
        pieces = [_content(value.return_value), _content(value.content or [])]
        return [each for piece in pieces for each in (piece if type(piece) is list else [piece])]
    if isinstance(value, list | tuple):
        return [_content(each) for each in value]
    if isinstance(value, parts.BinaryContent):
        image = {"type": "image_url", "image_url": {"url": value.data_uri}}
        return image if value.is_image else f"[{value.media_type}]"
    return value
