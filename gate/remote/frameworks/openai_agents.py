"""The OpenAI Agents SDK: function, MCP, shell, patch and computer tools, and handoffs."""

from __future__ import annotations

import inspect
import json
import sys
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from copy import copy
from dataclasses import replace
from functools import partial, wraps
from types import SimpleNamespace
from typing import Any

from agents import ItemHelpers, run, tool
from agents._function_tool_arguments import PreparedFunctionArguments
from agents.run_internal import tool_actions, turn_resolution
from agents.tool_context import ToolContext

from gate.core.call import Call
from gate.core.messages import Message, read_content
from gate.core.threads import setting
from gate.core.values import plain, same
from gate.errors import ToolDenied
from gate.remote.frameworks import openai_threads
from gate.remote.frameworks.tool_call import Args, FrameworkCall, Parsed, unparsed, with_note
from gate.remote.runs import CallSite, Runs

origin: ContextVar[CallSite | None] = ContextVar("origin", default=None)
conversation: ContextVar[Callable[[], Iterable[Message]]] = ContextVar("messages", default=tuple)
_errors: ContextVar[list[BaseException] | None] = ContextVar("errors", default=None)
_ROLES: dict[str, Any] = {"user": "user", "system": "system", "developer": "system"}


def install(runs: Runs) -> None:
    runner: Any = run.AgentRunner
    runner.run, runner.run_streamed = _as_run(runner.run), _as_streamed_run(runner.run_streamed)
    _wrap(turn_resolution.execute_tools_and_side_effects, _as_turn)
    _wrap(turn_resolution.resolve_interrupted_turn, _as_turn)
    _wrap(tool.maybe_invoke_function_tool_failure_error_function, _noting_errors)
    _wrap(tool._invoke_function_tool_with_metadata, partial(_gated_function, runs))
    _wrap(turn_resolution.execute_handoffs, partial(_gating_handoffs, runs))
    for action, field, member, gated in (
        (tool_actions.ShellAction, "shell_tool", "executor", _gated_shell),
        (tool_actions.LocalShellAction, "local_shell_tool", "executor", _gated_local_shell),
        (tool_actions.CustomToolAction, "custom_tool", "on_invoke_tool", _gated_custom),
        (tool_actions.ApplyPatchAction, "apply_patch_tool", "editor", _gated_editor),
    ):
        _gate_action(action, field, member, partial(gated, runs))
    _gate_computer(runs)
    _gate_direct_calls(runs)
    openai_threads.keep_groups()


def _wrap(function: Any, wrapper: Callable[[Any], Any]) -> None:
    """In each module of the SDK that has imported it."""
    own_name, wrapped = function.__name__, wraps(function)(wrapper(function))
    for name, module in list(sys.modules.items()):
        if name.startswith("agents.") and vars(module).get(own_name) is function:
            setattr(module, own_name, wrapped)


def _as_run(method: Any) -> Any:
    @wraps(method)
    async def running(runner: Any, starting_agent: Any, input: Any, **options: Any) -> Any:
        with setting(origin, openai_threads.origin_of(input, options)):
            return await method(runner, starting_agent, input, **options)

    return running


def _as_streamed_run(method: Any) -> Any:
    @wraps(method)
    def running(runner: Any, starting_agent: Any, input: Any, **options: Any) -> Any:
        with setting(origin, openai_threads.origin_of(input, options)):  # its task gets a copy
            return method(runner, starting_agent, input, **options)

    return running


def _as_turn(function: Any) -> Any:
    async def turn(**options: Any) -> Any:
        openai_threads.remember(options["new_response"], origin.get() or CallSite())
        with setting(conversation, partial(_conversation, options)):
            return await function(**options)

    return turn


def _noting_errors(function: Any) -> Any:
    """The SDK turns a tool's error into its result."""

    async def noting(**options: Any) -> Any:
        if (errors := _errors.get()) is not None:
            errors.append(options["error"])
        return await function(**options)

    return noting


def _tool_call(runs: Runs, call: Call, body: Any, **more: Any) -> FrameworkCall:
    messages = list(conversation.get()())
    return FrameworkCall(runs, origin.get() or CallSite(), messages, call, body, **more)


def _gated_function(runs: Runs, invoke: Any) -> Any:
    async def gated(*, function_tool: Any, context: Any, arguments: str, **options: Any) -> Any:
        def work(text: str) -> Any:
            return invoke(function_tool=function_tool, context=context, arguments=text, **options)

        try:
            return await _call_function(runs, function_tool, context, arguments, work)
        except ToolDenied as denied:
            return tool._FunctionToolInvocationResult(str(denied), is_sdk_generated_error=True)

    return gated


def _gate_direct_calls(runs: Runs) -> None:
    """A program with a loop of its own calls a tool's `on_invoke_tool` itself."""
    kind: Any = tool._FailureHandlingFunctionToolInvoker
    invoke = kind.__call__

    @wraps(invoke)
    async def gated(invoker: Any, ctx: Any, input: str) -> Any:
        if _errors.get() is not None:  # within a call that has been cleared
            return await invoke(invoker, ctx, input)

        async def work(text: str) -> Any:
            return tool._FunctionToolInvocationResult(await invoke(invoker, ctx, text))

        try:
            return (await _call_function(runs, invoker._function_tool, ctx, input, work)).output
        except ToolDenied as denied:
            if isinstance(ctx, ToolContext):  # a model asked for it
                return str(denied)
            raise

    kind.__call__ = gated


async def _call_function(
    runs: Runs, function_tool: Any, context: Any, arguments: str, invoke: Callable[[str], Any]
) -> Any:
    source, given = function_tool._tool_origin, _given(arguments)
    call = Call(
        name=function_tool.qualified_name,
        args={"input": arguments} if given is None else given,
        description=function_tool.description or "",
        schema=function_tool.params_json_schema,
        tool_call_id=getattr(context, "tool_call_id", None),
        from_server=bool(source and source.type == "mcp"),
        fault="Its arguments are not a JSON object." if given is None else "",
        kind="planning" if function_tool._agent_instance else "",
    )
    errors: list[BaseException] = []

    async def body(value: Any) -> Any:
        if isinstance(value, PreparedFunctionArguments):  # so that it is not parsed again
            context._function_tool_arguments, text = value, value.arguments
        else:
            text = json.dumps(value)
        with setting(_errors, errors):
            return await invoke(text)

    parse = _parser_of(function_tool) if isinstance(context, ToolContext) else unparsed
    work = _tool_call(runs, call, body, parse=parse)
    work.content = lambda result: result.output
    work.failed = lambda result: bool(errors) or result.is_sdk_generated_error
    result, note = await work.result()
    if function_tool.output_json_schema is None:
        result = replace(result, output=with_note(result.output, note))
    return result


def _given(arguments: Any) -> Args | None:
    try:
        value = json.loads(arguments or "{}")
    except (ValueError, TypeError):
        return None
    return plain(value) if isinstance(value, dict) else None


def _parser_of(function_tool: Any) -> Any:
    """`@function_tool` keeps its parser in a closure. Any other tool takes the JSON as it is."""
    inner = getattr(function_tool.on_invoke_tool, "_invoke_tool_impl", None)
    captured = inspect.getclosurevars(inner).nonlocals if inspect.isfunction(inner) else {}
    if not {"schema", "_prepare_arguments"} <= captured.keys():
        return unparsed

    async def parse(args: Args) -> Parsed:
        model = captured["schema"].params_pydantic_model(**args)
        values = captured["schema"].to_call_args(model)
        owner = captured["_prepare_arguments"]
        return Parsed(plain(model), PreparedFunctionArguments(owner, json.dumps(args), *values))

    return parse


def _gating_handoffs(runs: Runs, execute: Any) -> Any:
    async def gating(*, run_handoffs: list[Any], **options: Any) -> Any:
        first, *ignored = run_handoffs
        first = replace(first, handoff=gated_handoff(runs, first.handoff, first.tool_call.call_id))
        return await execute(run_handoffs=[first, *ignored], **options)

    return gating


def _runs_code(handoff: Any) -> bool:
    """Not one that `handoff()` made with no `on_handoff`, which only names the next agent."""
    inner = next(iter(getattr(handoff.on_invoke_handoff, "args", ())), None)
    captured = inspect.getclosurevars(inner).nonlocals if inspect.isfunction(inner) else {}
    return captured.get("on_handoff", True) is not None


def gated_handoff(runs: Runs, handoff: Any, call_id: str) -> Any:
    """If it is refused, the agent that tried it is told so, and goes on."""
    if not _runs_code(handoff):
        return handoff

    async def invoke(context: Any, arguments: str) -> Any:
        about = (handoff.tool_description, handoff.input_json_schema)
        call = Call(handoff.tool_name, _given(arguments) or {}, *about, tool_call_id=call_id)
        work = _tool_call(
            runs, call, lambda args: handoff.on_invoke_handoff(context, json.dumps(args))
        )
        work.content = lambda agent: f"Handed over to {agent.name}."
        return (await work.result())[0]

    def explain(context: Any, error: Exception) -> Any:
        if isinstance(error, ToolDenied):
            return str(error)
        if handoff.failure_error_function is None:
            raise error
        return handoff.failure_error_function(context, error)

    twin = copy(handoff)
    twin.on_invoke_handoff, twin.failure_error_function = invoke, explain
    return twin


def _gate_action(action: Any, field: str, member: str, gated: Any) -> None:
    """The action gets a copy of its tool, in which the member that does the work is gated."""
    execute = action.execute

    async def execute_gated(*, call: Any, **options: Any) -> Any:
        call, twin = copy(call), copy(getattr(call, field))
        raw = call.tool_call
        call_id = raw.get("call_id") if isinstance(raw, dict) else raw.call_id
        about = Call(twin.name, {}, getattr(twin, "description", ""), tool_call_id=call_id)
        if (work := getattr(twin, member)) is not None:
            setattr(twin, member, gated(about, work))
        setattr(call, field, twin)
        return await execute(call=call, **options)

    action.execute = staticmethod(execute_gated)


async def _carry_out(runs: Runs, call: Call, args: Args, work: Callable[[Args], Any]) -> Any:
    """The SDK gives the model the text of a `ToolDenied`, as of any error of such a tool."""
    args = plain(args)

    async def parse(edited: Args) -> Parsed:
        if {k: type(v) for k, v in edited.items()} != {k: type(v) for k, v in args.items()}:
            raise ValueError("An edit must keep the same arguments, each of the same type.")
        return Parsed(edited, edited)

    async def body(value: Args) -> Any:
        result = work(value)
        return await result if inspect.isawaitable(result) else result

    return with_note(*await _tool_call(runs, replace(call, args=args), body, parse=parse).result())


def _gated_shell(runs: Runs, call: Call, executor: Any) -> Any:
    def execute(request: Any) -> Any:
        def work(args: Args) -> Any:
            action = replace(request.data.action, **args)
            return executor(replace(request, data=replace(request.data, action=action)))

        args = {"commands": request.data.action.commands}
        return _carry_out(runs, replace(call, kind="shell"), args, work)

    return execute


def _gated_local_shell(runs: Runs, call: Call, executor: Any) -> Any:
    async def execute(request: Any) -> Any:
        def work(args: Args) -> Any:
            action = request.data.action.model_copy(update=args)
            return executor(
                replace(request, data=request.data.model_copy(update={"action": action}))
            )

        args = request.data.action.model_dump(exclude={"type"}, exclude_none=True)
        try:
            return await _carry_out(runs, call, args, work)
        except ToolDenied as denied:  # here an error would end the run
            return str(denied)

    return execute


def _gated_custom(runs: Runs, call: Call, invoke: Any) -> Any:
    return lambda context, text: _carry_out(
        runs, call, {"input": text}, lambda args: invoke(context, args["input"])
    )


def _gated_editor(runs: Runs, call: Call, editor: Any) -> Any:
    def apply(operation: Any) -> Any:
        def work(args: Args) -> Any:
            return getattr(editor, args["type"])(replace(operation, **args))

        fields = {name: getattr(operation, name) for name in ("type", "path", "diff", "move_to")}
        return _carry_out(runs, call, {k: v for k, v in fields.items() if v is not None}, work)

    return SimpleNamespace(create_file=apply, update_file=apply, delete_file=apply)


def _gate_computer(runs: Runs) -> None:
    """Its result can only be a screenshot, so a refusal ends the run with `ToolDenied`."""
    kind: Any = tool_actions.ComputerAction
    act = kind._execute_action_and_capture

    async def gated(computer: Any, tool_call: Any) -> Any:
        given = [kind._serialize_action_payload(each) for each in kind._iter_actions(tool_call)]
        looks = all(each["type"] in ("screenshot", "wait") for each in given)
        call = Call("computer", plain({"actions": given}), tool_call_id=tool_call.call_id)

        def body(args: Args) -> Any:
            edit = {} if same(args, call.args) else {"actions": args["actions"], "action": None}
            return act(computer, tool_call.model_copy(update=edit))

        work = _tool_call(runs, replace(call, read_only=looks), body)
        work.content = lambda image: f"data:image/png;base64,{image}" if image else ""
        return (await work.result())[0]

    kind._execute_action_and_capture = staticmethod(gated)


def _conversation(turn: dict[str, Any]) -> Iterator[Message]:
    if isinstance(instructions := turn["bindings"].public_agent.instructions, str):
        yield Message("system", instructions)
    items = [*turn.get("pre_step_items", turn.get("original_pre_step_items", ()))]
    known = set(map(id, items))
    items += [item for item in turn["processed_response"].new_items if id(item) not in known]
    made = (item.raw_item for item in items if item.type != "tool_approval_item")
    given: list[Any] = ItemHelpers.input_to_new_input_list(turn["original_input"])
    for item in (*given, *made):
        yield from read_item(item if isinstance(item, dict) else item.model_dump(exclude_none=True))


def read_item(item: dict[str, Any]) -> Iterator[Message]:
    """An item of OpenAI's Responses API."""
    kind, call_id = item.get("type") or "message", item.get("call_id") or item.get("id") or ""
    if kind == "message":
        content = item.get("content") or ""
        if isinstance(content, list):
            content = [b["text"] if b.get("type") == "output_text" else b for b in content]
        text, images = read_content(content)
        yield Message(_ROLES.get(item.get("role", ""), "assistant"), text, images=images)
    if kind.endswith("_call"):
        args = _given(item["arguments"]) if "arguments" in item else plain(item.get("action"))
        name = item.get("name") or kind.removesuffix("_call")
        yield Message(
            "assistant", "", tool_calls=({"id": call_id, "name": name, "args": args or {}},)
        )
    if output := item.get("output"):
        text, images = read_content(output["image_url"] if "computer" in kind else output)
        yield Message("tool", text, tool_call_id=call_id, images=images)
