"""Generated agents do the same with every call approved, every call allowed, and no gate."""

import asyncio
import operator
import random
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated, Any

import pytest
from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import AgentMiddleware, ToolRetryMiddleware
from langchain.tools import ToolRuntime
from langchain_core.messages import ToolMessage
from langchain_core.tools import StructuredTool
from langgraph.channels import UntrackedValue
from langgraph.graph import START, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from gate.testing import ScriptedChatModel, tool_calls
from tests.support.world import allow


@dataclass
class Basket:
    items: tuple = ()


@dataclass
class Context:
    seen: list = field(default_factory=list)


class Session:
    """No checkpoint could hold it."""

    def __init__(self):
        self.used = 0


class State(AgentState):
    value: Any
    session: Annotated[Any, UntrackedValue]
    trail: Annotated[list, operator.add]


VALUES = [
    1,
    "text",
    [1, [2]],
    (1, 2),
    {"a": (1,)},
    Counter(a=2),
    Basket((1,)),
    {1: 2},
    float("inf"),
]


class Agent:
    """All that its code does goes into `effects`."""

    def __init__(self, seed):
        self.chance, self.effects = random.Random(seed), []
        pick = self.chance.choice
        self.value, self.has_session = pick(VALUES), pick([True, False])
        self.mutates = pick(["", "", "state", "context"])
        names = iter(range(100))
        turns = [[next(names) for _ in range(pick([1, 1, 2]))] for _ in range(pick([1, 2]))]
        self.script = [tool_calls(*(("act", {"n": n}) for n in turn)) for turn in turns]
        self.tool = self.as_tool("act", pick([self.plain, self.plain, self.delegating]))
        inner = pick([self.prebuilt, self.prebuilt, self.tool_node, self.by_hand])()
        builder = StateGraph(State, context_schema=Context)
        builder.add_node("work", pick([lambda: inner, lambda: self.calling(inner)])())
        self.graph = builder.add_edge(START, "work").compile()

    def as_tool(self, name, body):
        async def awaitable(n: int, runtime: ToolRuntime[Context]) -> str:
            return await asyncio.to_thread(body, n, runtime)

        how = self.chance.choice([{"func": body}, {"coroutine": awaitable}])
        return StructuredTool.from_function(**how, name=name, description="Acts.")

    def plain(self, n: int, runtime: ToolRuntime[Context]) -> str:
        state = runtime.state
        if session := state.get("session"):
            session.used += 1
        if self.mutates == "state":
            state["trail"].append("changed in place")
        if self.mutates == "context":
            runtime.context.seen.append("changed in place")
        self.effects.append(f"act {n} with {state.get('value')!r}")
        return f"did {n}"

    def delegating(self, n: int, runtime: ToolRuntime[Context]) -> str:
        def step(k: int) -> str:
            self.effects.append(f"step {k} of {n}")
            return "stepped"

        self.effects.append(f"ticket {n}")
        script = [tool_calls(("step", {"k": k})) for k in (n * 10, n * 10 + 1)]
        tools = [StructuredTool.from_function(step, description="Steps.")]
        create_agent(ScriptedChatModel(script), tools).invoke({"messages": [("user", "Go.")]})
        return f"delegated {n}"

    def begin(self, state, runtime=None):
        return {"value": self.value, "trail": ["begun"], "session": self.has_session and Session()}

    def end(self, state, runtime):
        used = state["session"] and state["session"].used
        self.effects.append(repr([state["value"], state["trail"], used, runtime.context]))

    def prebuilt(self):
        agent = self

        class Frame(AgentMiddleware):
            state_schema = State

            def before_agent(self, state, runtime):
                return agent.begin(state)

            def after_agent(self, state, runtime):
                return agent.end(state, runtime)

        class Catching(AgentMiddleware):
            async def awrap_tool_call(self, request, handler):
                agent.effects.append("before a call")
                try:
                    return await handler(request)
                except BaseException as error:
                    return ToolMessage(repr(error), tool_call_id=request.tool_call["id"])

        more = self.chance.choice([[], [], [Catching()], [ToolRetryMiddleware()]])
        model = ScriptedChatModel(self.script)
        return create_agent(model, [self.tool], middleware=[Frame(), *more], context_schema=Context)

    def loop(self, tools):
        model = ScriptedChatModel(self.script)
        builder = StateGraph(State, context_schema=Context)
        builder.add_node("begin", self.begin).add_node("tools", tools).add_node("end", self.end)
        builder.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
        builder.add_edge(START, "begin").add_edge("begin", "model").add_edge("tools", "model")
        builder.add_conditional_edges(
            "model", tools_condition, {"tools": "tools", "__end__": "end"}
        )
        return builder.compile()

    def tool_node(self):
        return self.loop(ToolNode([self.tool]))

    def by_hand(self):
        def write(n: int) -> str:
            self.effects.append(f"write {n}")
            return f"wrote {n}"

        made = StructuredTool.from_function(write, name="act", description="Writes.")

        async def collecting(state):
            self.effects.append("node begins")
            calls = map(made.ainvoke, state["messages"][-1].tool_calls)
            return {"messages": await asyncio.gather(*calls, return_exceptions=True)}

        def in_turn(state):
            self.effects.append("node begins")
            results = []
            for call in state["messages"][-1].tool_calls:
                with suppress(BaseException):
                    results.append(made.invoke(call))
            return {"messages": results}

        return self.loop(self.chance.choice([collecting, in_turn]))

    def calling(self, inner):
        async def work(state):
            self.effects.append("outer node begins")
            return await inner.ainvoke(state)

        return work


def summary(agent, state):
    texts = [
        each["content"] if isinstance(each, dict) else each.content for each in state["messages"]
    ]
    return sorted(agent.effects), texts, state["trail"]


def without_a_gate(seed, monkeypatch):
    agent = Agent(seed)
    with monkeypatch.context() as patch:
        patch.setattr("gate.langchain.hook.tools._default", None)
        sent = {"messages": [("user", "Please pay.")]}
        return summary(agent, asyncio.run(agent.graph.ainvoke(sent, context=Context())))


def hosted(world, seed, **policy):
    agent = Agent(seed)
    run = world.start(agent.graph, **policy)
    while run.rests().active:
        run.approve(agent.chance.choice(run.cards()))
    return summary(agent, run.ends().output), run.calls


@pytest.mark.parametrize("seed", range(40))
def test_approving_all_is_as_allowing_all_and_as_no_gate(world, monkeypatch, seed):
    expected = without_a_gate(seed, monkeypatch)
    allowed, _ = hosted(world, seed, rules=allow("*"))
    approved, calls = hosted(world, seed, rules=[{"tool": "*", "action": "ask"}])
    assert approved == allowed == expected
    assert {(call.status, call.execution) for call in calls} == {("approved", "succeeded")}
