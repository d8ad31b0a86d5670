"""Every pause reaches a person, and is answered in its own shape."""

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt
from pydantic import BaseModel, field_validator

from gate.testing import tool_call, tool_calls
from nace_review.errors import Conflict, Invalid
from nace_review.ledger import decisions
from nace_review.runs import actions
from nace_review.runs.models import Interrupt
from tests.support.world import DEV, OMAR, RITA, agent_graph, allow, node_graph

pytestmark = pytest.mark.parametrize("pay", ["sync"], indirect=True)
PAY_FIVE = [tool_call("pay", amount=5)]


def asking(world, value, **options):
    got = []
    run = world.start(node_graph(lambda state: got.append(interrupt(value, **options))))
    return run, got


@pytest.mark.parametrize("mode", [{}, {"interrupt_mode": "per_call"}])
def test_human_in_the_loop_requests_are_cards_and_nobody_is_asked_twice(world, pay, paid, mode):
    turn = tool_calls(*[("pay", {"amount": amount}) for amount in ("1", 2, 3)])
    hitl = HumanInTheLoopMiddleware({"pay": True}, **mode)
    run = world.start(agent_graph([turn], [pay], middleware=[hitl]))
    cards = {card.args["amount"]: card for card in run.cards()}
    run.edit({"amount": 30, "currency": "EUR"}, cards[3])
    run.reject(cards[2], "No.")
    run.approve(cards[1])
    run.ends()
    assert sorted(paid) == [1, 30]
    assert sorted((call.args["amount"], call.status, call.execution) for call in run.calls) == [
        (1, "approved", "succeeded"),
        (2, "rejected", "not_run"),
        (3, "edited", "succeeded"),
    ]


@pytest.mark.parametrize("mode", [{}, {"interrupt_mode": "per_call"}])
def test_a_card_takes_only_the_decisions_that_its_interrupt_does(world, pay, mode):
    hitl = HumanInTheLoopMiddleware({"pay": {"allowed_decisions": ["approve", "reject"]}}, **mode)
    run = world.start(agent_graph(PAY_FIVE, [pay], middleware=[hitl]), rules=allow("pay"))
    assert run.card().basis == "agent_asks"
    with pytest.raises(Invalid, match="does not take"):
        run.edit({"amount": 1})


def test_a_block_rule_answers_a_graphs_own_approval_step(world, pay, paid):
    graph = agent_graph(PAY_FIVE, [pay], middleware=[HumanInTheLoopMiddleware({"pay": True})])
    run = world.start(graph, rules=[{"tool": "pay", "action": "block"}])
    assert "deny.blocked" in run.tool_messages[0]["content"]
    assert paid == []


def test_a_nace_approval_is_answered_with_both_ids_and_top_level_arguments(world, pay):
    value = {"type": "nace_tool_approval", "name": "pay", "args": {"amount": 5}}
    run, got = asking(world, {**value, "tool_call_id": "c1", "nace_gate_id": "gate:0"})
    run.edit({"amount": 6})
    run.ends()
    assert got == [
        {"type": "edit", "args": {"amount": 6}, "tool_call_id": "c1", "nace_gate_id": "gate:0"}
    ]


def inbox_request(args):
    config = dict.fromkeys(["allow_accept", "allow_edit", "allow_respond", "allow_ignore"], True)
    return {"action_request": {"action": "pay", "args": args}, "config": config}


def test_agent_inbox_requests_are_answered_as_a_list(world, pay):
    run, got = asking(world, [inbox_request({"amount": 1}), inbox_request({"amount": 2})])
    first, second = run.cards()
    run.reject(second, "Too much.")
    run.approve(first)
    run.ends()
    assert [answer["type"] for answer in got[0]] == ["accept", "response"]
    assert "Too much." in got[0][1]["args"]


def test_a_tool_wrapped_in_its_own_approval_is_asked_about_once(world, pay, paid):
    @tool("pay", args_schema=pay.args_schema)
    def wrapped(**args) -> str:
        """Asks, then pays."""
        assert interrupt([inbox_request(args)])[0]["type"] == "accept"
        return pay.invoke(args)

    run = world.start(agent_graph(PAY_FIVE, [wrapped]))
    run.approve()
    run.ends()
    assert paid == [5]


def test_a_tools_own_question_gets_its_own_answer(world, pay):
    @tool
    def ask() -> str:
        """Asks."""
        return interrupt("Which account?")

    run = world.start(agent_graph([tool_call("ask")], [ask]))
    run.approve()
    assert run.interrupt().value == "Which account?"
    assert run.calls[0].execution == "suspended"
    run.answer("Savings")
    assert run.tool_messages[0]["content"] == "Savings"
    assert len(run.calls) == 1


def test_an_answer_is_never_given_to_the_next_question(world, pay, paid):
    got = []

    def work(state):
        first = interrupt("First?")
        pay.invoke({"amount": 5})
        got.append((first, interrupt("Second?")))

    run = world.start(node_graph(work))
    first = run.interrupt()
    run.answer("one")
    card = run.card()
    Interrupt.objects.filter(id=first.id).update(used=False)  # as a crash would leave it
    run.approve(card)
    assert (run.interrupt().value, got) == ("Second?", [])
    with pytest.raises(Conflict, match="rita has already answered"):
        decisions.answer(first.id, "again", acting_user=OMAR)
    run.answer(None)
    run.ends()
    assert (got, paid) == ([("one", None)], [5])


def test_an_answer_is_checked_against_the_schema_and_asked_again_if_the_graph_refuses_it(
    world, pay
):
    class Refund(BaseModel):
        amount: int

        @field_validator("amount")
        @classmethod
        def even(cls, amount):
            assert amount % 2 == 0, "Make it even."
            return amount

    run, got = asking(world, "How much?", response_schema=Refund)
    question = run.interrupt()
    with pytest.raises(Invalid, match=r"value\.amont: .*Did you mean “amount”"):
        run.answer({"amount": 2, "amont": 4})
    with pytest.raises(Invalid, match=r"value\.amount"):
        run.answer({"amount": "some"})
    run.answer({"amount": 3})
    again = run.interrupt()
    assert (again.id, again.answer, again.answered_by) == (question.id, {"amount": 3}, "")
    assert again.error.startswith("value.amount: Make it even.")
    run.answer({"amount": 4})
    run.ends()
    assert got == [Refund(amount=4)]


def test_an_elicitation_needs_an_answer_for_each_request(world, pay):
    form = {"type": "object", "properties": {"pin": {"type": "integer"}}, "required": ["pin"]}
    request = {"key": "k", "message": "Your PIN?", "mode": "form", "requested_schema": form}
    run, got = asking(world, {"type": "mcp_elicitation", "tool_name": "t", "requests": [request]})
    for wrong in ({}, {"responses": {"k": {"action": "accept"}}}):
        with pytest.raises(Invalid):
            run.answer(wrong)
    answer = {"responses": {"k": {"action": "accept", "content": {"pin": 1}}}}
    run.answer(answer)
    run.ends()
    assert got == [answer]


def test_a_static_breakpoint_waits_for_a_person(world, pay):
    builder = StateGraph(MessagesState).add_node(
        "say", lambda state: {"messages": [AIMessage("Hi")]}
    )
    run = world.start(builder.add_edge(START, "say").compile(interrupt_before=["say"]))
    assert run.interrupt().value == {"type": "breakpoint", "next": ["say"]}
    run.answer(None)
    assert run.messages[-1]["content"] == "Hi"


def test_cancelling_withdraws_a_question(world, pay):
    run, _ = asking(world, "Sure?")
    question = run.interrupt()
    run.cancel()
    with pytest.raises(Conflict, match="withdrawn"):
        decisions.answer(question.id, "yes", acting_user=OMAR)


def test_an_unanswered_question_fails_its_run_and_a_retry_asks_again(world, pay):
    graph = node_graph(lambda state: {"messages": [("ai", interrupt("Which one?"))]})
    run = world.start(graph, deadline_seconds=600)
    question = run.interrupt()
    assert 590 < (question.deadline - question.created_at).total_seconds() < 610
    run.row.interrupts.update(deadline=question.created_at)
    with pytest.raises(Conflict, match="expired before anyone answered"):
        decisions.answer(question.id, "Late", acting_user=RITA)
    assert "Nobody answered" in run.ends("failed").error
    actions.retry_run(run.id, acting_user=DEV)
    run.answer("This one")
    assert run.messages[-1]["content"] == "This one"
