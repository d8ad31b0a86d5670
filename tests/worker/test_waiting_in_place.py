"""A call that waits in place, while its policy, its caller or its neighbours move on."""

import asyncio
import threading
import time
from contextlib import contextmanager, suppress
from itertools import product
from tempfile import TemporaryDirectory

import pytest
from langchain_core.tools import tool
from langgraph.types import TimeoutPolicy

from gate.langchain.places import here
from gate.testing import tool_call, tool_calls
from nace_review.ledger.service import Ledger
from nace_review.worker.requests import Requests
from nace_review.worker.runner import Runner
from tests.support.programs import wait_for
from tests.support.world import agent_graph, allow, node_graph

pytestmark = pytest.mark.parametrize("pay", ["async"], indirect=True)
ASK = [{"tool": "pay", "action": "ask"}]


def attempts_at(world, agent):
    return [each for each in list(world.runner.attempts) if each.run.agent_id == agent.id]


@pytest.fixture
def paying(pay):
    async def work(state):
        await pay.ainvoke({"amount": 5})

    return node_graph(work)


def test_a_budget_that_was_mended_meanwhile_no_longer_holds_it(world, paying, paid):
    budget = {"tool": "pay", "limit": 100, "per": "day"}
    run = world.start(paying, rules=allow("pay"), budgets=[budget | {"sum": "args.amout"}])
    assert "can't be counted" in run.card().reason
    run.set_policy(rules=allow("pay"), budgets=[budget | {"sum": "args.amount"}])
    run.approve()
    run.ends()
    assert paid == [5]


def test_a_rule_that_was_removed_meanwhile_does_not_block_its_edit(world, paying, paid):
    limit = {"tool": "pay", "action": "block", "when": "args.amount > 10"}
    run = world.start(paying, rules=[*ASK, limit])
    run.card()
    run.set_policy(rules=ASK)
    run.edit({"amount": 50, "currency": "EUR"})
    run.ends()
    assert paid == [50]


@pytest.mark.parametrize(
    ("decide", "status", "expected"), [("approve", "succeeded", [5]), ("reject", "failed", [])]
)
def test_a_decision_that_comes_as_its_callers_timeout_runs_out_is_acted_on(
    world, pay, paid, monkeypatch, decide, status, expected
):
    timeouts, wait = [], Requests.wait

    async def work(state):
        async with asyncio.timeout(None) as timeout:
            timeouts.append((asyncio.get_running_loop(), timeout))
            await pay.ainvoke({"amount": 5})

    async def answer_too_late(requests, **args):
        entry = await wait(requests, **args)
        loop, timeout = timeouts[-1]
        loop.call_soon_threadsafe(timeout.reschedule, 0)
        while not requests._given_up:
            await asyncio.sleep(0.01)
        return entry

    monkeypatch.setattr(Requests, "wait", answer_too_late)
    run = world.start(node_graph(work))
    getattr(run, decide)()
    run.ends(status)
    assert paid == expected


def test_its_run_still_shows_as_waiting_once_another_call_is_withdrawn(
    world, pay, paid, monkeypatch
):
    impatient, withdraw, withdrawn = threading.Event(), Requests.withdraw, []

    async def slowly(requests, ids):
        await asyncio.sleep(1.5)  # so that the process's own report comes first
        await withdraw(requests, ids)
        withdrawn.append(ids)

    @tool
    async def settle() -> str:
        """Pays twice."""
        first, second = (asyncio.create_task(pay.ainvoke({"amount": n})) for n in (1, 2))
        await asyncio.to_thread(impatient.wait, 30)
        first.cancel()
        return await second

    monkeypatch.setattr(Requests, "withdraw", slowly)
    run = world.start(agent_graph([tool_call("settle")], [settle]), rules=allow("settle"))
    run.until(lambda: len(run.calls) == 3 and run.row.status == "waiting")
    impatient.set()
    run.until(lambda: withdrawn)
    assert run.row.status == "waiting"
    run.approve()
    run.ends()
    assert paid == [2]


def test_one_approval_covers_one_of_two_inner_calls_that_are_made_at_once(
    world, pay, paid, monkeypatch
):
    both, record = threading.Barrier(2), Ledger._record_within

    def together(ledger, allowances, call, scene, case, ruling, columns):
        if ruling.basis == "covered":
            both.wait(10)
        return record(ledger, allowances, call, scene, case, ruling, columns)

    @tool
    async def refund(amount: int) -> str:
        """Refunds."""
        return str(await asyncio.gather(*(pay.ainvoke({"amount": amount}) for _ in range(2))))

    monkeypatch.setattr(Ledger, "_record_within", together)
    run = world.start(agent_graph([tool_call("refund", amount=5)], [refund]))
    run.approve()
    run.until(lambda: len(run.calls) == 3)
    assert sorted(call.status for call in run.calls) == ["allowed", "approved", "pending"]
    run.reject()
    run.ends()
    assert paid == [5]


def test_a_stopping_worker_lets_the_tool_beside_it_finish(world, pay, paid):
    began, go = [], threading.Event()

    @tool
    async def wire() -> str:
        """Wires money."""
        began.append(1)
        await asyncio.to_thread(go.wait, 30)
        return "wired"

    async def work(state):
        await asyncio.gather(wire.ainvoke({}), pay.ainvoke({"amount": 5}))

    run = world.start(node_graph(work), rules=allow("wire"))
    card = run.card()
    (attempt,) = attempts_at(world, run.agent)
    stopping = threading.Thread(target=world.runner.stop)
    stopping.start()
    wait_for(lambda: attempt.writer.stop, what="the worker to begin stopping")
    world.runner._loop.call_soon_threadsafe(attempt.stay.wake)
    stopping.join(1.5)  # a heartbeat comes meanwhile
    go.set()
    stopping.join()
    world.runner = Runner()
    world.runner.start()
    assert run.card().id == card.id
    run.approve()
    run.ends()
    assert (began, paid) == ([1], [5])


def test_a_run_fails_if_the_tool_beside_it_keeps_killing_the_process(world, pay):
    @tool
    async def look() -> str:
        """Reads."""
        while not any(each.stay.is_waiting for each in attempts_at(world, agent)):
            await asyncio.sleep(0.05)
        threading.current_thread().process.kill()
        await asyncio.sleep(30)

    async def work(state):
        await asyncio.gather(look.ainvoke({}), pay.ainvoke({"amount": 5}))

    agent = world.agent(node_graph(work), rules=allow("look"), read_only=["look"])
    run = world.send(agent, "Go.")
    run.until(lambda: run.row.status == "failed")
    assert "each time that this run was tried" in run.row.error


def test_its_run_shows_as_waiting_again_once_a_call_that_had_paused_is_decided(
    world, pay, paid, replaying
):
    @tool
    async def settle() -> str:
        """Pays, once the call beside it has paused."""
        while not here.get().gate.held:
            await asyncio.sleep(0.05)
        return await pay.ainvoke({"amount": 2})

    script = [tool_calls(("pay", {"amount": 1}), ("settle", {}))]
    run = world.start(agent_graph(script, [pay, settle]), rules=allow("settle"))
    paused, in_place = run.cards()
    run.approve(paused)
    assert run.card().id == in_place.id
    run.approve()
    run.ends()
    assert sorted(paid) == [1, 2]


def test_a_held_call_does_not_wait_for_a_neighbour_that_comes_to_wait_later(world, pay, paid):
    go = threading.Event()

    @tool
    async def settle() -> str:
        """Pays, after a while."""
        await asyncio.to_thread(go.wait, 30)
        return await pay.ainvoke({"amount": 2})

    script = [tool_calls(("pay", {"amount": 1}), ("settle", {}))]
    run = world.start(agent_graph(script, [pay, settle]), rules=allow("settle"))
    first = run.card()
    go.set()
    run.until(lambda: len(run.calls) == 3)
    run.approve(first)
    run.until(lambda: paid == [1])
    run.approve()
    run.ends()
    assert paid == [1, 2]


def test_a_call_that_stayed_for_a_slow_neighbour_pauses_once_that_has_ended(world, pay, paid):
    go = threading.Event()

    @tool
    async def look() -> str:
        """Takes its time."""
        await asyncio.to_thread(go.wait, 30)
        return "seen"

    script = [tool_calls(("pay", {"amount": 1}), ("look", {}))]
    run = world.start(agent_graph(script, [pay, look]), rules=allow("look"))
    run.card()
    go.set()
    run.until(lambda: run.row.lease is None)
    run.approve()
    run.ends()
    assert paid == [1]


LIMIT = 2  # seconds


def limited(work, by):
    if by in ("run_timeout", "idle_timeout"):
        return node_graph(work, timeout=TimeoutPolicy(**{by: LIMIT}))
    graph = node_graph(work)
    graph.step_timeout = LIMIT
    return node_graph(graph) if by == "subgraph" else graph


def test_a_time_limit_stands_still_while_it_waits_and_then_goes_on(world, pay, paid):
    began = []

    def start(by, hangs):
        async def work(state):
            began.append((by, hangs))
            await pay.ainvoke({"amount": 5})
            await asyncio.sleep(60 * hangs)

        run = world.start(limited(work, by))
        run.card()
        return run

    ways = list(product(["run_timeout", "idle_timeout", "step_timeout", "subgraph"], [False, True]))
    runs = [start(*way) for way in ways]
    time.sleep(LIMIT)
    for run, (_, hangs) in zip(runs, ways, strict=True):
        run.approve()
        assert hangs or run.ends()
    assert all("TimeoutError" in run.ends("failed").error for run in runs[1::2])
    assert (began, len(paid)) == (ways, len(ways))


@pytest.fixture
def wire(paid):
    @tool
    def wire(amount: int) -> str:
        """Wires money."""
        paid.append(amount)
        return "wired"

    return wire


@pytest.mark.parametrize("inside", ["a node", "a task", "a tool"])
def test_a_sync_call_in_async_code_waits_in_place_and_stalls_no_other_run(
    world, pay, paid, wire, inside
):
    began = []

    async def work(state=None):
        began.append(1)
        wire.invoke({"amount": 1})
        await asyncio.sleep(0)
        wire.invoke({"amount": 2})

    async def in_a_task(state):
        await asyncio.gather(work())

    @tool
    async def settle() -> None:
        """Pays twice."""
        await work()

    graph = agent_graph([tool_call("settle")], [settle])
    graph = {"a node": node_graph(work), "a task": node_graph(in_a_task)}.get(inside, graph)
    first = world.start(graph, rules=allow("settle"))
    first.card()
    second, third = world.send(first.agent, "Please pay."), world.send(first.agent, "Please pay.")
    assert second.card() and third.card()
    third.cancel()
    for run in (first, second):  # the first to wait is the first to go on
        run.approve()
        run.until(lambda run=run: sum(call.name == "wire" for call in run.calls) == 2)
        run.approve()
        run.ends()
    assert (len(began), paid) == (3, [1, 2, 1, 2])


def test_a_sync_call_keeps_the_folder_and_the_file_that_it_was_made_with(world, pay, paid, wire):
    folders = []

    async def work(state):
        with TemporaryDirectory() as folder, open(f"{folder}/note", "w"), suppress(KeyError):
            folders.append(folder)
            wire.invoke({"amount": 5})

    run = world.start(node_graph(work))
    run.approve()
    run.ends()
    assert (len(folders), paid) == (1, [5])


@pytest.mark.parametrize("hidden", [False, True])
def test_a_sync_call_under_a_lock_pauses_so_that_other_runs_can_take_it(
    world, pay, paid, wire, hidden
):
    turn = threading.Lock()

    @contextmanager
    def alone():
        with turn:
            yield

    async def plainly(state):
        with turn:
            wire.invoke({"amount": 5})

    async def by_a_helper(state):
        with alone():
            wire.invoke({"amount": 5})

    first = world.start(node_graph(by_a_helper if hidden else plainly))
    first.card()
    for run in (world.send(first.agent, "Please pay."), first):
        run.approve()
        run.ends()
    assert paid == [5, 5]
