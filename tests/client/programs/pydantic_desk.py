"""Pays by an output function, and by an external tool. Each is tried twice, and then streamed.

Last, it pays by a choice of actions.
"""

import asyncio
import json

from pydantic_ai import (
    Agent,
    DeferredToolRequests,
    ExternalToolset,
    ModelResponse,
    ToolCallPart,
    ToolDefinition,
)
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from pydantic_ai.output import Choice, Choices

done = []
SCHEMA = {"type": "object", "properties": {"to": {"type": "string"}}}


def pay(to: str) -> str:
    done.append(to)
    return "Paid."


def model(name):
    def turn(messages, info):
        return ModelResponse([ToolCallPart(name, {"to": "bo" if messages[1:] else "eve"})])

    async def stream(messages, info):
        yield {0: DeltaToolCall(name, '{"to": "d')}
        yield {0: DeltaToolCall(json_args='ee"}')}

    return FunctionModel(turn, stream_function=stream)


def carry_out(output):
    for call in getattr(output, "calls", ()):
        pay(**call.args_as_dict())


async def main():
    external = [ExternalToolset([ToolDefinition(name="wire", parameters_json_schema=SCHEMA)])]
    for agent in (
        Agent(model("final_result"), output_type=pay),
        Agent(model("wire"), toolsets=external, output_type=[str, DeferredToolRequests]),
    ):
        carry_out((await agent.run("Pay Cy.")).output)
        async with agent.run_stream("Pay Di.") as result:
            async for output in result.stream_output(debounce_by=None):
                carry_out(output)
    choices = Choices({"pay": Choice("Pays Al.", value=lambda: pay("al"))}, name="choose")
    pick = ModelResponse([ToolCallPart("final_result", {"response": "pay"})])
    await Agent(FunctionModel(lambda *_: pick), output_type=choices).run("Pay Al.")
    print(json.dumps(done))


asyncio.run(main())
