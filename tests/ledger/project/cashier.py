"""Makes the calls that its user lists as JSON, one a turn. As a program, it reads them by line."""

import json
import os
import sys

from langchain.agents import create_agent
from langchain_core.tools import StructuredTool, ToolException, tool
from pydantic import BaseModel, field_validator

from gate.testing import ScriptedChatModel, tool_call


class Payment(BaseModel):
    to: str
    amount: int


class InCents(Payment):
    @field_validator("amount")
    @classmethod
    def in_cents(cls, amount):
        return amount * 100


def make(name, schema=Payment, **options):
    def body(to, amount):
        with open(os.environ["EFFECTS"], "a") as effects:
            print(json.dumps([to, amount]), file=effects)
        if name == "fail":
            raise ToolException("The bank timed out.")
        return "Paid."

    options |= {"name": name, "description": "Pays.", "handle_tool_error": True}
    return StructuredTool(func=body, args_schema=schema, **options)


@tool
def forward(to: str, amount: int) -> str:
    """Passes its values to another tool."""
    return wire.invoke({"account": to, "amount": amount})


@tool
def wire(account: str, amount: int) -> str:
    """Wires money."""
    return TOOLS[0].func(account, amount)


TOOLS = [
    make("pay"),
    make("fail"),
    forward,
    make("cents", InCents),
    make("plain", Payment.model_json_schema()),
    make("read", metadata={"readOnlyHint": True}),
    make("served", metadata={"mcp": {"tool": {"annotations": {"read_only_hint": True}}}}),
]


def next_turn(messages):
    left = json.loads(messages[0].content)[len(messages) // 2 :]
    return tool_call(left[0]["name"], **left[0]["args"]) if left else "Done."


def build(**options):
    return create_agent(ScriptedChatModel(next_turn), TOOLS, **options)


graph = build()

if __name__ == "__main__":
    for line in sys.stdin:
        messages = graph.invoke({"messages": line})["messages"]
        print(json.dumps([each.content for each in messages if each.type == "tool"]), flush=True)
