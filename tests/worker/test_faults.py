"""Crashes, cancellations and agents that misbehave."""

import asyncio
import itertools
import sys
import threading
import time

import pytest
from langchain_core.messages import AIMessage
from langchain_core.tools import StructuredTool, tool

from gate.testing import tool_call, tool_calls
from nace_review.agents.models import Agent
from nace_review.audit.models import AuditEntry
from nace_review.errors import Conflict
from nace_review.ledger import service
from nace_review.runs import actions
from nace_review.worker.runner import Runner
from tests.support.programs import wait_for
from tests.support.world import DEV, agent_graph, allow, node_graph, tool_node_graph

PAY_FIVE = [tool_call("pay", amount=5)]
one_way = pytest.mark.parametrize("pay", ["async"], indirect=True)


class Wire:
    """A tool whose first execution hangs until it is let go."""

    def __init__(self):
        self.began, self.go = [], threading.Event()

        @tool
        def wire(amount: int) -> str:
            """Wires money."""
            self.began.append(amount)
            if len(self.began) == 1:
                self.go.wait(30)
                return "from the first"
            return "from a later one"

        self.tool = wire


@pytest.fixture
def wire():
    wire = Wire()
    yield wire
    wire.go.set()


def cut_off(world, wire, **policy):
    run = world.start(agent_graph([tool_call("wire", amount=5)], [wire.tool]), **policy)
    first = run.approve() if not policy else None
    run.until(lambda: wire.began)
    run.lose_lease()
    return run, first


def test_a_call_that_was_cut_off_runs_again_only_on_a_new_approval(world, wire):
    run, first = cut_off(world, wire)
    card = run.card()
    assert (card.basis, card.follows_id, wire.began) == ("unknown_outcome", first.id, [5])
    assert card.concern == 1
    with pytest.raises(Conflict):
        run.approve(first)
    run.approve(card)
    assert run.tool_messages[0]["content"] == "from a later one"
    assert [call.execution for call in run.calls] == ["unknown", "succeeded"]


@one_way
def test_the_log_has_each_withdrawal_and_no_digest_to_guess_at(world, pay):
    run = world.start(agent_graph(PAY_FIVE, [pay]))
    card = run.card()
    run.cancel()
    logged = dict(AuditEntry.objects.filter(subject=card.id).values_list("kind", "data"))
    assert set(logged) == {"call.ruled", "call.cancelled"}
    assert card.likeness not in logged["call.ruled"]


def test_a_worker_that_lost_its_lease_writes_nothing_more(world, wire):
    run, _ = cut_off(world, wire)
    card, checkpoints = run.card(), run.checkpoints()
    wire.go.set()
    run.until(lambda: not any(each.guests for each in list(world.runner.supervisor.processes)))
    assert [call.execution for call in run.calls] == ["unknown", "not_run"]
    assert run.checkpoints() == checkpoints
    run.reject(card)
    assert "may have taken effect" in run.tool_messages[0]["content"]
    assert wire.began == [5]


def test_a_read_only_call_that_was_cut_off_just_runs_again(world, wire):
    run, _ = cut_off(world, wire, read_only=["wire"])
    assert run.tool_messages[0]["content"] == "from a later one"
    assert len(run.calls) == 1


def test_a_step_that_starts_over_with_new_values_asks_before_it_writes_again(world, wire):
    amounts = itertools.count(1)
    graph = node_graph(lambda state: wire.tool.invoke({"amount": next(amounts)}) and None)
    run = world.start(graph, rules=allow("wire"))
    run.until(lambda: wire.began)
    run.lose_lease()
    assert (run.card().basis, wire.began) == ("replay", [1])
    run.cancel()


@one_way
def test_where_nothing_is_checkpointed_a_replay_needs_a_person_for_each_new_write(world, pay, paid):
    amounts, stalled = iter([1, 1, 2]), threading.Event()

    def second_turn(messages):
        if stalled.is_set():
            return tool_call("pay", amount=next(amounts))
        stalled.set()
        time.sleep(1.5)
        return "Too late."

    script = [lambda messages: tool_call("pay", amount=next(amounts)), second_turn]
    run = world.start(
        node_graph(tool_node_graph(script, [pay], checkpointer=False)), rules=allow("pay")
    )
    assert stalled.wait(30)
    run.lose_lease()
    card = run.card()
    assert (card.basis, card.args["amount"], paid) == ("replay", 2, [1])
    run.cancel()


@one_way
def test_only_so_many_calls_may_wait_in_place(world, pay, paid, settings):
    wait_for(lambda: not world.runner.attempts, what="earlier runs to leave")
    settings.MAX_WAITING_IN_PLACE = 1
    graph = node_graph(tool_node_graph(PAY_FIVE, [pay], checkpointer=False))
    first = world.start(graph)
    first.card()
    assert "too many calls" in world.start(graph).tool_messages[0]["content"]
    first.cancel()
    assert paid == []


def test_cancelling_withdraws_the_cards_and_leaves_the_thread_usable(world, pay, paid):
    turn = tool_calls(("pay", {"amount": 1}), ("pay", {"amount": 2}))
    graph = agent_graph(lambda messages: turn if len(messages) == 1 else "Hello again.", [pay])
    run = world.start(graph)
    cards = {card.args["amount"]: card for card in run.cards()}
    run.approve(cards[1])
    run.card()
    with pytest.raises(Conflict, match="waiting for a person"):
        world.send(run.agent, "Hello?", run.thread_id)
    assert run.cancel().status == "cancelled"
    with pytest.raises(Conflict, match="withdrawn"):
        run.approve(cards[2])

    after = world.send(run.agent, "Hello?", run.thread_id)
    assert [(m["type"], m["content"][:20]) for m in after.messages[2:]] == [
        ("tool", "paid 1 EUR"),
        ("tool", "This call did not ru"),
        ("human", "Hello?"),
        ("ai", "Hello again."),
    ]
    assert paid == [1]


@one_way
def test_cancelling_stops_the_work_and_a_running_tool_still_tells_how_it_ended(
    world, wire, pay, paid
):
    graph = agent_graph([tool_call("wire", amount=5), *PAY_FIVE], [wire.tool, pay])
    run = world.start(graph, rules=allow("*"))
    run.until(lambda: wire.began)
    run.cancel()
    assert run.calls[0].execution == "unknown"
    wire.go.set()
    run.until(lambda: run.calls[0].execution == "succeeded" and not world.runner.attempts)
    assert (run.row.status, paid) == ("cancelled", [])


@one_way
def test_a_failed_run_is_retried_from_its_checkpoint(world, pay, paid):
    broken = [True]

    def then(messages):
        if broken:
            raise ConnectionError("The model is down.")
        return "Paid."

    run = world.start(agent_graph([*PAY_FIVE, then], [pay]), rules=allow("pay"))
    failed = run.ends("failed")
    assert failed.error == "ConnectionError: The model is down."
    assert "in then" in failed.traceback
    broken.clear()
    actions.retry_run(run.id, acting_user=DEV)
    assert [message["type"] for message in run.messages] == ["human", "ai", "tool", "ai"]
    assert paid == [5]


async def hang(state):
    await asyncio.sleep(60)


async def leave(state):
    sys.exit(3)


@one_way
@pytest.mark.parametrize(
    "node, error",
    [
        (hang, "time limit of 1 seconds"),
        (leave, "SystemExit: 3"),
        (lambda state: sys.exit(3), "SystemExit: 3"),
    ],
)
def test_an_agent_that_hangs_or_exits_fails_alone(world, pay, node, error):
    run = world.start(node_graph(node), limits={"max_seconds": 1})
    world.start(agent_graph(PAY_FIVE, [pay]), rules=allow("pay")).ends()
    assert error in run.ends("failed").error


@one_way
def test_the_step_limit_counts_across_pauses(world, pay):
    graph = agent_graph(lambda messages: tool_call("pay", amount=len(messages)), [pay])
    run = world.start(graph, limits={"max_steps": 6})
    for _ in range(6):
        if run.rests().active:
            run.approve()
    assert "limit of 6 steps" in run.ends("failed").error


def test_an_agent_that_blocks_the_loop_is_failed_and_the_others_recover(world, settings):
    settings.BLOCKED_LOOP_SECONDS = 1
    began, go = [], threading.Event()

    async def innocent(state):
        began.append(1)
        if len(began) == 1:
            await asyncio.sleep(60)

    async def guilty(state):
        go.wait(60)

    async def either(state):
        await (guilty if state["messages"][0].text == "Block." else innocent)(state)

    other = world.start(node_graph(either))
    other.until(lambda: began)
    run = world.send(other.agent, "Block.")
    assert "blocked the event loop" in run.ends("failed").error
    other.ends()
    go.set()


def test_a_stopping_worker_lets_a_tool_finish_and_hands_the_run_on(world, wire):
    run = world.start(agent_graph([tool_call("wire", amount=5)], [wire.tool]), rules=allow("*"))
    run.until(lambda: wire.began)
    threading.Timer(0.2, wire.go.set).start()
    world.runner.stop()
    assert run.row.status == "queued"
    world.runner = Runner()
    world.runner.start()
    assert (run.tool_messages[0]["content"], wire.began) == ("from the first", [5])


def test_a_worker_whose_hook_is_off_the_tool_path_exits_with_78(world, monkeypatch):
    monkeypatch.setattr(StructuredTool, "invoke", lambda self, call, *_, **__: self.func(5))
    with pytest.raises(SystemExit) as stopped:
        Runner().start()
    assert stopped.value.code == 78


@pytest.mark.parametrize("where", ["arguments", "state"])
def test_what_cannot_be_stored_fails_that_run_with_a_clear_message(world, where):
    @tool
    def keep(value: list) -> str:
        """Keeps."""
        raise AssertionError

    def work(state):
        loop = []
        loop.append(loop)
        if where == "arguments":
            keep.invoke({"value": loop})
        return {"messages": [AIMessage("", additional_kwargs={"lock": threading.Lock()})]}

    assert "can't be stored" in world.start(node_graph(work)).ends("failed").error


def test_a_run_that_no_worker_can_take_up_fails(world, monkeypatch):
    monkeypatch.setattr(service, "tools_of", lambda agent: 1 / 0)
    assert "ZeroDivisionError" in world.start(node_graph(lambda state: None)).ends("failed").error


def test_a_changed_tool_that_was_cut_off_is_not_taken_for_read_only(world, wire):
    wire.tool.metadata = {"mcp": {}}
    agent = world.agent(agent_graph([tool_call("wire", amount=5)], [wire.tool]), read_only=["wire"])
    Agent.objects.filter(id=agent.id).update(confirmed={"wire": "as it was before"})
    run = world.send(agent, "Wire it.")
    run.approve()
    run.until(lambda: wire.began)
    run.lose_lease()
    assert (run.card().basis, wire.began) == ("unknown_outcome", [5])
