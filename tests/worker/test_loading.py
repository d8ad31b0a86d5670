import pytest
from langgraph.types import interrupt

from gate.errors import LoadError
from gate.testing import tool_call
from nace_review.agents.models import Agent
from nace_review.worker import loading as opening
from tests.support.world import agent_graph, node_graph

PAYS = [tool_call("pay", amount=5), "Paid."]


@pytest.fixture
def down(world, monkeypatch):
    """While it holds a cause, no agent loads."""
    causes = []

    async def open_graph(agent_id, request, stack):
        if causes:
            raise LoadError(causes[0])
        return world.graphs[agent_id]

    monkeypatch.setattr(world, "open_graph", open_graph)
    monkeypatch.setattr(opening, "FIRST_PAUSE", 0.01)
    monkeypatch.setattr(opening, "LONGEST_PAUSE", 0.05)
    return causes


def test_an_approved_call_waits_for_its_agent_and_then_runs_once(world, down, pay, paid):
    run = world.start(agent_graph([PAYS[0], tool_call("pay", amount=6), "Paid."], [pay]))
    card = run.card()
    down.append("The MCP server failed.")
    run.approve(card)
    run.until(lambda: "The MCP server failed." in run.row.error)
    assert (run.row.status, paid) == ("running", [])
    down.clear()
    assert (run.ends("waiting").error, paid) == ("", [5])


def test_an_answered_question_waits_too_and_can_be_cancelled(world, down):
    run = world.start(node_graph(lambda state: {"messages": interrupt("Which?")}))
    run.interrupt()
    down.append("There is no Python file.")
    run.answer("This.")
    run.until(lambda: "no Python file" in run.row.error)
    run.cancel()
    run.until(lambda: all(each.run.id != run.id for each in list(world.runner.attempts)))
    assert (run.row.status, run.row.error) == ("cancelled", "Cancelled by dev.")


def test_the_wait_has_an_end(world, down, pay, paid, settings):
    run = world.start(agent_graph(PAYS, [pay]))
    card = run.card()
    settings.LOAD_WAIT_SECONDS = 0.1
    down.append("It is gone.")
    run.approve(card)
    assert (run.ends("failed").error, paid) == ("It is gone.", [])


def test_a_run_that_has_not_begun_fails_at_once(world, down, pay):
    down.append("A typo.")
    assert world.start(agent_graph(PAYS, [pay])).ends("failed").error == "A typo."


def test_a_run_that_loads_a_marked_agent_has_it_inspected_again(world, pay, monkeypatch):
    rechecked = []
    monkeypatch.setattr(opening, "recheck", lambda agent, version: rechecked.append(agent))
    agent = world.agent(agent_graph(["Hello."], [pay]))
    Agent.objects.filter(pk=agent.pk).update(load_error="It was still loading.")
    world.send(agent, "Hi.").ends()
    assert rechecked == [agent]
