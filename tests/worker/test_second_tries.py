"""No decision is wasted: one that can't be used is refused at once, or comes back to its card."""

from datetime import datetime
from functools import partial

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.tools import ToolRuntime
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt
from pydantic import BaseModel, field_validator, model_validator

from gate.testing import tool_calls
from nace_review.errors import Invalid
from nace_review.ledger import decisions
from nace_review.ledger.models import Call, Decision
from nace_review.runs.models import Interrupt
from tests.support.world import RITA, agent_graph, node_graph

MODES = pytest.mark.parametrize("mode", ["batched", "per_call"])
WORDS = "  Use the blue one.\n<b>Not</b> the red. "


class Item(BaseModel):
    sku: str
    quantity: int = 1

    @field_validator("quantity")
    @classmethod
    def in_stock(cls, quantity):
        if quantity > 9:
            raise ValueError("Only 9 are in stock.")
        return quantity


@pytest.fixture
def order(paid):
    @tool
    def order(items: list[Item], runtime: ToolRuntime, at: datetime | None = None) -> str:
        """Orders."""
        paid.append((items[0].quantity, at))
        return "ordered"

    return order


@tool
def ask_user(question: str) -> str:
    """Asks."""
    raise AssertionError("A person answers in its place.")


ORDER = ("order", {"items": [{"sku": "a"}]})
ASK = ("ask_user", {"question": "Which?"})


def respond(card, message=WORDS):
    return decisions.decide(card.id, Decision(type="respond", message=message), acting_user=RITA)


def inbox_request(name, args, *allowed):
    config = {f"allow_{word}": True for word in allowed}
    return {"action_request": {"action": name, "args": args}, "config": config}


def test_a_bad_date_and_a_misspelt_key_are_refused_when_sent(world, order, paid):
    run = world.start(agent_graph([tool_calls(ORDER)], [order]))
    with pytest.raises(Invalid) as refused:
        run.edit({"items": [{"sku": "a", "quantty": 2}], "at": "2027-03-32 5pm"})
    assert refused.value.fields.keys() == {"args.at", "args.items.0.quantty"}
    run.edit({"items": [{"sku": "a", "quantity": 2}], "at": "2027-03-31 17:00"})
    run.ends()
    assert paid == [(2, datetime(2027, 3, 31, 17))]


@MODES
def test_an_edit_that_the_tool_refuses_comes_back_before_the_graph_gets_it(
    world, order, paid, mode
):
    hitl = HumanInTheLoopMiddleware({"order": True}, interrupt_mode=mode)
    run = world.start(agent_graph([tool_calls(ORDER)], [order], middleware=[hitl]))
    first, edit = run.card(), {"items": [{"sku": "a", "quantity": 10}], "at": None}
    run.edit(edit)
    again = run.card()
    assert (again.id, again.returned["args"], again.returned["by"]) == (first.id, edit, "rita")
    assert again.returned["faults"] == {"args.items.0.quantity": "Only 9 are in stock."}
    run.edit({"items": [{"sku": "a", "quantity": 9}], "at": None})
    run.ends()
    assert paid == [(9, None)]
    assert [(call.status, call.returned) for call in run.calls] == [("edited", None)]


@pytest.mark.parametrize("mode", [None, "batched", "per_call"])
def test_a_check_of_all_the_arguments_together_comes_back_too(world, paid, mode):
    class Span(BaseModel, arbitrary_types_allowed=True):
        start: int
        end: int
        runtime: ToolRuntime  # so that it can't be checked until the call is made

        @model_validator(mode="after")
        def in_order(self):
            if self.start > self.end:
                raise ValueError("It ends before it starts.")
            return self

    @tool(args_schema=Span)
    def book(start: int, end: int, runtime: ToolRuntime) -> str:
        """Books."""
        paid.append((start, end))
        return "booked"

    hitl = [HumanInTheLoopMiddleware({"book": True}, interrupt_mode=mode)] if mode else []
    turn = tool_calls(("book", {"start": 1, "end": 2}))
    run = world.start(agent_graph([turn], [book], middleware=hitl))
    first = run.card()
    run.edit({"start": 3, "end": 2})
    again = run.card()
    assert again.id == first.id
    assert "It ends before it starts." in again.returned["faults"]["args"]
    run.edit({"start": 3, "end": 4})
    run.ends()
    assert paid == [(3, 4)]


@MODES
def test_a_response_stands_for_the_result_beside_other_calls(world, order, paid, mode):
    asks = {"order": True, "ask_user": {"allowed_decisions": ["respond"]}}
    hitl = HumanInTheLoopMiddleware(asks, interrupt_mode=mode)
    run = world.start(agent_graph([tool_calls(ASK, ORDER)], [order, ask_user], middleware=[hitl]))
    cards = {card.name: card for card in run.cards()}
    for wrong in (run.approve, run.reject, *(partial(respond, message=m) for m in " \0")):
        with pytest.raises(Invalid):
            wrong(cards["ask_user"])
    respond(cards["ask_user"])
    run.approve(cards["order"])
    assert {m["name"]: m["content"] for m in run.tool_messages} == {
        "ask_user": WORDS,
        "order": "ordered",
    }
    assert sorted((call.name, call.status, call.execution) for call in run.calls) == [
        ("ask_user", "responded", "not_run"),
        ("order", "approved", "succeeded"),
    ]


def test_a_call_that_only_the_gate_holds_takes_no_response(world, order):
    run = world.start(agent_graph([tool_calls(ORDER)], [order]))
    with pytest.raises(Invalid, match="does not take “respond”"):
        respond(run.card())


@MODES
def test_a_step_that_takes_only_a_rejection_gets_a_card(world, order, mode):
    asks = {"order": {"allowed_decisions": ["reject"]}}
    hitl = HumanInTheLoopMiddleware(asks, interrupt_mode=mode)
    run = world.start(agent_graph([tool_calls(ORDER)], [order], middleware=[hitl]))
    run.reject(message="Never.")
    assert "Never." in run.tool_messages[0]["content"]


def test_a_response_is_given_to_a_step_that_was_stored_as_a_question(world):
    hitl = HumanInTheLoopMiddleware({"ask_user": {"allowed_decisions": ["respond"]}})
    run = world.start(agent_graph([tool_calls(ASK)], [ask_user], middleware=[hitl]))
    Call.objects.filter(id=run.card().id).delete()
    Interrupt.objects.filter(run=run.id).update(kind="question", carded=False)
    run.answer("Blue.")
    assert run.tool_messages[0]["content"] == "Blue."


def test_agent_inbox_takes_a_response_beside_an_approval(world):
    got, asked = [], [inbox_request(*ASK, "respond"), inbox_request(*ORDER, "accept", "ignore")]
    run = world.start(node_graph(lambda state: got.extend(interrupt(asked))))
    question, order = run.cards()
    with pytest.raises(Invalid, match="does not take"):
        respond(order)
    respond(question)
    run.approve(order)
    run.ends()
    assert (got[0], got[1]["type"]) == ({"type": "response", "args": WORDS}, "accept")


def test_an_agent_inbox_notice_takes_only_the_answers_that_it_allows(world):
    run = world.start(
        node_graph(lambda state: interrupt([inbox_request("FYI", {}, "ignore")]) and {})
    )
    with pytest.raises(Invalid, match=r"value\.0\.type"):
        run.answer([{"type": "response", "args": "Thanks."}])
    run.answer([{"type": "ignore", "args": None}])
    run.ends()


def test_of_two_answers_only_the_refused_one_comes_back(world):
    got = {}

    def asker(name):
        def ask(state):
            first = interrupt(name, response_schema=Item)
            got[name] = (first.quantity, interrupt(f"{name} again"))

        return ask

    builder = StateGraph(MessagesState)
    for name in ("good", "bad"):
        builder.add_node(name, asker(name)).add_edge(START, name)
    run = world.start(builder.compile())

    def pending():
        return {row.value: row for row in run.ends("waiting").interrupts.filter(status="pending")}

    def answer(row, value):
        decisions.answer(row.id, value, acting_user=RITA)

    first = pending()
    both = Interrupt.objects.filter(id=first["good"].id)  # so that one attempt gets both
    both.update(status="answered", answer={"sku": "a", "quantity": 2})
    answer(first["bad"], {"sku": "a", "quantity": 10})
    assert (pending()["bad"].id, "good" in pending()) == (first["bad"].id, False)
    answer(first["bad"], {"sku": "a", "quantity": 3})
    for words, row in pending().items():
        answer(row, words)
    run.ends()
    assert got == {"good": (2, "good again"), "bad": (3, "bad again")}
