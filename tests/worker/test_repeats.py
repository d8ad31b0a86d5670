"""A write that may have taken effect is made again only if a person says so."""

import asyncio
import time
from contextlib import suppress
from itertools import count, product
from uuid import uuid4

import pytest
import tenacity
from django.utils import timezone
from langchain.agents.middleware import ToolRetryMiddleware
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import ToolException, tool
from langgraph.errors import GraphRecursionError
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, RetryPolicy

from gate.testing import tool_call
from nace_review.ledger.models import Call
from nace_review.runs import actions
from nace_review.runs.models import Run
from nace_review.worker.actions import notice_restore
from nace_review.worker.models import Database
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
    return node_graph(lambda state: wire.invoke({"amount": 5}) and None, retry_policy=retry)


@pytest.mark.parametrize("retried", [by_middleware, by_its_node])
def test_retries_get_the_stored_error_until_a_person_retries_the_run(world, retried):
    wire, began = failing_once(TimeoutError("No answer."))
    run = world.start(retried(wire), rules=allow("wire"))
    assert (run.ends("failed").error, began) == ("TimeoutError: No answer.", [5])
    actions.retry_run(run.id, acting_user=DEV)
    assert (run.card().basis, run.card().follows_id) == ("unknown_outcome", run.calls[0].id)
    run.approve()
    run.ends()
    assert began == [5, 5]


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


@pytest.mark.parametrize("fault", ["The request timed out.", "HTTP 504", "No such account."])
def test_a_model_that_makes_a_failed_call_anew_needs_a_person(world, fault):
    wire, began = failing_once(ToolException(fault))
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
    "second, policy", [(6, {"rules": allow("wire")}), (5, {"read_only": ["wire"]})]
)
def test_another_call_or_a_read_follows_a_failure_with_no_card(world, second, policy):
    wire, began = failing_once(ToolException("Timed out."))
    world.start(agent_graph([WIRE, tool_call("wire", amount=second)], [wire]), **policy).ends()
    assert began == [5, second]


def test_a_repeat_that_needs_a_person_anyway_warns_them_and_inherits_no_edit(world):
    wire, began = failing_once(ToolException("Connection reset by peer."))
    run = world.start(agent_graph([tool_call("wire", amount=5) for _ in range(2)], [wire]))
    first = run.edit({"amount": 6})
    card = run.card()
    assert (card.basis, card.reason.endswith(first.reason)) == ("unknown_outcome", True)
    run.approve()
    assert (run.tool_messages[1]["content"], began) == ("wired", [6, 5])


def flaky_payer(pay, fresh, failures=1):
    """Its model fails just after the payment. With `fresh`, no two payments are alike."""
    failed = []

    def fail(messages):
        if len(failed) < failures:
            failed.append(1)
            raise ConnectionError
        return "Paid."

    def ask(messages):
        return tool_call("pay", amount=5, currency=uuid4().hex if fresh else "EUR")

    return agent_graph([ask, fail], [pay])


def by_retry_policy(agent):
    return node_graph(agent, retry_policy=RetryPolicy(initial_interval=0, jitter=False))


def by_with_retry(agent):
    return node_graph(agent.with_retry(wait_exponential_jitter=False))


def by_hand(agent):
    async def work(state):
        for _ in range(3):
            with suppress(ConnectionError):
                return await agent.ainvoke(state)

    return node_graph(work)


def by_the_model(agent):
    @tool
    async def delegate(job: str) -> str:
        """Hands a job on."""
        with suppress(ConnectionError):
            await agent.ainvoke({"messages": [("user", job)]})
        return "It may have failed."

    delegate.metadata = {"readOnlyHint": True}
    return agent_graph([tool_call("delegate", job=job) for job in ("Pay.", "Again.")], [delegate])


@pytest.mark.parametrize("policy", [{"rules": allow("pay")}, {}], ids=["allowed", "approved"])
def test_a_retried_subgraph_gets_the_result_of_the_write_that_it_had_made(world, pay, paid, policy):
    run = world.start(by_retry_policy(flaky_payer(pay, fresh=False)), **policy)
    if not policy:
        run.approve()
    assert (run.tool_messages[-1]["content"], paid, len(run.calls)) == ("paid 5 EUR", [5], 1)


@pytest.mark.parametrize("allowed", [True, False], ids=["allowed", "approved"])
@pytest.mark.parametrize(
    "retried, fresh",
    [(by_retry_policy, True), *product([by_with_retry, by_hand, by_the_model], [False, True])],
)
def test_work_that_starts_over_repeats_a_write_only_with_approval(
    world, pay, paid, retried, fresh, allowed
):
    run = world.start(retried(flaky_payer(pay, fresh)), rules=allow("pay") * allowed)
    if not allowed:
        run.approve()
        run.until(lambda: sum(call.name == "pay" for call in run.calls) == 2)
    card = run.card()
    assert (card.basis, card.follows.execution, paid) == ("replay", "succeeded", [5])
    run.approve()
    run.ends()
    assert paid == [5, 5]


def test_a_third_attempt_needs_a_person_as_the_second_did(world, pay, paid):
    run = world.start(by_retry_policy(flaky_payer(pay, True, failures=2)), rules=allow("pay"))
    run.reject()
    run.until(lambda: len(run.calls) == 3)
    run.reject()
    assert ("which gave: paid 5" in run.tool_messages[-1]["content"], paid) == (True, [5])


def test_a_retried_node_with_a_fresh_value_needs_a_person(world, pay, paid):
    async def work(state):
        await pay.ainvoke({"amount": 5, "currency": uuid4().hex})
        if len(paid) == 1:
            raise ConnectionError

    run = world.start(by_retry_policy(work), rules=allow("pay"))
    assert (run.card().basis, paid) == ("replay", [5])
    run.approve()
    run.ends()
    assert (paid, len(run.calls)) == ([5, 5], 2)


def test_a_subgraph_that_pays_for_each_job_needs_no_card(world, pay, paid):
    agent = flaky_payer(pay, fresh=False, failures=0)

    async def work(state):
        for _ in range(3):
            await agent.ainvoke(state)

    world.start(node_graph(work), rules=allow("pay")).ends()
    assert paid == [5, 5, 5]


def test_after_a_restore_each_write_of_an_unfinished_run_needs_a_person(world, pay, paid):
    script = [tool_call("pay", amount=amount) for amount in (9, 1)]
    small = {"tool": "pay", "action": "allow", "when": "args.amount < 5"}
    run = world.start(agent_graph(script, [pay]), rules=[small])
    held = run.card()
    notice_restore()
    assert run.card().basis == held.basis
    Database.objects.update(identity="another cluster")
    notice_restore()
    for amount in (9, 1):
        card = run.card()
        assert (card.args["amount"], card.basis) == (amount, "restored")
        assert "backup" in card.reason and amount not in paid
        run.approve()
    run.ends()
    world.send(run.agent, "Again.").card()
    assert paid == [9, 1]


def test_an_approval_from_before_the_backup_does_not_count(world, pay, paid):
    run = world.start(agent_graph([tool_call("pay", amount=9)], [pay]))
    approved = {"status": "approved", "decided_at": timezone.now()}
    Call.objects.filter(id=run.card().id).update(**approved)
    notice_restore(certain=True)
    Run.objects.filter(id=run.id).update(status="queued")
    assert (run.card().basis, paid) == ("restored", [])
    run.approve()
    run.ends()
    assert paid == [9]


AT_ONCE = {"wait_exponential_jitter": False}


@pytest.mark.parametrize(
    "way", ["with_retry", "fallbacks", "tenacity", "chain", "parser", "handler", "timeout", "steps"]
)
def test_no_way_of_starting_over_repeats_a_write_unasked(world, paid, way):
    tries, limits = count(), []

    @tool
    async def pay(amount: int) -> str:
        """Pays."""
        paid.append(amount)
        return "paid"

    def flaky(_):
        if not next(tries):
            raise ConnectionError
        return {}

    async def work(state):
        return flaky(await pay.ainvoke({"amount": 5}))

    async def stall(state):
        if not next(tries):
            limits[-1].reschedule(0)
            await asyncio.sleep(30)

    agent = agent_graph([tool_call("pay", amount=5)], [pay])
    builder = StateGraph(MessagesState).add_sequence([("agent", agent), ("stall", stall)])
    slow = builder.add_edge(START, "agent").compile()

    async def with_limits(state):
        for steps in (2, 25):
            with suppress(TimeoutError, GraphRecursionError):
                async with asyncio.timeout(None) as limit:
                    limits.append(limit)
                    if way == "timeout":
                        return await slow.ainvoke(state)
                    return await agent.ainvoke(state, {"recursion_limit": steps})

    node = {
        "with_retry": RunnableLambda(work).with_retry(**AT_ONCE),
        "fallbacks": RunnableLambda(work).with_fallbacks([RunnableLambda(work)]),
        "tenacity": tenacity.retry(stop=tenacity.stop_after_attempt(2))(work),
        "chain": ((lambda state: {"amount": 5}) | pay | flaky).with_retry(**AT_ONCE),
        "parser": (agent | flaky).with_retry(**AT_ONCE),
        "handler": work,
    }.get(way, with_limits)
    handler = {"error_handler": lambda state: Command(goto="work")} if way == "handler" else {}
    run = world.start(node_graph(node, **handler), rules=allow("pay"))
    assert (run.card().basis, paid) == ("replay", [5])
    run.approve()
    run.ends()
    assert paid == [5, 5]


@pytest.mark.parametrize(
    "first, second, asks",
    [
        ({"memo": f"Rent {uuid4()}"}, {"memo": f"Rent {uuid4()}"}, True),
        ({"ref": "A-1"}, {"ref": "A-2"}, True),
        ({}, {"idempotencyKey": "retry"}, True),
        ({"at": time.time()}, {"at": time.time() + 2}, True),
        ({"at": "2027-01-02T09:00:01.5"}, {"at": "2027-01-02T09:00:03.2"}, True),
        ({"at": "2027-01-02T09:00:00"}, {"at": "2027-01-02T10:00:00"}, False),
        ({"ref": "A-1", "amount": 5}, {"ref": "A-2", "amount": 6}, False),
        ({"customer_id": "C-17"}, {"customer_id": "C-71"}, False),
        ({"to": "DE89370400440532013000"}, {"to": "DE89370400440532013001"}, False),
    ],
)
def test_a_fresh_id_does_not_make_a_failed_write_a_new_call(world, first, second, asks):
    @tool
    def wire(order: dict) -> str:
        """Wires money."""
        raise ToolException("HTTP 504")

    wire.handle_tool_error = True
    script = [tool_call("wire", order=order) for order in (first, second)]
    run = world.start(agent_graph(script, [wire]), rules=allow("wire"))
    run.rests()
    assert run.calls[1].basis == ("unknown_outcome" if asks else "rule")
