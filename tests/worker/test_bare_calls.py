"""A model's calls that a node carries out with no tool or function of that name."""

import threading
from dataclasses import dataclass
from functools import partial, reduce
from operator import add
from typing import Annotated, Literal, TypedDict

import pytest
from langchain_core.messages import HumanMessage, ToolMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import StructuredTool
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, MessagesState, StateGraph, add_messages
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, Send, interrupt
from pydantic import BaseModel

from gate.langchain.bare_calls import offers
from gate.testing import ScriptedChatModel, tool_call, tool_calls
from tests.support.world import allow, node_graph
from tests.worker.test_staying_alive import kill_process

BLOCK_ALL = [{"tool": "*", "action": "block"}]


class Post(BaseModel):
    """Posts a letter."""

    to: str
    express: bool = False


LETTER = tool_call("Post", to="ann")
LETTERS = tool_calls(*[("Post", {"to": name}) for name in ("ann", "bo", "cy")])


@pytest.fixture(autouse=True)
def fresh_process():
    offers.clear()
    yield
    offers.clear()


@pytest.fixture
def sent():
    return []


class Office:
    def __init__(self, sent):
        self.sent = sent

    def deliver(self, to, express=False):
        self.sent.append(to)
        return f"sent to {to}"


def answer(call, office):
    return ToolMessage(office.deliver(**call["args"]), tool_call_id=call["id"])


def messages_of(state):
    return state["messages"] if isinstance(state, dict) else state.messages


def looping(script, *nodes, state=MessagesState, route=None, whole=False):
    model = ScriptedChatModel(script).bind_tools([Post])

    def think(state):
        messages = messages_of(state)
        return {"messages": [*messages * whole, model.invoke(messages)]}

    def goes_on(state):
        turn = messages_of(state)[-1]
        return (route(turn) if route else "node0") if turn.tool_calls else END

    builder = StateGraph(state).add_node(think).add_edge(START, "think")
    builder.add_sequence([(f"node{number}", node) for number, node in enumerate(nodes)])
    builder.add_edge(f"node{len(nodes) - 1}", "think")
    return builder.add_conditional_edges("think", goes_on).compile()


def acting(office):
    return lambda state: {
        "messages": [answer(c, office) for c in messages_of(state)[-1].tool_calls]
    }


def by_table(handler):
    def shape(script, office):
        table = {"Post": handler(office)}

        async def act(state):
            calls = state["messages"][-1].tool_calls
            results = [(call["id"], table[call["name"]](**call["args"])) for call in calls]
            replies = [{"role": "tool", "tool_call_id": i, "content": r} for i, r in results]
            return {"messages": replies}

        return looping(script, act)

    return shape


def inline(script, office):
    def act(state):
        replies = []
        for call in state["messages"][-1].tool_calls:
            office.sent.append((letter := Post(**call["args"])).to)
            replies.append(ToolMessage(f"sent to {letter.to}", tool_call_id=call["id"]))
        return Command(update={"messages": replies})

    return looping(script, act)


def by_sends(script, office):
    def route(turn):
        return [Send("node0", call) for call in turn.tool_calls]

    return looping(script, lambda call: {"messages": answer(call, office)}, route=route)


def with_no_reducer(script, office):
    def act(state):
        return {"messages": state["messages"] + acting(office)(state)["messages"]}

    return looping(script, act, state=TypedDict("Plain", {"messages": list}), whole=True)


def with_a_dataclass(script, office):
    @dataclass
    class State:
        messages: Annotated[list, add_messages]

    return looping(script, RunnableLambda(acting(office)).with_retry(), state=State)


def by_the_tools_body(script, office):
    post = StructuredTool.from_function(office.deliver, name="Post", description="Posts.")
    return looping(
        script,
        lambda state: {
            "messages": [
                ToolMessage(post.func(**c["args"]), tool_call_id=c["id"])
                for c in state["messages"][-1].tool_calls
            ]
        },
    )


def by_a_generator(script, office):
    def Post(to, express=False):
        yield office.deliver(to)

    return looping(
        script,
        lambda state: {
            "messages": [
                ToolMessage("".join(Post(**c["args"])), tool_call_id=c["id"])
                for c in state["messages"][-1].tool_calls
            ]
        },
    )


SHAPES = {
    "lambda": by_table(lambda office: lambda to, express=False: office.deliver(to)),
    "partial": by_table(lambda office: partial(Office.deliver, office)),
    "method": by_table(lambda office: office.deliver),
    **{each.__name__: each for each in (inline, by_sends, with_no_reducer, with_a_dataclass)},
    **{each.__name__: each for each in (by_the_tools_body, by_a_generator)},
}


@pytest.fixture(params=SHAPES)
def start(request, world, sent):
    def start(script, **policy):
        graph = SHAPES[request.param](script, Office(sent))
        return world.start(
            graph, {"messages": [{"type": "human", "content": "Post it."}]}, **policy
        )

    return start


def test_a_block_stops_it_and_the_model_is_told(start, sent):
    run = start([LETTER], rules=BLOCK_ALL)
    assert [message["content"][:12] for message in run.messages[2:]] == ["deny.blocked", "Done."]
    assert (sent, [call.status for call in run.calls]) == ([], ["blocked"])


def test_each_call_of_a_turn_gets_its_own_decision(start, sent):
    run = start([LETTERS])
    for _ in range(3):
        card = run.cards()[0]
        assert card.args["express"] is False
        decide = {
            "ann": run.approve,
            "bo": lambda card: run.reject(card, "Not him."),
            "cy": lambda card: run.edit({**card.args, "to": "di"}, card),
        }
        decide[card.args["to"]](card)
    replies = {reply["tool_call_id"]: reply["content"] for reply in run.tool_messages}
    first, second, third = (replies[call["id"]] for call in run.messages[1]["tool_calls"])
    assert (first, "Not him." in second, third[:10]) == ("sent to ann", True, "sent to di")
    assert (sorted(sent), len(run.calls)) == (["ann", "di"], 3)


def test_it_is_checked_against_the_schema_that_the_model_was_given(world, sent):
    script = [tool_call("Post", to="ann", express="true"), LETTER]
    run = world.start(inline(script, Office(sent)), rules=allow("*"))
    assert "args.express" in run.tool_messages[0]["content"]
    assert ([call.basis for call in run.calls], sent) == (["invalid", "rule"], ["ann"])
    assert run.calls[1].result["text"] == "sent to ann"


def test_it_holds_no_memory_and_keeps_its_card_in_a_process_that_never_saw_its_schema(world, sent):
    run = world.start(inline([LETTER], Office(sent)))
    card = run.card()
    run.until(lambda: run.row.lease is None)
    offers.clear()
    run.approve(card)
    run.ends()
    assert (sent, len(run.calls)) == (["ann"], 1)


def test_a_node_that_was_cut_off_is_not_run_again_unasked(world, sent):
    async def act(state):
        update = acting(Office(sent))(state)
        threading.current_thread().process.kill()
        return update

    run = world.start(looping([LETTER], act), rules=allow("*"))
    assert (run.card().basis, sent) == ("unknown_outcome", ["ann"])


@pytest.mark.parametrize("approved", [True, False])
def test_two_nodes_that_read_it_share_one_card(world, sent, approved):
    def log(state):
        assert state["messages"][-1].tool_calls[0]["args"]

    run = world.start(looping([LETTER], log, acting(Office(sent))))
    (run.approve if approved else run.reject)()
    run.ends("succeeded" if approved else "failed")
    assert (sent, len(run.calls)) == (["ann"] * approved, 1)


def test_a_tool_that_its_handler_passes_it_to_needs_no_second_card(world, sent):
    mail = StructuredTool.from_function(lambda to: sent.append(to), name="mail", description="M.")

    def act(state):
        (call,) = state["messages"][-1].tool_calls
        return {"messages": [ToolMessage(mail.invoke(call["args"]), tool_call_id=call["id"])]}

    run = world.start(looping([LETTER], act))
    run.approve()
    run.ends()
    assert ([call.basis for call in run.calls][1:], sent) == (["covered"], ["ann"])


def test_a_skipped_node_still_leads_to_the_one_node_that_it_can_name(world, sent):
    def act(state) -> Command[Literal["think", "__end__"]]:
        return Command(update=acting(Office(sent))(state), goto="think")

    def think(state):
        turn = ScriptedChatModel([LETTER]).invoke(state["messages"])
        return Command(update={"messages": [turn]}, goto="act" if turn.tool_calls else END)

    graph = StateGraph(MessagesState).add_node(think).add_node(act).add_edge(START, "think")
    run = world.start(graph.compile(), rules=BLOCK_ALL)
    assert (run.messages[-1]["content"], sent) == ("Done.", [])


def streaming(script, office):
    def work(state):
        turn = reduce(add, ScriptedChatModel(script).bind_tools([Post]).stream("Go."))
        return {"messages": [turn, *(answer(call, office) for call in turn.tool_calls)]}

    return node_graph(work)


def streaming_async(script, office):
    async def work(state):
        model = ScriptedChatModel(script).bind_tools([Post])
        turn = reduce(add, [chunk async for chunk in model.astream("Go.")])
        return {"messages": [turn, *(answer(call, office) for call in turn.tool_calls)]}

    return node_graph(work)


def in_one_node(script, office):
    model = ScriptedChatModel(script).bind_tools([Post])

    async def work(state):
        messages = list(state["messages"])
        while (turn := await model.ainvoke(messages)).tool_calls:
            messages += [turn, *(answer(call, office) for call in turn.tool_calls)]
        return {"messages": [*messages, turn]}

    return node_graph(work)


def as_tasks(script, office):
    model = ScriptedChatModel(script).bind_tools([Post])
    think, act = task(lambda said: model.invoke(said)), task(lambda call: answer(call, office))

    @entrypoint()
    def work(state):
        messages = [HumanMessage("Post it.")]
        while (turn := think(messages).result()).tool_calls:
            messages += [turn, *(act(call).result() for call in turn.tool_calls)]
        return {"messages": [*messages, turn]}

    return work


def posting_once(turn):
    return lambda messages: f"Heard: {messages[-1].text}" if len(messages) > 1 else turn


@pytest.mark.parametrize("shape", [in_one_node, as_tasks])
def test_a_node_never_sees_a_refused_call_of_its_own_model(world, sent, shape):
    graph = shape(posting_once(LETTER), Office(sent))
    run = world.start(graph, {"messages": ["Post it."]}, rules=BLOCK_ALL)
    assert (run.messages[-1]["content"][:19], sent) == ("Heard: deny.blocked", [])
    assert [call.status for call in run.calls] == ["blocked"]


@pytest.mark.parametrize("shape", [in_one_node, as_tasks, streaming, streaming_async])
def test_a_node_gets_its_own_models_calls_as_they_were_decided(world, sent, shape):
    run = world.start(shape(posting_once(LETTERS), Office(sent)), {"messages": ["Post it."]})
    run.approve()
    run.reject(message="Not him.")
    run.edit({"to": "di", "express": False})
    assert "Not him." in run.messages[1]["content"]
    assert (sent, len(run.calls)) == (["ann", "di"], 3)


def test_a_node_that_starts_over_does_not_repeat_its_own_models_call_unasked(world, sent):
    def script(messages):
        if len(messages) > 1 and not killed:
            killed.append(kill_process(world, agent))
        return posting_once(LETTER)(messages)

    killed, agent = [], world.agent(in_one_node(script, Office(sent)), rules=allow("*"))
    run = world.send(agent, "Post it.")
    assert (run.card().basis, sent) == ("replay", ["ann"])


def test_a_model_that_insists_on_a_refused_call_fails_its_run(world, sent):
    run = world.start(in_one_node(lambda messages: LETTER, Office(sent)), rules=BLOCK_ALL)
    assert (run.ends("failed").error[:10], sent) == ("ToolDenied", [])


def extracting(state):
    model = ScriptedChatModel([LETTER]).bind_tools([Post], tool_choice="Post")
    return {"messages": [("ai", model.invoke("Go.").tool_calls[0]["args"]["to"])]}


def test_structured_output_is_no_call(world):
    run = world.start(node_graph(extracting), rules=BLOCK_ALL)
    assert (run.messages[-1]["content"], run.calls) == ("ann", [])


def test_a_call_that_only_asks_a_person_is_just_that_question(world):
    def ask(state):
        (call,) = state["messages"][-1].tool_calls
        return {"messages": [ToolMessage(interrupt(call["args"]), tool_call_id=call["id"])]}

    run = world.start(looping([LETTER], ask))
    run.answer("Ann is away.")
    assert (run.tool_messages[0]["content"], run.calls) == ("Ann is away.", [])


def test_a_call_whose_tool_is_in_a_later_node_is_ruled_there(world, sent):
    post = StructuredTool.from_function(Office(sent).deliver, name="Post", description="Posts.")

    def check(state):
        assert state["messages"][-1].tool_calls[0]["args"]

    run = world.start(looping([LETTER], check, ToolNode([post])), rules=allow("*"))
    run.ends()
    assert (sent, len(run.calls)) == (["ann"], 1)


def test_a_tool_that_is_made_in_each_node_keeps_its_card_in_a_new_process(world, sent, replaying):
    def tools():
        return [StructuredTool.from_function(Office(sent).deliver, name="Post", description="P.")]

    def think(state):
        return {"messages": [ScriptedChatModel([LETTER]).bind_tools(tools()).invoke("Go.")]}

    def act(state):
        (call,) = state["messages"][-1].tool_calls
        return {"messages": [ToolMessage(tools()[0].invoke(call["args"]), tool_call_id=call["id"])]}

    graph = StateGraph(MessagesState).add_sequence([think, act]).add_edge(START, "think").compile()
    run = world.start(graph)
    card = run.card()
    offers.clear()
    run.approve(card)
    run.ends()
    assert (sent, len(run.calls)) == (["ann"], 1)
