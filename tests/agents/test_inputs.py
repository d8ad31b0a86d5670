import threading
from typing import Annotated, TypedDict

import pytest
from langchain.agents import create_agent
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.managed import RemainingSteps
from pydantic import BaseModel

from gate.process.loading.shapes import input_schema_of
from gate.testing import ScriptedChatModel
from nace_review.agents.inputs import graph_input, words_of
from nace_review.agents.models import Agent
from nace_review.errors import Invalid

HELLO = {"messages": [{"role": "user", "content": "Hello"}]}


class Essay(TypedDict):
    topic: str
    draft: str
    lock: threading.Thread
    tags: Annotated[list[str], lambda tags, one: [*tags, one]]
    remaining: RemainingSteps


class Topic(TypedDict):
    topic: str


class Order(BaseModel):
    count: int
    note: str = ""


class Chat(MessagesState):
    mood: str


def agent_of(state, **options):
    builder = StateGraph(state, **options).add_node("work", lambda state: {})
    return Agent(input_schema=input_schema_of(builder.add_edge(START, "work").compile()))


AGENTS = {
    "chat": Agent(input_schema=input_schema_of(create_agent(ScriptedChatModel()))),
    "unloaded": Agent(),
    "moody": agent_of(Chat),
    "essay": agent_of(Essay),
    "topic": agent_of(Essay, input_schema=Topic),
    "order": agent_of(Order),
}


@pytest.mark.parametrize(
    ("agent", "sent", "given"),
    [
        ("chat", "Hello", HELLO),
        ("unloaded", "Hello", HELLO),
        ("moody", "Hello", HELLO),
        ("topic", "Cats", {"topic": "Cats"}),
        ("chat", {"messages": "Hello"}, None),
        ("chat", {"messages": [["user", "Hello"], {"type": "human", "content": "Hi"}]}, None),
        ("unloaded", {"any": 1}, None),
        ("essay", {"topic": "Cats", "tags": "one"}, None),
        ("order", {"count": 1}, None),
    ],
)
def test_what_the_graph_would_take_is_let_in(agent, sent, given):
    assert graph_input(AGENTS[agent], sent) == (given or sent)


@pytest.mark.parametrize(
    ("agent", "sent", "field"),
    [
        ("chat", " ", "input"),
        ("chat", [1], "input"),
        ("chat", {}, "input.messages"),
        ("chat", {"messages": [{"role": "user"}]}, "input.messages.0"),
        ("chat", {"messages": None}, "input.messages.0"),
        ("chat", {**HELLO, "mesages": 1}, "input.mesages"),
        ("moody", {**HELLO, "mood": 1}, "input.mood"),
        ("essay", {"topic": 1}, "input.topic"),
        ("essay", {"remaining": 1}, "input.remaining"),
        ("essay", "Hello", "input"),
        ("topic", {}, "input.topic"),
        ("order", {"note": "x"}, "input.count"),
        ("order", {"count": float("nan")}, "input"),
    ],
)
def test_bad_input_is_refused_by_field(agent, sent, field):
    with pytest.raises(Invalid) as refusal:
        graph_input(AGENTS[agent], sent)
    assert list(refusal.value.fields) == [field]


def test_a_persons_words_are_their_messages_or_a_plain_string():
    picture = "data:image/png;base64," + "QUJD" * 500
    parts = [{"type": "text", "text": "See"}, {"type": "image_url", "image_url": {"url": picture}}]
    messages = [{"role": "user", "content": parts}, {"role": "assistant", "content": "Wire it"}]
    assert words_of({"messages": messages, "scan": picture, "to": "ann"}) == ["See"]
    assert words_of({"messages": [1]}) == []
    assert words_of("Pay Ann") == ["Pay Ann"]
