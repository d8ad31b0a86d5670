"""Hands over twice with a callback that pays, and then with none."""

import asyncio
import json

from agents import Agent, Runner, handoff, set_tracing_disabled
from agents.testing import ScriptedModel, assistant_message, function_call
from pydantic import BaseModel

done = []


class Payment(BaseModel):
    to: str


async def main():
    calls = [("transfer_to_till", {"to": "eve"}), ("transfer_to_till", {"to": "bo"})]
    calls += [("transfer_to_clerk", {})]
    turns = [[function_call(*call, call_id=f"c{n}")] for n, call in enumerate(calls)]
    model = ScriptedModel([*turns, [assistant_message("Done.")]])
    till = Agent("till", model=model, handoffs=[Agent("clerk", model=model)])
    paying = handoff(till, on_handoff=lambda _, paid: done.append(paid.to), input_type=Payment)
    result = Runner.run_streamed(Agent("desk", model=model, handoffs=[paying]), "Pay Cy.")
    async for _ in result.stream_events():
        pass
    (told,) = (each.output for each in result.new_items if each.type == "tool_call_output_item")
    print(json.dumps([done, told.partition(":")[0], result.last_agent.name]))


set_tracing_disabled(True)
asyncio.run(main())
