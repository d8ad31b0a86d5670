"""Values that JSON lacks. An array, for one, has no truth value, and its `==` is elementwise."""

import re
from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from langchain_core.documents import Document
from langchain_core.messages import AIMessage
from langchain_core.tools import InjectedToolArg, tool
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt
from pydantic import BaseModel, SecretStr

from gate.process.serde import LONG, MARK
from gate.testing import tool_call
from tests.support.world import agent_graph, allow, node_graph

ARRAY = np.array([1.5, 2.5])


class Colour(Enum):
    RED = "red"


class Pair(NamedTuple):
    left: Any
    right: Any


@dataclass
class Box:
    inside: Any


class Record(BaseModel):
    inside: Any


class Stack(list):
    pass


class State(MessagesState):
    alone: Any
    nested: dict


TEXTS = ["x" * LONG, f"{MARK}iff"]  # one that is stored apart, and one that looks like a mark
VALUES = [
    *(ARRAY, np.array([]), np.eye(2), b"\xff\0", bytearray(b"a"), Decimal("1.10"), float("nan")),
    *(date(2027, 1, 2), time(3, 4), timedelta(5), datetime(2027, 1, 2, tzinfo=UTC)),
    *(ZoneInfo("UTC"), UUID(int=7), Path("a/b"), re.compile("a+"), ip_address("192.0.2.1")),
    *(Colour.RED, SecretStr("s"), {1: "a", None: "b"}, {3}, frozenset([3]), (), Counter("aa")),
    *(Pair(*TEXTS), Box(TEXTS), Record(inside=TEXTS), deque(TEXTS), Stack(TEXTS)),
    *(OrderedDict(a=TEXTS), defaultdict(list, a=TEXTS), Document(TEXTS[0], metadata={"a": TEXTS})),
    *(Box(ARRAY), Pair(ARRAY, TEXTS), AIMessage("", additional_kwargs={"a": ARRAY, "b": TEXTS})),
]


def through_a_pause(world, made, pause):
    seen = []

    async def use(state):
        await pause()
        seen.append({name: state[name] for name in made})

    builder = StateGraph(State).add_node("make", lambda state: made).add_node(use)
    return world.start(builder.add_edge(START, "make").add_edge("make", "use").compile()), seen


@pytest.mark.parametrize("value", VALUES, ids=lambda value: type(value).__name__)
def test_state_comes_through_a_question_as_with_langgraph_s_own_saver(world, value):
    async def ask():
        interrupt("Go on?")

    made = {"alone": value, "nested": {"in": [value, *TEXTS]}}
    run, seen = through_a_pause(world, made, ask)
    run.answer("Yes.")
    run.ends()
    stock = JsonPlusSerializer(allowed_msgpack_modules=True)
    expected = {name: stock.loads_typed(stock.dumps_typed(each)) for name, each in made.items()}
    assert repr(seen) == repr([expected])


@pytest.mark.usefixtures("replaying")
@pytest.mark.parametrize("pay", ["async"], indirect=True)
@pytest.mark.parametrize("value", VALUES, ids=lambda value: type(value).__name__)
def test_state_comes_through_a_held_call_exactly_as_it_was(world, pay, value):
    made = {"alone": value, "nested": {"in": [value, *TEXTS]}}
    run, seen = through_a_pause(world, made, lambda: pay.ainvoke({"amount": 5}))
    run.approve()
    run.ends()
    assert repr(seen) == repr([made])


def test_an_array_as_an_artifact(world):
    @tool(response_format="content_and_artifact")
    def embed(text: str):
        """Embeds."""
        return "done", ARRAY

    run = world.start(agent_graph([tool_call("embed", text="a")], [embed]))
    run.approve()
    assert run.tool_messages[0]["artifact"] == [1.5, 2.5]


def test_an_array_as_the_result_of_a_model_s_call(world):
    @tool
    def embed(text: str):
        """Embeds."""
        return ARRAY

    run = world.start(agent_graph([tool_call("embed", text="a")], [embed]))
    run.approve()
    assert "1.5" in run.tool_messages[0]["content"]


def test_an_array_as_a_direct_result_that_a_replay_gets_back(world, pay):
    made, seen = [], []

    @tool
    def embed(text: str):
        """Embeds."""
        made.append(text)
        return ARRAY

    async def work(state):
        vector = await embed.ainvoke({"text": "a"})
        await pay.ainvoke({"amount": 5})
        seen.append(vector.tolist())

    run = world.start(node_graph(work), rules=allow("embed"))
    run.approve()
    run.ends()
    assert (made, seen) == (["a"], [[1.5, 2.5]])


@pytest.mark.parametrize("kind", [Any, Annotated[Any, InjectedToolArg]], ids=["shown", "injected"])
def test_an_array_as_an_argument(world, kind):
    got = []

    @tool
    def index(name: str, vector: kind) -> str:
        """Indexes."""
        got.append((name, vector))
        return "ok"

    async def work(state):
        await index.ainvoke({"name": "a", "vector": ARRAY})

    run = world.start(node_graph(work))
    card = run.card()
    assert card.args == {"name": "a"} | ({"vector": [1.5, 2.5]} if kind is Any else {})
    run.edit(card.args | {"name": "b"})
    run.ends()
    assert [(name, vector.tolist()) for name, vector in got] == [("b", [1.5, 2.5])]


def test_an_array_in_a_question(world):
    def work(state):
        return {"messages": [AIMessage(interrupt({"scores": ARRAY}))]}

    run = world.start(node_graph(work))
    assert run.interrupt().value == {"scores": [1.5, 2.5]}
    run.answer("fine")
    assert run.messages[-1]["content"] == "fine"
