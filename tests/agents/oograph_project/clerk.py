import json

from langgraph.checkpoint.memory import InMemorySaver
from oograph import Agent, ReActStrategy, generation
from pydantic import BaseModel

from gate.testing import ScriptedChatModel, tool_call


class Receipt(BaseModel):
    text: str
    requests_seen: int


def turn(messages):
    results = [message.text for message in messages if message.type == "tool"]
    if messages[-1].type == "human":
        return tool_call("pay", amount=5)
    seen = sum(message.type == "human" for message in messages)
    return json.dumps({"text": results[-1].splitlines()[0], "requests_seen": seen})


class Clerk(Agent, llm=ScriptedChatModel(turn)):
    """You make refunds."""

    def __init__(self, **options):
        super().__init__(**options)
        self._paid = []

    def pay(self, amount: int) -> str:
        """Pay an amount."""
        self._paid.append(amount)
        return f"paid {self._paid}"

    @generation(strategy=ReActStrategy())
    async def refund(self, order: str) -> Receipt:
        """Refund the order."""


clerk = Clerk(checkpointer=InMemorySaver())
