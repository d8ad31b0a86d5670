"""A made agent whose real MCP server dies between the approval and the result."""

import subprocess
import sys

import pytest

from gate.core.call import Call
from gate.process.loading import made
from gate.testing import ScriptedChatModel, tool_call
from nace_review.accounts.actor import SYSTEM
from nace_review.agents.actions import register
from nace_review.agents.models import AgentKind
from nace_review.ledger.call_history import CallHistory
from tests.agents import mcp_server
from tests.agents.test_real_agents import listens
from tests.support.programs import free_port, wait_for


@pytest.fixture
def held(world, monkeypatch, settings):
    """A run whose payment of 5 waits for a person, and its server's process."""
    port = free_port()
    settings.AGENT_SECRETS = ["SHOP_TOKEN"]
    monkeypatch.setenv("SHOP_TOKEN", "only-for-tests")
    model = ScriptedChatModel([tool_call("pay", amount=5), "Done."])
    monkeypatch.setattr(made, "chat_model", lambda name: model)
    server = {"url": f"http://127.0.0.1:{port}/mcp", "secret": "SHOP_TOKEN", "tools": ["pay"]}
    blueprint = {"models": [{"name": "scripted"}], "servers": [server]}
    agent = register(f"made-{port}", kind=AgentKind.MADE, blueprint=blueprint, acting_user=SYSTEM)
    command = [sys.executable, mcp_server.__file__, str(port), "only-for-tests"]
    with subprocess.Popen(command) as process:
        try:
            wait_for(lambda: listens(port))
            run = world.send(agent, "Pay 5.")
            run.card()
            yield run, process
        finally:
            process.kill()


def place_of(run):
    return run.agent.blueprint["servers"][0]["url"]


def test_if_it_is_gone_before_the_call_nothing_runs_and_the_run_says_why(held, settings):
    run, server = held
    server.kill()
    server.wait()
    settings.LOAD_WAIT_SECONDS = 0
    run.approve()
    assert f"The MCP server {place_of(run)} failed." in run.ends("failed").error
    assert run.lines() == [("pay", {"amount": 5}, "approved", "not_run")]


def test_if_it_dies_inside_the_call_the_run_fails_and_warns_that_the_call_may_have_run(held):
    run, _ = held
    run.edit({"amount": 13})
    error = run.ends("failed").error
    assert f"The MCP server {place_of(run)} broke off" in error and "may have taken effect" in error
    assert run.lines() == [("pay", {"amount": 5}, "edited", "failed")]
    assert CallHistory(run.calls).last_run_like(Call("pay", {"amount": 13}))
