"""An agent that knows nothing of the gate. It pays everyone named on its command line at once."""

import asyncio
import json
import sys

from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage


class Model(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


def pay(to: str, amount: int, currency: str = "EUR") -> str:
    """Send money."""
    paid.append([to, amount, currency])
    return f"Paid {to}."


way, *names = sys.argv[1:]
paid = []
calls = [{"id": to, "name": "pay", "args": {"to": to, "amount": "5"}} for to in names]
agent = create_agent(Model(messages=iter([AIMessage("", tool_calls=calls), "Done."])), [pay])
request = {"messages": "Pay them all."}, {"max_concurrency": 10}
state = asyncio.run(agent.ainvoke(*request)) if way == "async" else agent.invoke(*request)
told = {m.tool_call_id: m.content for m in state["messages"] if m.type == "tool"}
print(json.dumps({"paid": sorted(paid), "told": told}))
