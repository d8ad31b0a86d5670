"""The agent of the stored databases. Don't change it: their paused runs were made by it."""

import os
from pathlib import Path

from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import interrupt

from gate.testing import ScriptedChatModel, tool_call, tool_calls


@tool
def pay(payee: str, memo: str = "") -> str:
    """Pays someone."""
    with Path(os.environ["PAYMENTS"]).open("a") as payments:
        print(payee, len(memo), file=payments)
    return f"Paid {payee}. {memo}"


@tool
def confirm() -> str:
    """Asks a question."""
    return interrupt("Send the receipts?")


# A long memo is stored apart from the checkpoint, and a plain ToolNode replays a stored result.
turn = tool_calls(("pay", {"payee": "first", "memo": "é\0" * 5000}), ("pay", {"payee": "second"}))
model = ScriptedChatModel([turn])
builder = StateGraph(MessagesState).add_node("tools", ToolNode([pay]))
builder.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
builder.add_edge(START, "model").add_edge("tools", "model")
graph = builder.add_conditional_edges("model", tools_condition).compile()
asker = create_agent(ScriptedChatModel([tool_call("confirm")]), [confirm])
