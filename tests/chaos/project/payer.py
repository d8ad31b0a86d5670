"""Two agents whose tools write down, in a file of their own, each time that they begin."""

import asyncio
import json
import os
import time

from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from gate.testing import ScriptedChatModel, tool_calls


def note(ticket, amount):
    with open(os.environ["CHAOS_ORACLE"], "a") as oracle:
        oracle.write(json.dumps([ticket, amount]) + "\n")


@tool
def pay(ticket: str, amount: int) -> str:
    """Pays a ticket."""
    note(ticket, amount)
    time.sleep(0.15)
    return "paid"


@tool
async def refund(ticket: str, amount: int) -> str:
    """Refunds a ticket."""
    note(ticket, amount)
    await asyncio.sleep(0.15)
    return "refunded"


@tool
def tip(ticket: str, amount: int) -> str:
    """Tips, from a budget."""
    note(ticket, amount)
    time.sleep(0.15)
    return "tipped"


def turn(*calls):
    return lambda messages: tool_calls(
        *[(name, {"ticket": f"{messages[0].text}/{part}", "amount": 1}) for name, part in calls]
    )


model = ScriptedChatModel(
    [turn(("pay", "a"), ("refund", "b")), turn(("pay", "c"), ("tip", "tip1"), ("tip", "tip2"))]
)
payer = create_agent(model, [pay, refund, tip])


async def think(state):
    return {"messages": [await model.ainvoke(state["messages"])]}


builder = StateGraph(MessagesState).add_node(think).add_node("tools", ToolNode([pay, refund, tip]))
builder.add_edge(START, "think").add_edge("tools", "think")
batcher = builder.add_conditional_edges("think", tools_condition).compile()

if os.environ.get("CHAOS_SABOTAGE"):
    # Removes one guard: a call that was cut off is taken for one that never began.
    from nace_review.ledger.models import Call

    Call.reads_only = lambda call, policy: True
