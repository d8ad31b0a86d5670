"""A graph's own `recursion_limit` holds, beside the agent's limit of steps."""

from contextlib import suppress

import pytest
from langgraph.errors import GraphRecursionError

from gate.langchain import hook
from gate.testing import tool_call
from tests.support.world import agent_graph, allow, node_graph

one_way = pytest.mark.parametrize("pay", ["sync"], indirect=True)


def payer(pay, limit, calls=10):
    script = [tool_call("pay", amount=amount) for amount in range(calls)]
    return agent_graph(script, [pay]).with_config(recursion_limit=limit)


@one_way
@pytest.mark.parametrize("limit", [4, 5, 6])
@pytest.mark.parametrize("way", ["allowed", "approved", "nested"])
def test_it_stops_where_langgraph_alone_would(world, pay, paid, limit, way, monkeypatch):
    graph, status = payer(pay, limit, calls=2), "failed"
    with monkeypatch.context() as patch, suppress(GraphRecursionError):
        patch.setattr(hook.tools, "_default", None)
        graph.invoke({"messages": "Pay."})
        status = "succeeded"
    expected, paid[:] = paid[:], []
    rules = [] if way == "approved" else allow("pay")
    run = world.start(node_graph(graph) if way == "nested" else graph, rules=rules)
    while run.rests().active:
        run.approve()
    assert (run.row.status, paid) == (status, expected)
    assert status == "succeeded" or str(limit) in run.row.error


@one_way
def test_the_agents_limit_holds_for_an_inner_graph_too(world, pay, paid):
    run = world.start(node_graph(payer(pay, 1000)), limits={"max_steps": 6}, rules=allow("pay"))
    assert "limit of 6 steps" in run.ends("failed").error
    assert len(paid) == 3
