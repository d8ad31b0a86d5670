"""What a waiting run keeps in its agent's process, and what happens when it can't."""

import asyncio
import threading
from typing import Annotated, Any

import pytest
from langchain.agents import AgentState
from langchain.agents.middleware import AgentMiddleware, HumanInTheLoopMiddleware
from langchain_core.tools import tool
from langgraph.channels import UntrackedValue

from gate.testing import tool_call, tool_calls
from nace_review.agents.models import Agent
from nace_review.worker import supervisor
from tests.support.programs import wait_for
from tests.support.world import agent_graph, allow, node_graph

PAY_TWICE = [tool_call("pay", amount=1), tool_call("pay", amount=2)]
one_way = pytest.mark.parametrize("pay", ["async"], indirect=True)


class HasSession(AgentState):
    session: Annotated[Any, UntrackedValue]


class Sessions(AgentMiddleware):
    """Opens one for each run, and notes which it still has at the end."""

    state_schema = HasSession

    def __init__(self):
        self.opened, self.closed = [], []

    def before_agent(self, state, runtime):
        self.opened.append(object())
        return {"session": self.opened[-1]}

    def after_agent(self, state, runtime):
        self.closed.append(state.get("session"))


def process_of(world, agent):
    processes = dict(world.runner.supervisor.processes)
    found = (each for each, watched in processes.items() if watched.slug == agent.slug)
    return next((each for each in found if not each.retired), None)


def kill_process(world, agent):
    process_of(world, agent)._child.kill()


@one_way
@pytest.mark.parametrize("own_step", [False, True])
def test_a_session_outlasts_real_interrupts(world, pay, paid, own_step):
    sessions = Sessions()
    middleware = [sessions, *[HumanInTheLoopMiddleware({"pay": True})] * own_step]
    run = world.start(agent_graph(PAY_TWICE, [pay], middleware=middleware))
    for _ in range(2):
        assert run.ends("waiting").alive == "the value of session"
        run.approve()
    assert (run.ends().attempts, paid, sessions.closed) == (3, [1, 2], sessions.opened)


@one_way
def test_past_the_limit_the_card_says_what_was_lost(world, pay, paid, settings):
    settings.MAX_WAITING_IN_PLACE = 0
    run = world.start(agent_graph(PAY_TWICE[:1], [pay], middleware=[Sessions()]))
    card = run.card()
    assert (card.basis, run.row.lease, paid) == ("lost", None, [])
    run.approve()
    assert "lost the value of session" in run.tool_messages[0]["content"]


@one_way
@pytest.mark.parametrize("action", ["ask", "block"])
def test_the_model_hears_of_the_loss_though_a_budget_then_stops_the_call(
    world, pay, settings, action
):
    settings.MAX_WAITING_IN_PLACE = 0
    run = world.start(agent_graph(PAY_TWICE[1:], [pay], middleware=[Sessions()]))
    card = run.card()
    budget = {"tool": "pay", "sum": "args.amount", "limit": 1, "per": "run", "action": action}
    run.set_policy(budgets=[budget])
    run.approve(card)
    if action == "ask":
        again = run.card()
        assert (again.basis, "lost the value of session" in again.reason) == ("budget", True)
        run.approve()
    assert "lost the value of session" in run.tool_messages[0]["content"]


@one_way
def test_after_a_crash_between_calls_the_next_write_is_asked_about_once(world, pay, paid):
    stalled = threading.Event()

    def second(messages):
        if not stalled.is_set():
            stalled.set()
            kill_process(world, agent)
        return PAY_TWICE[1]

    script = [PAY_TWICE[0], second, tool_call("pay", amount=3)]
    agent = world.agent(agent_graph(script, [pay], middleware=[Sessions()]), rules=allow("pay"))
    run = world.send(agent, "Pay.")
    assert (run.card().basis, paid) == ("lost", [1])
    run.approve()
    run.ends()
    assert paid == [1, 2, 3]


def test_a_timeout_around_a_held_call_does_not_run_out_on_the_reviewer(world, pay, paid):
    async def work(state):
        await asyncio.wait_for(pay.ainvoke({"amount": 5}), 1)

    run = world.start(node_graph(work))
    card = run.card()
    run.until(lambda: run.row.lease is None)
    run.approve(card)
    run.ends()
    assert paid == [5]


@one_way
def test_a_node_that_lost_only_its_place_keeps_its_card(world, pay, paid):
    async def work(state):
        await pay.ainvoke({"amount": 5})

    run = world.start(node_graph(work))
    card = run.card()
    for attempts in range(2, 8):
        kill_process(world, run.agent)
        run.until(lambda attempts=attempts: run.row.attempts == attempts and run.card())
    run.approve(card)
    run.ends()
    assert paid == [5]


def test_a_tool_that_was_running_around_a_held_call_is_asked_about(world, pay, paid):
    tickets, clerk = [], agent_graph(PAY_TWICE[:1], [pay])

    @tool
    async def settle() -> str:
        """Opens a ticket, and has the clerk pay."""
        tickets.append(1)
        await clerk.ainvoke({"messages": [("user", "Pay.")]})
        return "settled"

    run = world.start(agent_graph([tool_calls(("settle", {}))], [settle]), rules=allow("settle"))
    run.card()
    kill_process(world, run.agent)
    run.until(lambda: run.row.attempts == 2)
    assert (run.card().name, run.card().basis, tickets) == ("settle", "unknown_outcome", [1])


def test_of_the_runs_in_a_dying_process_only_the_one_at_fault_fails(world):
    go = threading.Event()

    async def work(state):
        if state["messages"][0].text == "Die.":
            threading.current_thread().process.kill()
        await asyncio.to_thread(go.wait, 30)

    innocent = world.start(node_graph(work))
    innocent.until(lambda: innocent.row.status == "running")
    guilty = world.send(innocent.agent, "Die.")
    guilty.until(lambda: guilty.row.deaths >= 2)
    go.set()
    assert "each time that this run was tried" in guilty.ends("failed").error
    innocent.ends()


@one_way
def test_a_deploy_gives_new_runs_a_new_process_and_leaves_a_waiting_one_the_old(world, pay, paid):
    async def old(state):
        await pay.ainvoke({"amount": 1})

    waiting = world.start(node_graph(old))
    waiting.card()
    first = process_of(world, waiting.agent)
    Agent.objects.filter(id=waiting.agent.id).update(deployment=waiting.agent.deployment + 1)
    world.graphs[waiting.agent.id] = node_graph(lambda state: paid.append("new"))
    assert world.send(waiting.agent, "Go.").ends().version == "test"
    waiting.approve()
    waiting.ends()
    assert paid == ["new", 1]
    wait_for(lambda: first.ended, what="the old process to end")


def test_only_so_many_idle_processes_stay(world, monkeypatch):
    monkeypatch.setattr(supervisor, "SPARE_SECONDS", 0)
    for _ in range(supervisor.MAX_IDLE + 3):
        world.start(node_graph(lambda state: None)).ends()

    def idle():
        return [each for each in list(world.runner.supervisor.processes) if not each.guests]

    wait_for(lambda: len(idle()) == supervisor.MAX_IDLE, what="idle processes to end")
