"""Agents for the live tests. A file that the test makes lets them go on."""

import asyncio
import os
from pathlib import Path

from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt
from typing_extensions import TypedDict

from gate.testing import ScriptedChatModel, tool_call

GO = Path(os.environ["GO_FILE"])


class SlowWriter(ScriptedChatModel):
    async def _astream(self, messages, *args, **options):
        async for chunk in super()._astream(messages):
            while chunk.text == "Goodbye." and not GO.exists():
                await asyncio.sleep(0.02)
            yield chunk


@tool
def pay(to: str, amount: int) -> str:
    """Pay someone."""
    return f"Paid {amount} to {to}."


def answer(messages):
    slowly = any("slowly" in each.text for each in messages)
    return "It is <b>paid</b>. Goodbye." if slowly else "It is paid."


graph = create_agent(SlowWriter([tool_call("pay", to="ann", amount=5), answer]), [pay])


class Order(TypedDict, total=False):
    item: str
    colour: str


def choose(state):
    if not GO.exists():
        raise RuntimeError("The warehouse is shut.")
    return {"colour": interrupt(f"Which colour of {state['item']}?")}


flaky = StateGraph(Order).add_node(choose).add_edge(START, "choose").compile()
