import asyncio
import os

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
    if "77121" in messages[-1].text:
        return "Half way there"
    return tool_call("resend") if "turned up" in messages[-1].text else recall(messages)


def cashier(messages):
    if messages[-1].type == "tool":
        return messages[-1].text
    return tool_call("pay", pin="tulip garden") if "$" in messages[-1].text else recall(messages)


class Stalling(ScriptedChatModel):
    async def _astream(self, messages, *args, **options):
        for chunk in self._stream(messages):
            while chunk.text == "there" and not os.path.exists(os.environ["GO_ON"]):
                await asyncio.sleep(0.1)
            yield chunk


orders = create_agent(Stalling(clerk), [resend])
money = create_agent(ScriptedChatModel(cashier), [pay])
