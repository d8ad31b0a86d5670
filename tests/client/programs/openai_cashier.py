"""As tests/ledger/project/cashier.py, on the OpenAI Agents SDK."""

import json
import sys

from agents import Agent, FunctionTool, Runner, function_tool, set_tracing_disabled
from agents.testing import ScriptedModel, assistant_message, function_call
from till import SCHEMA, cents, pay


@function_tool(failure_error_function=lambda context, error: str(error))
def fail(to: str, amount: int) -> str:
    """Pays."""
    pay(to, amount)
    raise TimeoutError("The bank timed out.")


async def pay_as_given(context, arguments):
    return pay(**json.loads(arguments))


TOOLS = [fail, function_tool(pay), function_tool(cents)]
TOOLS += [FunctionTool(name, "Pays.", SCHEMA, pay_as_given) for name in ("plain", "read", "served")]
set_tracing_disabled(True)

for line in sys.stdin:
    calls = enumerate(json.loads(line))
    turns = [[function_call(call["name"], call["args"], call_id=f"c{n}")] for n, call in calls]
    model = ScriptedModel([*turns, [assistant_message("Done.")]])
    items = Runner.run_sync(Agent("cashier", model=model, tools=TOOLS), line).new_items
    print(json.dumps([i.output for i in items if i.type == "tool_call_output_item"]), flush=True)
