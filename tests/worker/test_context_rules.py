"""Conditions see the run's context and who started it, each time that they are checked."""

import pytest
from langchain_core.tools import tool

from gate import Policy
from gate.testing import tool_call
from nace_review.errors import Invalid
from nace_review.policies.replay import replay
from nace_review.runs.actions import start_run
from tests.support.world import DEV, OMAR, RITA, Running, agent_graph, give_accounts

SCHEMA = {"type": "object", "properties": {"tier": {"type": "string", "default": "free"}}}
RULES = [
    {"tool": "pay", "action": "allow", "when": 'context.tier == "own" && started_by == "dev"'},
    {"tool": "pay", "action": "ask", "when": 'context.tier == "new"', "approvers": 2},
    {"tool": "pay", "action": "block", "when": 'context.tier == "free" && args.amount > 5'},
]


@tool
def pay(amount: int) -> str:
    """Pays."""
    return "paid"


def start(world, context, amount=50):
    graph = agent_graph([tool_call("pay", amount=amount)], [pay])
    agent = world.agent(graph, {"context_schema": SCHEMA}, rules=RULES)
    run = Running(world, start_run(agent, "Pay.", context=context, acting_user=DEV))
    run.rests()
    return run


@pytest.mark.parametrize(("context", "status"), [({"tier": "own"}, "allowed"), (None, "blocked")])
def test_a_rule_reads_the_context_with_its_defaults(world, context, status):
    (call,) = start(world, context).calls
    assert call.status == status and "failed to run" not in call.reason


def test_a_decision_and_a_start_read_it_too(world):
    give_accounts(RITA)
    run = start(world, {"tier": "new"})
    assert run.approve().status == "pending"
    run.approve(by=OMAR)
    assert run.tool_messages[0]["content"] == "paid"
    run = start(world, {"tier": "gold"})
    run.edit({"amount": 60})
    assert run.tool_messages[0]["content"].startswith("paid")
    with pytest.raises(Invalid, match="blocked"):
        start(world, {}, amount=1).edit({"amount": 6})


def test_a_replay_reads_it(world):
    run = start(world, {"tier": "own"})
    rule = {
        "tool": "pay",
        "action": "block",
        "when": 'context.tier != "own" || started_by != "dev"',
    }
    assert replay(run.agent, Policy(rules=[*RULES, rule])).changed == 0
