"""A list that grows is stored as its new items, and still reads back as LangGraph would give it."""

import json
import random
from typing import Annotated, Any, TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

from gate.process.lists import SavedList
from gate.testing import tool_call
from nace_review import db
from tests.support.world import agent_graph, allow

_BYTES = "SELECT sum(length(blob)) AS size FROM checkpoint_blobs WHERE thread_id = %s"


@pytest.mark.parametrize("pay", ["async"], indirect=True)
def test_four_times_the_calls_take_about_four_times_the_room(world, pay):
    def stored(calls):
        script = [tool_call("pay", amount=n) for n in range(calls)]
        run = world.start(agent_graph(script, [pay]), rules=allow("pay"))
        assert len(run.tool_messages) == calls
        return db.query(_BYTES, [run.thread_id])[0]["size"]

    assert stored(40) < 4 * stored(10)


class State(TypedDict):
    items: Annotated[list[Any], lambda old, new: new]
    seed: int


def change(state):
    chance, items = random.Random(state["seed"]), list(state["items"])
    for _ in range(chance.randint(1, 3)):
        word, place = str(chance.random()), chance.randrange(len(items) or 1)
        how = chance.choice(["add"] * 6 + ["drop", "edit", "cut"]) if items else "add"
        if how == "add":
            new = [
                AIMessage(word, id=word),
                HumanMessage([{"type": "text", "text": word}], id=word),
            ]
            items += chance.choices([*new, {"k": [word]}, word * 600, {1.5}], [9, 9, 4, 2, 1], k=3)
        elif how == "drop":
            del items[place]
        elif how == "cut":
            items = items[place:]
        elif isinstance(item := items[place], AIMessage):
            item.additional_kwargs["edited"] = word
        elif isinstance(item, dict):
            item["k"].append(word)
    return {"items": items, "seed": state["seed"] + 1}


@pytest.mark.parametrize("seed", range(0, 600, 100))
def test_any_changes_to_a_list_read_back_as_with_langgraph_s_own_saver(world, seed):
    seen = []

    def look(state, config):
        saver = config["configurable"]["__pregel_checkpointer"]
        thread = {"configurable": {"thread_id": config["configurable"]["thread_id"]}}
        past = [each.checkpoint["channel_values"].get("items") for each in saver.list(thread)]
        seen.append(repr([state["items"], past]))

    builder = StateGraph(State).add_sequence([("a", change), ("b", change), ("look", look)])
    builder.add_edge(START, "a")
    stock, thread = builder.compile(InMemorySaver()), None
    agent = world.agent(builder.compile())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gate.langchain.hook.tools._default", None)
        for turn in range(6):
            stock.invoke({"seed": seed + 2 * turn}, {"thread_id": "t"}, durability="sync")
    expected, seen[:] = seen[:], []
    for turn in range(6):
        thread = world.send(agent, {"seed": seed + 2 * turn}, thread).ends().thread_id
    assert seen == expected


def test_each_turn_of_a_long_chat_keeps_its_whole_output_in_little_room(world):
    agent = world.agent(agent_graph(lambda messages: f"{len(messages)} {'word ' * 200}", []))
    runs = [world.send(agent, "Go on.").ends()]
    for _ in range(19):
        runs.append(world.send(agent, "Go on.", runs[0].thread_id).ends())
    last = runs[-1].output["messages"]
    assert [int(each["content"].split()[0]) for each in last[1::2]] == list(range(1, 40, 2))
    assert [run.output["messages"] for run in runs] == [last[:n] for n in range(2, 42, 2)]
    sql = "SELECT sum(length(data)) AS size FROM runs_blob WHERE thread_id = %s"
    assert db.query(sql, [runs[0].thread_id])[0]["size"] < 1.1 * len(json.dumps(last))


def test_an_output_shows_each_change_to_the_messages_before_it(world):
    chance, left = random.Random(1), []

    def talk(state):
        old, word = chance.choice(state["messages"]), str(chance.random())
        edit, drop = AIMessage(word, id=old.id), RemoveMessage(id=old.id)
        change = chance.choice([[], [], [edit], [drop]])
        return {"messages": [*change, *(AIMessage(f"{word} {n}") for n in range(3))]}

    def look(state):
        left.append([each.content for each in state["messages"]])

    builder = StateGraph(MessagesState).add_sequence([talk, look]).add_edge(START, "talk")
    agent = world.agent(builder.compile())
    runs = [world.send(agent, "Go on.").ends()]
    runs += [world.send(agent, "Go on.", runs[0].thread_id).ends() for _ in range(14)]
    assert [[each["content"] for each in run.output["messages"]] for run in runs] == left


def test_a_later_turn_that_edits_an_item_leaves_the_program_s_own_object_alone(world):
    opening = [HumanMessage("Hello.", id="first"), *[{"done": []}] * 10]

    def work(state):
        if not state.get("items"):
            return {"items": list(opening)}
        state["items"][0].content += " I am Ann."
        state["items"][1]["done"].append("Ann's")
        return {"items": state["items"]}

    agent = world.agent(StateGraph(State).add_node(work).add_edge(START, "work").compile())
    thread = world.send(agent, {"seed": 0}).ends().thread_id
    first, *rest = world.send(agent, {"seed": 0}, thread).ends().output["items"]
    assert (first["content"], rest[:2]) == ("Hello. I am Ann.", [{"done": ["Ann's"]}, {"done": []}])
    assert (opening[0].content, opening[1]) == ("Hello.", {"done": []})


@pytest.mark.parametrize(("version", "kept"), [("04.1", 0), ("06.1", 10)])
def test_a_list_builds_only_on_an_earlier_version(version, kept):
    earlier = SavedList.read(list(range(10)), "05.1", "msgpack")
    assert SavedList.of(list(range(11)), version, earlier)[1] == kept
