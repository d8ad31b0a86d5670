"""An agent that makes one call, which the keyless gate holds for a person."""

import os
import threading

from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph


@tool
def pay(payee: str) -> str:
    """Pay someone."""
    with open(os.environ["PAYMENTS"], "a") as payments:
        print(payee, file=payments)
    if payee == "Stuck":
        threading.Event().wait()
    return f"Paid {payee}"


def act(state: MessagesState):
    return {"messages": [("ai", pay.invoke({"payee": state["messages"][-1].content}))]}


graph = StateGraph(MessagesState).add_node(act).add_edge(START, "act").compile()
