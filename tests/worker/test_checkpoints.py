"""What a graph's checkpointer keeps, and what it lets the graph read."""

from itertools import chain
from typing import Annotated, TypedDict

import pytest
from langgraph.channels import DeltaChannel
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

from gate.testing import tool_call
from nace_review import db
from nace_review.runs import actions, leases
from nace_review.runs.models import Run
from tests.support.world import DEV, agent_graph, node_graph

one_way = pytest.mark.parametrize("pay", ["sync"], indirect=True)


class Notes(TypedDict):
    notes: Annotated[list, DeltaChannel(lambda kept, writes: [*kept, *chain(*writes)])]


def notes_graph(node):
    return StateGraph(Notes).add_node("work", node).add_edge(START, "work").compile()


@one_way
def test_a_channel_that_is_stored_as_its_changes_outlasts_pauses_and_runs(world, pay):
    graph = notes_graph(lambda state: {"notes": [pay.invoke({"amount": len(state["notes"])})]})
    first = world.start(graph, {"notes": ["a"]})
    first.approve()
    first.ends()
    second = world.send(first.agent, {"notes": ["b"]}, first.thread_id)
    second.approve()
    assert second.ends().output == {"notes": ["a", "paid 1 EUR", "b", "paid 3 EUR"]}


@pytest.mark.parametrize(
    "read",
    [
        lambda saver, config: saver.get_tuple(config),
        lambda saver, config: list(saver.list(config)),
        lambda saver, config: saver.get_delta_channel_history(config=config, channels=["notes"]),
    ],
    ids=["latest", "list", "changes"],
)
def test_a_graph_reads_its_own_thread_and_no_other(world, read):
    theirs = world.start(notes_graph(lambda state: {"notes": ["theirs"]}), {"notes": []})
    theirs.ends()
    seen = {}

    def look(state, config):
        saver = config["configurable"]["__pregel_checkpointer"]
        for thread in (theirs.thread_id, config["configurable"]["thread_id"]):
            where = {"configurable": {"thread_id": thread, "checkpoint_ns": ""}}
            seen[thread] = repr(read(saver, where))
        seen["any"] = repr(list(saver.list(None)))

    builder = StateGraph(Notes).add_sequence([("note", lambda state: {"notes": ["mine"]}), look])
    run = world.start(builder.add_edge(START, "note").compile(), {"notes": []})
    run.ends()
    assert run.thread_id in seen[run.thread_id] or "mine" in seen[run.thread_id]
    assert not [text for text in seen.values() if "theirs" in text or theirs.thread_id in text]


@one_way
def test_a_subgraph_with_its_own_memory_takes_each_input_though_its_node_paused(world, pay, paid):
    def script(messages):
        last = messages[-1]
        return tool_call("pay", amount=int(last.text)) if last.type == "human" else "Done."

    inner, remembered = agent_graph(script, [pay], checkpointer=True), []

    def work(state):
        first = int(state["messages"][-1].text)
        states = [inner.invoke({"messages": [("user", str(n))]}) for n in (first, first + 1)]
        remembered.append([len(each["messages"]) for each in states])

    agent = world.agent(node_graph(work))
    for sent in "13":
        run = world.send(agent, sent, f"twice-{agent.id}")
        while run.rests().active:
            run.approve()
        run.ends()
    assert (paid, remembered) == ([1, 2, 3, 4], [[4, 4], [8, 8]])


def test_a_subgraph_with_its_own_memory_takes_its_input_on_a_retry(world):
    builder = StateGraph(MessagesState).add_node("reply", lambda state: {"messages": ["Noted."]})
    inner, faults = builder.add_edge(START, "reply").compile(checkpointer=True), []

    def work(state):
        if faults:
            raise faults.pop()
        return inner.invoke({"messages": state["messages"][-1:]})

    first = world.start(node_graph(work), "One.")
    first.ends()
    faults.append(ConnectionError())
    second = world.send(first.agent, "Two.", first.thread_id)
    second.ends("failed")
    actions.retry_run(second.id, acting_user=DEV)
    assert [each["content"] for each in second.messages] == ["One.", "Noted.", "Two.", "Noted."]


@one_way
def test_an_answer_outlasts_a_crash_just_before_the_next_pause(world, pay, paid, monkeypatch):
    run = world.start(node_graph(lambda _: pay.invoke({"amount": interrupt("How much?")}) and None))
    run.interrupt()
    release = leases.release

    def without_its_last_writes(lease, **_):
        monkeypatch.undo()
        return release(lease, cut_off=True)

    monkeypatch.setattr("nace_review.worker.requests.LINGER", 30)
    monkeypatch.setattr(leases, "release", without_its_last_writes)
    run.answer(5)
    run.approve()
    assert (run.ends().interrupts.count(), paid) == (1, [5])


def test_input_that_the_graph_refuses_leaves_the_thread_usable(world):
    graph = agent_graph(lambda messages: f"Heard {len(messages)}.", [])
    run = world.start(graph, {"messages": [{"role": "user", "content": "One."}]})
    run.ends()
    removal = {"messages": [{"role": "remove", "content": "", "id": "none"}]}
    world.send(run.agent, removal, run.thread_id).ends("failed")
    assert world.send(run.agent, "Two.", run.thread_id).messages[-1]["content"] == "Heard 3."


def test_every_write_after_a_claim_waits_for_the_disk(world):
    run = world.start(agent_graph(["Done."], []))
    run.ends()
    # Outside any sweep's reach, so that this thread's connection makes the claim.
    Run.objects.filter(id=run.id).update(status="queued", queued_at="2999-01-01T00:00Z")
    before = db.query("SHOW synchronous_commit")
    assert leases.claim(run.id)
    assert db.query("SHOW synchronous_commit") == before == [{"synchronous_commit": "on"}]
    run.cancel()
