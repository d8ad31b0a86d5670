"""An agent whose first message is its plan: a JSON list of the calls to make, in turn."""

import json
from typing import Any

from langchain.agents import create_agent
from langchain_core.tools import StructuredTool, tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

from gate.testing import ScriptedChatModel, tool_call, tool_calls

MARKUP = "<img src=x onerror=alert(1)><script>alert(1)</script>\"'"


@tool
def pay(to: str, amount: float, note: str | None = None, extra: Any = None) -> str:
    """Send money."""
    return json.dumps({"to": to, "amount": amount, "note": note, "extra": extra})


@tool
def read(text: str) -> str:
    """Read something."""
    return text


@tool
def consult(question: str, form: dict | None = None) -> str:
    """Ask a person."""
    return json.dumps(interrupt(question, response_schema=form) if form else interrupt(question))


read.metadata = consult.metadata = {"readOnlyHint": True}
marked_up = StructuredTool(
    name=MARKUP,
    description=MARKUP,
    args_schema={"type": "object", "properties": {MARKUP: {"description": MARKUP}}},
    func=lambda **_: MARKUP,
)


def next_turn(messages):
    plan = json.loads(messages[0].text)
    done = sum(message.type == "tool" for message in messages)
    if isinstance(plan[0][0], list):  # one turn of several calls
        return messages[-1].text if done else tool_calls(*map(tuple, plan[0]))
    return tool_call(plan[done][0], **plan[done][1]) if done < len(plan) else messages[-1].text


graph = create_agent(ScriptedChatModel(next_turn), [pay, read, consult, marked_up])
stepper = (
    StateGraph(MessagesState)
    .add_node("draft", lambda _: {"messages": [("ai", "We launch on Monday.")]})
    .add_node("publish", lambda _: {"messages": [("ai", "Published.")]})
    .add_edge(START, "draft")
    .add_edge("draft", "publish")
    .compile(interrupt_before=["publish"])
)
