"""Runs a shell line, a patch, a custom tool and a subagent."""

import json

from agents import (
    Agent,
    ApplyPatchTool,
    CustomTool,
    Runner,
    ShellTool,
    function_tool,
    set_tracing_disabled,
)
from agents.testing import ScriptedModel, assistant_message, function_call
from openai.types import responses

done = []


class Editor:
    def delete_file(self, operation):
        done.append(operation.path)


@function_tool
def pay(to: str) -> str:
    done.append(to)
    return "Paid."


def model(*calls):
    return ScriptedModel([*([call] for call in calls), [assistant_message("Done.")]])


def item(kind, call_id, **fields):
    return kind.model_validate({"id": call_id, "call_id": call_id, "status": "completed", **fields})


clerk = Agent("clerk", tools=[pay], model=model(function_call("pay", {"to": "eve"}, call_id="p")))
tools = [
    ShellTool(executor=lambda request: done.append(request.data.action.commands) or "Ran."),
    ApplyPatchTool(editor=Editor()),
    CustomTool("query", "Runs SQL.", lambda context, text: done.append(text)),
    clerk.as_tool("clerk", "Pays."),
]
removal = {"type": "delete_file", "path": "notes.txt"}
script = model(
    item(
        responses.ResponseFunctionShellToolCall,
        "s",
        type="shell_call",
        action={"commands": ["rm x"]},
    ),
    item(responses.ResponseApplyPatchToolCall, "a", type="apply_patch_call", operation=removal),
    item(
        responses.ResponseCustomToolCall, "q", type="custom_tool_call", name="query", input="DROP"
    ),
    function_call("clerk", {"input": "Pay eve."}, call_id="c"),
)


set_tracing_disabled(True)
agent = Agent("coder", instructions="Be careful.", tools=tools, model=script)
items = Runner.run_sync(agent, "Tidy up.").new_items
told = [each.output for each in items if each.type == "tool_call_output_item"]
print(json.dumps({"done": done, "told": told}))
