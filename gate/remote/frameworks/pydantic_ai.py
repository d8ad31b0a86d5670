"""Pydantic AI. Every toolset's calls pass through its `ToolManager`, but no output function's."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import wraps
from typing import Any

from pydantic_ai import messages as parts
from pydantic_ai._output import ObjectOutputProcessor, TextFunctionOutputProcessor
from pydantic_ai.exceptions import ApprovalRequired, CallDeferred, ModelRetry, ToolFailed
from pydantic_ai.result import AgentStream
from pydantic_ai.tool_manager import ToolManager
from pydantic_ai.tools import DeferredToolRequests

from gate.core.call import Call, misfit
from gate.core.messages import Message, read_content
from gate.core.values import plain
from gate.errors import ToolDenied
from gate.remote.frameworks.tool_call import Args, FrameworkCall, Parsed, with_note
from gate.remote.runs import CallSite, Runs
from gate.schemas.faults import faults_of

_PARTIAL = (
    "Only a whole call can be ruled on."  # a stream skips this output, and waits for the next
)


def install(runs: Runs) -> None:
    kind: Any = ToolManager
    execute, validate, parse_args = (
        kind._raw_execute,  # after every hook that could change the arguments
        kind.validate_tool_call,
        kind._validate_tool_args,
    )

    def tool_call(manager: Any, validated: Any, fault: str = "", **options: Any) -> FrameworkCall:
        call, context = replace(_call(validated), fault=fault), validated.ctx

        async def parse(args: Args) -> Parsed:
            given = replace(validated.call, args=json.dumps(args))
            value = await parse_args(manager, given, validated.tool, context, allow_partial=False)
            return _parsed(value, call)

        return FrameworkCall(
            runs,
            _site(context),
            list(_conversation(context.messages)),
            call,
            body=lambda args: execute(manager, replace(validated, validated_args=args), **options),
            parse=parse,
            parsed=None if fault else _parsed(validated.validated_args, call),
            content=_content,
            pauses=(ApprovalRequired, CallDeferred),
        )

    async def hand_over(manager: Any, validated: Any) -> Any:
        """The program itself runs an external call, so it is ruled on before the program has it."""
        deferral, work = validated.deferral or CallDeferred(), tool_call(manager, validated)
        proposed = work.parsed

        async def defer(args: Args) -> None:
            raise deferral

        work.body = defer
        with suppress(CallDeferred):
            await work.result()
        assert work.parsed
        if work.parsed is proposed:
            return validated
        call = replace(validated.call, args=work.parsed.shown)
        return replace(validated, call=call, validated_args=work.parsed.value, deferral=deferral)

    @wraps(execute)
    async def gated(manager: Any, validated: Any, **options: Any) -> Any:
        try:
            return with_note(*await tool_call(manager, validated, **options).result())
        except ToolDenied as denied:
            raise _failure(validated, denied, options) from None

    @wraps(validate)
    async def validate_gated(manager: Any, *args: Any, **options: Any) -> Any:
        validated = await validate(manager, *args, **options)
        if validated.tool and (error := validated.validation_error):
            fault = misfit(faults_of(error.__cause__ or error, _given(validated.call), "args"))
            with suppress(ToolDenied):  # the framework tells the model in its own way
                await tool_call(manager, validated, fault).result()
        elif validated.args_valid and _is_external(validated):
            try:
                return await hand_over(manager, validated)
            except ToolDenied as denied:
                if isinstance(failure := _failure(validated, denied, options), ToolFailed):
                    raise failure from None
                return replace(validated, args_valid=False, deferral=None, validation_error=failure)
        return validated

    @wraps(streamed := AgentStream._validate_output)
    async def streamed_gated(stream: Any, *args: Any, allow_partial: bool) -> Any:
        """A stream hands out external calls unvalidated. It can't retry, so a refusal is raised."""
        output = await streamed(stream, *args, allow_partial=allow_partial)
        if isinstance(output, DeferredToolRequests) and output.calls:
            if allow_partial:
                raise ModelRetry(_PARTIAL)
            manager = stream._tool_manager
            for place, call in enumerate(output.calls):
                validated = await validate(manager, call, wrap_validation_errors=False)
                output.calls[place] = (await hand_over(manager, validated)).call
        return output

    kind._raw_execute, kind.validate_tool_call = gated, validate_gated
    AgentStream._validate_output = streamed_gated  # type: ignore[method-assign, assignment]
    _gate_output_functions(runs)
    _gate_text_functions(runs)


def _gate_output_functions(runs: Runs) -> None:
    """To the model, a function in `output_type` is one more tool. So is a choice of actions."""
    kind: Any = ObjectOutputProcessor
    process = kind.call

    @wraps(process)
    async def gated(processor: Any, output: Any, *, run_context: Any, **options: Any) -> Any:
        def body(value: Any) -> Any:
            return process(processor, value, run_context=run_context, **options)

        about, function = processor.object_def, processor._function_schema
        choices = {} if run_context.partial_output else processor._choice_values
        if not (function or (choices and callable(choices[output["response"]]))):
            return await body(output)
        name = _name_of(function.function) if function else about.name
        call = Call(name, {}, about.description or "", about.json_schema)

        async def parse(args: Args) -> Parsed:
            return _parsed(processor.validator.validate_json(json.dumps(args)), call)

        return await _give_output(runs, run_context, call, body, parse, _parsed(output, call))

    kind.call = gated


def _gate_text_functions(runs: Runs) -> None:
    """The function of a `TextOutput` is called with the model's answer."""
    kind: Any = TextFunctionOutputProcessor
    process = kind.call

    @wraps(process)
    async def gated(processor: Any, output: Any, *, run_context: Any, **options: Any) -> Any:
        def body(text: str) -> Any:
            return process(processor, text, run_context=run_context, **options)

        async def parse(args: Args) -> Parsed:
            if not isinstance(text := args.get(name), str):
                raise ValueError(f"{name} must be a text.")
            return Parsed({name: text}, text)

        about = processor._function_schema
        (name,) = about.json_schema["properties"]
        call = Call(_name_of(about.function), {}, about.description or "", about.json_schema)
        return await _give_output(runs, run_context, call, body, parse, await parse({name: output}))

    kind.call = gated


async def _give_output(
    runs: Runs, context: Any, call: Call, body: Any, parse: Any, parsed: Parsed
) -> Any:
    if context.partial_output:
        raise ModelRetry(_PARTIAL)
    messages = list(_conversation(context.messages))
    call = replace(call, tool_call_id=context.tool_call_id)
    work = FrameworkCall(runs, _site(context), messages, call, body, parse, parsed, _content)
    try:
        return (await work.result())[0]
    except ToolDenied as denied:
        raise ModelRetry(str(denied)) from None


def _name_of(function: Any) -> str:
    function = getattr(function, "func", function)  # of a `partial`
    return str(getattr(function, "__name__", type(function).__name__))


def _site(context: Any) -> CallSite:
    return CallSite(context.conversation_id or context.run_id or "", context.run_id or "")


def _is_external(validated: Any) -> bool:
    if validated.deferral is None:
        return bool(validated.tool.tool_def.kind == "external")
    return isinstance(validated.deferral, CallDeferred) and validated.deferral.kind == "external"


def _failure(validated: Any, denied: ToolDenied, options: dict[str, Any]) -> Exception:
    failure = ToolFailed(str(denied))  # which, unlike a retry, never ends the run
    if not options.get("wrap_validation_errors", True):
        return failure
    return ToolManager._wrap_error_as_failed(validated.call.tool_name, validated.call, failure)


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
