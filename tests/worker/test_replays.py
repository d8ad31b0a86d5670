"""Steps that start over, and calls that wait in place."""

import asyncio
import itertools
import threading
from uuid import uuid4

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import RetryPolicy, interrupt
from pydantic import TypeAdapter

from gate.testing import tool_call, tool_calls
from nace_review.errors import Conflict
from nace_review.ledger import decisions
from nace_review.worker.checkpoints import Tables
from tests.support.world import RITA, agent_graph, allow, node_graph, tool_node_graph

pytestmark = pytest.mark.usefixtures("replaying")

one_way = pytest.mark.parametrize("pay", ["sync"], indirect=True)
UP_TO_FIVE = [{"tool": "pay", "action": "allow", "when": "args.amount <= 5"}]


def turn(amount, call_id=None):
    call = {"name": "pay", "args": {"amount": amount}, "id": call_id or uuid4().hex}
    return AIMessage("", tool_calls=[call])


def loop_in_a_node(pay, turns):
    """A model and its tools in one node, so a replay asks the model again."""

    async def work(state):
        messages = state["messages"]
        for reply in turns():
            messages.append(reply)
            messages.append(await pay.ainvoke(reply.tool_calls[0]))
            assert messages[-1].tool_call_id == reply.tool_calls[0]["id"]

    return node_graph(work)


def test_new_ids_on_a_replay_neither_repeat_a_write_nor_void_an_approval(world, pay, paid):
    run = world.start(loop_in_a_node(pay, lambda: map(turn, [1, 9])), rules=UP_TO_FIVE)
    run.approve()
    run.ends()
    assert (paid, len(run.calls)) == ([1, 9], 2)


@one_way
def test_a_new_id_and_new_values_on_a_replay_need_a_person(world, pay, paid):
    amounts = itertools.count(1)
    graph = loop_in_a_node(pay, lambda: map(turn, [next(amounts), 9]))
    run = world.start(graph, rules=UP_TO_FIVE)
    run.approve()
    assert (run.card().basis, paid) == ("replay", [1])
    run.cancel()


@one_way
def test_an_id_that_is_reused_within_a_node_is_a_new_call(world, pay, paid):
    graph = loop_in_a_node(pay, lambda: [turn(1, "call_0"), turn(1, "call_0")])
    world.start(graph, rules=UP_TO_FIVE).ends()
    assert paid == [1, 1]


def test_a_step_whose_arguments_change_on_every_replay_stops_pausing(world, pay, paid):
    amounts = itertools.count(1)

    async def work(state):
        await asyncio.gather(*(pay.ainvoke({"amount": next(amounts)}) for _ in range(2)))

    run = world.start(node_graph(work))
    first, second = run.cards()
    run.approve(first)
    run.until(lambda: [c.status for c in run.calls[1:]] == ["cancelled", "pending", "pending"])
    with pytest.raises(Conflict, match="withdrawn"):
        run.approve(second)
    for card in run.cards():
        run.approve(card)
    run.ends()
    assert sorted(paid) == [3, 4]


@one_way
def test_a_retried_node_does_not_repeat_the_calls_of_its_unsaved_subgraph(world, pay, paid):
    inner, attempts = tool_node_graph([tool_call("pay", amount=5)], [pay], checkpointer=False), []

    def work(state):
        attempts.append(inner.invoke(state))
        if len(attempts) < 2:
            raise ConnectionError

    retry = RetryPolicy(initial_interval=0, jitter=False)
    world.start(node_graph(work, retry_policy=retry), rules=allow("pay")).ends()
    assert (paid, len(attempts)) == ([5], 2)


def test_a_pause_in_a_task_group_lets_a_write_beside_it_finish(world, pay, paid):
    wired = []

    @tool
    async def wire() -> str:
        """Wires."""
        while len(await asyncio.to_thread(lambda: started[0].calls if started else [])) < 2:
            await asyncio.sleep(0.01)
        wired.append(1)

    async def work(state):
        async with asyncio.TaskGroup() as group:
            group.create_task(wire.ainvoke({}))
            group.create_task(pay.ainvoke({"amount": 5}))

    started = []
    started.append(run := world.start(node_graph(work), rules=allow("wire")))
    run.approve()
    run.ends()
    assert (wired, paid) == ([1], [5])


@one_way
def test_a_tool_that_calls_others_on_both_sides_of_a_question_needs_no_card(world, pay, paid):
    @tool
    def book() -> str:
        """Pays a deposit, asks, and pays the rest."""
        pay.invoke({"amount": 1})
        return pay.invoke({"amount": interrupt("How much more?")})

    run = world.start(agent_graph([tool_call("book")], [book]), rules=allow("*"))
    run.answer(2)
    run.ends()
    assert paid == [1, 2]


@one_way
def test_refusing_the_call_that_a_tool_makes_does_not_fail_the_run(world, pay, paid):
    @tool
    def book() -> str:
        """Books."""
        return pay.invoke({"amount": 5})

    run = world.start(agent_graph([tool_call("book")], [book]), rules=allow("book"))
    run.reject(message="Too dear.")
    assert run.row.status != "waiting"  # at once, although the call has yet to notice
    (reply,) = run.tool_messages
    assert (reply["status"], "Too dear." in reply["content"], paid) == ("error", True, [])


@one_way
def test_a_wait_that_would_block_every_run_is_refused_with_the_remedy(world, pay, paid):
    @tool
    async def book() -> str:
        """Books."""
        with threading.Lock():
            return pay.invoke({"amount": 5})

    run = world.start(agent_graph([tool_call("book")], [book]), rules=allow("book"))
    run.until(lambda: not run.row.active)
    assert ("ainvoke" in run.tool_messages[0]["content"], paid) == (True, [])


@pytest.mark.parametrize("pay", ["async"], indirect=True)
def test_a_card_is_withdrawn_when_its_caller_stops_waiting_in_place(world, pay, paid):
    give_up, go_on = threading.Event(), threading.Event()

    @tool
    async def book() -> str:
        """Books."""
        paying = asyncio.create_task(pay.ainvoke({"amount": 5}))
        await asyncio.to_thread(give_up.wait, 30)
        paying.cancel()
        await asyncio.to_thread(go_on.wait, 30)

    run = world.start(agent_graph([tool_call("book")], [book]), rules=allow("book"))
    card = run.card()
    give_up.set()
    run.until(lambda: run.row.status == "running")
    with pytest.raises(Conflict, match="withdrawn"):
        run.approve(card)
    go_on.set()
    run.ends()
    assert paid == []


@one_way
def test_a_blocking_call_on_the_loop_outlasts_a_siblings_checkpoint(world, pay, paid, monkeypatch):
    saving, calling, save = threading.Event(), threading.Event(), Tables.save

    def slow_save(tables):
        if any(getattr(row, "namespace", "") for row in tables.unsaved):
            saving.set()
            calling.wait(30)
        save(tables)

    async def work(state):
        assert await asyncio.to_thread(saving.wait, 30)
        calling.set()
        pay.invoke({"amount": 5})

    monkeypatch.setattr(Tables, "save", slow_save)
    builder = StateGraph(MessagesState).add_node("work", work)
    builder.add_node("other", node_graph(lambda state: None))
    graph = builder.add_edge(START, "work").add_edge(START, "other").compile()
    world.start(graph, rules=allow("pay")).ends()
    assert paid == [5]


class Declined(Exception):
    def __init__(self, code):
        super().__init__(f"Declined: {code}")
        self.code, self.socket = code, object()


@one_way
def test_a_replayed_error_keeps_what_its_handler_reads(world, pay):
    seen = []

    @tool
    def charge() -> str:
        """Fails."""
        raise Declined(402)

    def work(state):
        try:
            charge.invoke({})
        except Declined as error:
            seen.append((error.code, error.args))
        pay.invoke({"amount": 5})

    run = world.start(node_graph(work), rules=allow("charge"))
    run.approve()
    run.ends()
    assert seen == [(402, ("Declined: 402",))] * 2


@one_way
def test_a_replayed_validation_error_still_goes_back_to_the_model(world, pay):
    @tool
    def count() -> int:
        """Fails."""
        return TypeAdapter(int).validate_python("{many}")

    script = [tool_calls(("count", {}), ("pay", {"amount": 5}))]
    run = world.start(tool_node_graph(script, [count, pay]), rules=allow("count"))
    run.approve()
    assert [reply["status"] for reply in run.tool_messages] == ["error", "success"]


@one_way
def test_a_read_whose_result_cannot_be_stored_is_made_again(world, pay, paid):
    @tool
    def connect() -> object:
        """Connects."""
        return object()

    graph = node_graph(lambda state: connect.invoke({}) and pay.invoke({"amount": 5}) and None)
    run = world.start(graph, read_only=["connect"])
    run.approve()
    run.ends()
    assert paid == [5]


@one_way
@pytest.mark.parametrize("call_id", ["same", ""])
def test_equal_calls_that_share_an_id_in_one_turn_are_two_calls(world, pay, paid, call_id):
    twice = AIMessage("", tool_calls=[{"name": "pay", "args": {"amount": 5}, "id": call_id}] * 2)
    builder = StateGraph(MessagesState).add_sequence(
        [("model", lambda state: {"messages": [twice]}), ("tools", ToolNode([pay]))]
    )
    run = world.start(builder.add_edge(START, "model").compile())
    first, second = run.cards()
    run.approve(first)
    run.approve(second)
    run.ends()
    assert paid == [5, 5]


@pytest.mark.parametrize("side_by_side", [True, False])
def test_each_tool_of_a_step_gets_the_answers_to_its_own_questions(world, side_by_side):
    @tool
    def ask(about: str) -> str:
        """Asks twice."""
        return interrupt(f"{about}1") + interrupt(f"{about}2")

    def in_turn(state):
        texts = [ask.invoke({"about": about}) for about in "ab"]
        return {"messages": [ToolMessage(text, tool_call_id="1") for text in texts]}

    script = [tool_calls(*[("ask", {"about": about}) for about in "ab"])]
    graph = tool_node_graph(script, [ask]) if side_by_side else node_graph(in_turn)
    run = world.start(graph, rules=allow("ask"))
    for _ in range(4):
        question = run.ends("waiting").interrupts.filter(status="pending").latest("id")
        decisions.answer(question.id, question.value, acting_user=RITA)
    assert [reply["content"] for reply in run.tool_messages] == ["a1a2", "b1b2"]


@pytest.mark.parametrize("asks_itself", [False, True])
def test_each_tool_of_a_step_resumes_its_own_subagent(world, pay, paid, asks_itself):
    script = [
        lambda messages: tool_call("pay", amount=int(messages[0].text)),
        lambda messages: messages[-1].text,
    ]
    hitl = [HumanInTheLoopMiddleware({"pay": True})] * asks_itself
    inner = agent_graph(script, [pay], name="clerk", middleware=hitl)

    @tool
    async def delegate(job: str, runtime: ToolRuntime) -> str:
        """Hands a job to the clerk."""
        state = await inner.ainvoke({"messages": [("user", job)]}, runtime.config)
        return state["messages"][-1].text

    turn = tool_calls(*[("delegate", {"job": job}) for job in "12"])
    run = world.start(tool_node_graph([turn], [delegate]), rules=allow("delegate"))
    for _ in range(2):
        card = run.cards()[0]
        assert card.via == "clerk"
        run.approve(card)
    assert [reply["content"] for reply in run.tool_messages] == ["paid 1 EUR", "paid 2 EUR"]
    assert sorted(paid) == [1, 2]


def test_a_question_that_no_answer_could_reach_fails_the_run_and_says_why(world):
    builder = StateGraph(MessagesState).add_node("ask", lambda state: interrupt("Sure?"))
    run = world.start(node_graph(builder.add_edge(START, "ask").compile(checkpointer=False)))
    assert "checkpointer=False" in run.ends("failed").error


@one_way
def test_after_a_cancel_a_subgraph_with_its_own_memory_has_no_open_call(world, pay):
    def script(messages):
        kinds = " ".join(message.type for message in messages)
        return tool_call("pay", amount=5) if len(messages) == 1 else kinds

    run = world.start(node_graph(agent_graph(script, [pay], checkpointer=True)))
    run.card()
    run.cancel()
    again = world.send(run.agent, "Hello?", run.thread_id)
    assert again.messages[-1]["content"] == "human ai tool human"


def test_a_call_in_a_finally_waits_for_the_held_call_before_it(world, pay, paid):
    async def work(state):
        try:
            await pay.ainvoke({"amount": 9})
        finally:
            await pay.ainvoke({"amount": 1})

    run = world.start(node_graph(work), rules=UP_TO_FIVE)
    run.approve()
    run.ends()
    assert paid == [9, 1]


@one_way
def test_middleware_that_adds_a_fresh_value_repeats_no_write_and_no_pause(world, pay, paid):
    async def stamp(request, handler):
        call = request.tool_call
        stamped = {**call, "args": {**call["args"], "currency": uuid4().hex}}
        return await handler(request.override(tool_call=stamped))

    both = AIMessage("", tool_calls=[*turn(1).tool_calls, *turn(9).tool_calls])
    tools = ToolNode([pay], awrap_tool_call=stamp)
    builder = StateGraph(MessagesState).add_sequence(
        [("model", lambda state: {"messages": [both]}), ("tools", tools)]
    )
    run = world.start(builder.add_edge(START, "model").compile(), rules=UP_TO_FIVE)
    run.approve()
    run.until(lambda: len(run.calls) == 4)
    cards = {card.args["amount"]: card for card in run.cards()}
    assert (cards[1].basis, cards[1].in_place, cards[9].in_place) == ("replay", True, True)
    run.reject(cards[1])
    run.approve(cards[9])
    run.ends()
    assert paid == [1, 9]
