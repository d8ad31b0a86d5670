"""A write that timed out may have taken effect, so only a person has it made again."""

import asyncio
from contextlib import suppress

import pytest
from langchain.agents.middleware import ToolRetryMiddleware
from langchain_core.tools import ToolException, tool
from langgraph.types import RetryPolicy

from gate.testing import tool_call
from nace_review.runs import actions
from tests.support.world import DEV, agent_graph, allow, node_graph

WIRE = tool_call("wire", amount=5)


def failing_once(error):
    began = []

    @tool
    def wire(amount: int) -> str:
        """Wires money."""
        began.append(amount)
        if len(began) == 1:
            raise error
        return "wired"

    wire.handle_tool_error = True
    return wire, began


def by_middleware(wire):
    retry = ToolRetryMiddleware(initial_delay=0, jitter=False, on_failure="error")
    return agent_graph([WIRE], [wire], middleware=[retry])


def by_its_node(wire):
    retry = RetryPolicy(initial_interval=0, jitter=False, retry_on=TimeoutError)
    return node_graph(lambda state: wire.invoke({"amount": 5}), retry_policy=retry)


@pytest.mark.parametrize("retried", [by_middleware, by_its_node])
def test_retries_of_the_call_and_of_its_run_get_the_stored_error(world, retried):
    wire, began = failing_once(TimeoutError("No answer."))
    run = world.start(retried(wire), rules=allow("wire"))
    run.ends("failed")
    actions.retry_run(run.id, acting_user=DEV)
    assert run.ends("failed").error == "TimeoutError: No answer."
    assert (began, run.lines()) == ([5], [("wire", {"amount": 5}, "allowed", "failed")])


@pytest.mark.parametrize("error", [TimeoutError(), ConnectionResetError()])
def test_code_that_makes_the_call_anew_needs_a_person_once(world, error):
    wire, began = failing_once(error)

    def work(state):
        for _ in range(3):
            with suppress(OSError):
                wire.invoke({"amount": 5})

    run = world.start(node_graph(work), rules=allow("wire"))
    card = run.card()
    assert (card.basis, card.follows_id, began) == ("unknown_outcome", run.calls[0].id, [5])
    run.approve()
    run.ends()
    assert began == [5, 5, 5]


def test_a_model_that_makes_the_call_anew_needs_a_person(world):
    wire, began = failing_once(ToolException("The request timed out."))
    script = [tool_call("wire", amount=5) for _ in range(2)]
    run = world.start(agent_graph(script, [wire]), rules=allow("wire"))
    run.reject()
    assert "may have taken effect" in run.tool_messages[1]["content"]
    assert began == [5]


def test_a_call_that_its_caller_gave_up_on_is_not_made_anew_unasked(world):
    began, limits = [], []

    @tool
    async def wire() -> str:
        """Wires money."""
        began.append(1)
        limits[-1].reschedule(0)
        await asyncio.sleep(30)

    async def work(state):
        for _ in range(2):
            with suppress(TimeoutError):
                async with asyncio.timeout(None) as limit:
                    limits.append(limit)
                    await wire.ainvoke({})

    run = world.start(node_graph(work), rules=allow("wire"))
    assert (run.card().basis, began) == ("unknown_outcome", [1])
    run.cancel()


@pytest.mark.parametrize(
    "fault, policy",
    [("No such account.", {"rules": allow("wire")}), ("Timed out.", {"read_only": ["wire"]})],
)
def test_a_plain_failure_or_a_read_is_made_anew_with_no_card(world, fault, policy):
    wire, began = failing_once(ToolException(fault))
    script = [tool_call("wire", amount=5) for _ in range(2)]
    world.start(agent_graph(script, [wire]), **policy).ends()
    assert began == [5, 5]


def test_a_repeat_that_needs_a_person_anyway_warns_them_and_inherits_no_edit(world):
    wire, began = failing_once(ToolException("Connection reset by peer."))
    run = world.start(agent_graph([tool_call("wire", amount=5) for _ in range(2)], [wire]))
    first = run.edit({"amount": 6})
    card = run.card()
    assert (card.basis, card.reason.endswith(first.reason)) == ("unknown_outcome", True)
    run.approve()
    assert (run.tool_messages[1]["content"], began) == ("wired", [6, 5])
