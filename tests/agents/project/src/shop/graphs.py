import os
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

from langchain.agents import create_agent
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.runtime import Runtime

from gate.testing import ScriptedChatModel, tool_call

from .tools import pay


def payer():
    return ScriptedChatModel([tool_call("pay", amount=5), lambda messages: messages[-1].text])


def make():
    prompt = Path("prompts/system.txt").read_text()
    return create_agent(payer(), [pay], system_prompt=prompt, checkpointer=InMemorySaver())


graph = make()


async def make_async(config: RunnableConfig):
    assert config["configurable"]["thread_id"]
    return make()


@asynccontextmanager
async def managed(config):
    yield make()


def streaming():
    return create_agent("openai:small", [pay])


def deep():
    from deepagents import create_deep_agent

    cashier = {"name": "cashier", "description": "Pays.", "system_prompt": "Pay."}
    delegating = tool_call("task", description="Pay 5.", subagent_type="cashier")
    model = ScriptedChatModel([delegating, lambda messages: messages[-1].text])
    return create_deep_agent(model, subagents=[{**cashier, "model": payer(), "tools": [pay]}])


async def with_mcp():
    from fastmcp import Client
    from langchain.mcp import MCPAdapter

    client = Client(os.environ["SHOP_MCP_URL"], auth=os.environ["SHOP_TOKEN"])
    return create_agent(payer(), await MCPAdapter(client).list_tools())


class Count(TypedDict):
    step: int
    total: int


@dataclass
class Whose:
    customer: str


def add(state: Count, runtime: Runtime[Whose]):
    kept = runtime.store.get(("totals",), runtime.context.customer)
    total = state["step"] + (kept.value["total"] if kept else 0)
    runtime.store.put(("totals",), runtime.context.customer, {"total": total})
    return {"total": total}


counter = StateGraph(Count, context_schema=Whose).add_node(add).add_edge(START, "add")
