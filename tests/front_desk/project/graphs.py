from langchain.agents import create_agent
from langchain_core.tools import tool

from gate.testing import ScriptedChatModel, tool_call


@tool
def pay(pin: str) -> str:
    """Pays."""
    return f"paid with {pin}"


@tool
def resend() -> str:
    """Sends a parcel again."""
    return "sent"


def recall(messages):
    """Says all that it has been told."""
    return " | ".join(each.text for each in messages if each.type == "human").replace("?", "")


def clerk(messages):
    if messages[-1].type == "tool":
        return messages[-1].text
    return tool_call("resend") if "turned up" in messages[-1].text else recall(messages)


def cashier(messages):
    if messages[-1].type == "tool":
        return messages[-1].text
    return tool_call("pay", pin="tulip garden") if "$" in messages[-1].text else recall(messages)


orders = create_agent(ScriptedChatModel(clerk), [resend])
money = create_agent(ScriptedChatModel(cashier), [pay])
