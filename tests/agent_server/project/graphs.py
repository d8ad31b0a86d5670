import asyncio
import json
import operator
import random
from dataclasses import dataclass
from typing import Annotated, TypedDict

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import tool
from langgraph.config import get_stream_writer
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.runtime import Runtime
from langgraph.types import interrupt

from gate.testing import ScriptedChatModel, tool_call, tool_calls


@tool
def pay(amount: int) -> str:
    """Pays."""
    return f"paid {amount}"


@tool
def mail(to: str) -> str:
    """Mails."""
    get_stream_writer()({"mailing": to})
    return f"mailed {to}"


@tool
def log_in(pin: str) -> str:
    """Logs in."""
    return f"in with {pin}"


@tool
def shred() -> str:
    """Shreds."""
    return "shredded"


def turn(messages):
    """`pay {"amount": 5}` calls that tool, `fail` fails, and anything else is said back."""
    last = messages[-1]
    name, _, args = last.text.partition(" ")
    if last.text == "log in":
        return tool_call("log_in", pin="open sesame now")
    if last.text == "mail and pay":
        return tool_calls(("mail", {"to": "Bo"}), ("pay", {"amount": 5}))
    if last.type == "human" and args.startswith("{"):
        return tool_call(name, **json.loads(args))
    if name == "fail":
        raise ValueError("The model broke.")
    return f"I heard: {last.text}"


class SlowModel(ScriptedChatModel):
    async def _astream(self, messages, *args, **options):
        async for chunk in super()._astream(messages):
            await asyncio.sleep(0.02)
            yield chunk


TOOLS = [pay, mail, log_in, shred]
clerk = create_agent(ScriptedChatModel(turn), TOOLS)
slow = create_agent(SlowModel(turn), [])
careful = create_agent(
    ScriptedChatModel(turn),
    TOOLS,
    middleware=[HumanInTheLoopMiddleware({"pay": True, "mail": True})],
)
nested = StateGraph(MessagesState).add_node("inner", clerk).add_edge(START, "inner").compile()


class Form(TypedDict, total=False):
    steps: Annotated[list[str], operator.add]
    name: str


@dataclass
class Manners:
    greeting: str = "Hello"


def greet(state, runtime: Runtime[Manners]):
    return {"steps": [f"{runtime.context.greeting}, {state['name']}"]}


form = (
    StateGraph(Form, context_schema=Manners)
    .add_node("ask", lambda state: {"name": state.get("name") or interrupt("Your name?")})
    .add_node("greet", greet)
    .add_edge(START, "ask")
    .add_edge("ask", "greet")
    .compile()
)


def count_in_place(rows, change):
    if isinstance(change, list):
        return rows + change
    rows[0]["count"] += change
    return rows


class Tally(MessagesState):
    rows: Annotated[list[dict], count_in_place]


def begin(state):
    random.seed(0)
    return {"rows": [] if state["rows"] else [{"count": 0} for _ in range(10)]}


async def pay_in_place(state):
    await asyncio.wait_for(pay.ainvoke({"amount": 5}), 60)


tally = (
    StateGraph(Tally)
    .add_node(begin)
    .add_node("count", lambda state: {"rows": 1, "messages": [("ai", state["messages"][-1].text)]})
    .add_node(pay_in_place)
    .add_edge(START, "begin")
    .add_edge("begin", "count")
    .add_conditional_edges("begin", lambda s: ["pay_in_place"] * (s["messages"][-1].text == "pay"))
    .compile()
)
