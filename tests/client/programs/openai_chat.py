"""Chats that go on with no session, each in another way, and calls that the program makes."""

import asyncio
import itertools

from agents import Agent, Runner, function_tool, set_tracing_disabled, trace
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from agents.tool_context import ToolContext

numbers = itertools.count()


@function_tool
def pay(to: str) -> str:
    """Pays."""
    return f"Paid {to}."


def ask(to, given, **options):
    number = next(numbers)
    answer = ModelStep(output=[assistant_message("Done.")], response_id=f"r{number}")
    model = ScriptedModel([[function_call("pay", {"to": to}, call_id=f"c{number}")], answer])
    return Runner.run(Agent("payer", model=model, tools=[pay]), given, **options)


async def main():
    first = await ask("list", "Pay.")
    await ask("list", [*first.to_input_list(), {"role": "user", "content": "Again."}])
    first = await ask("response", "Pay.")
    await ask("response", "Again.", previous_response_id=first.last_response_id)
    for request in ("Pay.", "Again."):
        with trace("chat", group_id="chat"):
            await ask("group", request)
    context = ToolContext(None, tool_name="pay", tool_call_id="own", tool_arguments="{}")
    print(await pay.on_invoke_tool(context, '{"to": "eve"}'))
    print(await pay.on_invoke_tool(context, '{"to": "bo"}'))


set_tracing_disabled(True)
asyncio.run(main())
