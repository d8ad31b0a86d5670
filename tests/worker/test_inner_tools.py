"""One action, one card: a tool that passes its approved values to another raises no second."""

import pytest
from langchain_core.tools import tool

from gate import Policy
from gate.testing import tool_call
from nace_review.policies.replay import replay
from tests.support.world import agent_graph

ASK = {"tool": "*", "action": "ask"}


def start(world, *passes, rules=(ASK,), **policy):
    sent = []

    @tool
    def wire(account: str, sum: float, urgent: bool = False, amount: int = 0) -> str:
        """Wires money."""
        sent.append((account, sum))
        return "sent"

    @tool
    def pay(to: str, amount: int, fee: int = 2, confirm: bool = True) -> str:
        """Pays."""
        return " ".join(wire.invoke({"account": to, "sum": amount} | each) for each in passes)

    graph = agent_graph([tool_call("pay", to="ann", amount=5)], [pay])
    run = world.start(graph, rules=rules, **policy)
    run.approve()
    run.until(lambda: len(run.calls) > len(passes))
    return run, sent


def test_the_inner_call_is_covered_under_other_names(world):
    run, sent = start(world, {})
    run.ends()
    assert sent == [("ann", 5)] and run.calls[1].reason.startswith("rita approved these values")


@pytest.mark.parametrize(
    "change", [{"sum": 50}, {"account": "Ann"}, {"urgent": True}, {"amount": 2}]
)
def test_any_value_of_the_tools_own_asks(world, change):
    run, sent = start(world, change)
    assert run.card().name == "wire" and not sent


def test_one_approval_covers_one_inner_call(world):
    run, sent = start(world, {}, {})
    assert run.card().name == "wire" and len(sent) == 1


@pytest.mark.parametrize(
    ("policy", "status"),
    [
        ({"rules": [ASK, {"tool": "wire", "action": "ask", "approvers": 2}]}, "pending"),
        ({"rules": [ASK, {"tool": "wire", "action": "block"}]}, "blocked"),
        ({"budgets": [{"tool": "wire", "sum": "args.sum", "limit": 4, "per": "day"}]}, "pending"),
        ({"budgets": [{"tool": "*", "limit": 1, "per": "run"}]}, "allowed"),
    ],
)
def test_the_inner_tools_own_limits_hold_and_a_shared_budget_counts_once(world, policy, status):
    assert start(world, {}, **policy)[0].calls[1].status == status


@pytest.mark.parametrize(
    ("policy", "after"),
    [
        ({"rules": [ASK, {"tool": "wire", "action": "block"}]}, ["block"]),
        ({"budgets": [{"tool": "wire", "sum": "args.sum", "limit": 4, "per": "day"}]}, ["ask"]),
        ({"budgets": [{"tool": "*", "limit": 1, "per": "run"}]}, []),
    ],
)
def test_a_replay_shows_what_a_new_limit_would_make_of_the_inner_call(world, policy, after):
    run, _ = start(world, {})
    run.ends()
    found = replay(run.agent, Policy(**{"rules": [ASK]} | policy))
    assert [change.after for change in found.changes] == after
