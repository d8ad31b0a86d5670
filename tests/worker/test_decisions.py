"""A decision is bound to one call, is never lost, and wins alone."""

import itertools
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from decimal import Decimal

import pytest
from django.db import connection
from django.utils import timezone
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from pydantic import BaseModel, Field, field_validator

from gate.testing import tool_call, tool_calls
from nace_review.errors import Conflict, Forbidden, Invalid
from nace_review.ledger.models import Call
from nace_review.runs import leases
from tests.support.world import DEV, OMAR, RITA, agent_graph, allow, node_graph, tool_node_graph

PAY_FIVE = [tool_call("pay", amount=5)]
one_way = pytest.mark.parametrize("pay", ["async"], indirect=True)


def test_an_approval_sent_again_does_not_approve_the_next_call(world, pay, paid):
    run = world.start(agent_graph([*PAY_FIVE, tool_call("pay", amount=9999)], [pay]))
    first = run.approve()
    assert run.card().args["amount"] == 9999
    with pytest.raises(Conflict, match="rita has already approved"):
        run.approve(first)
    assert (run.card().args["amount"], paid) == (9999, [5])


@one_way
def test_of_two_reviewers_at_once_one_wins_and_the_other_is_told_who(world, pay, paid):
    run = world.start(agent_graph(PAY_FIVE, [pay]))
    card, together = run.card(), threading.Barrier(2)

    def approve(reviewer):
        together.wait()
        try:
            return run.approve(card, reviewer).decided_by
        except Conflict as conflict:
            return str(conflict)
        finally:
            connection.close()

    with ThreadPoolExecutor() as pool:
        winner, loser = sorted(pool.map(approve, [RITA, OMAR]), key=len)
    assert loser == f"{winner} has already approved this call."
    run.ends()
    assert paid == [5]


@pytest.mark.parametrize("shape", [agent_graph, tool_node_graph])
def test_a_decision_that_comes_before_its_pause_is_saved_is_kept(world, shape, pay, paid):
    go = threading.Event()

    @tool
    def slow() -> str:
        """Takes its time."""
        return str(go.wait(30))

    turn = tool_calls(("slow", {}), ("pay", {"amount": 5}))
    run = world.start(shape([turn], [slow, pay]), rules=allow("slow"))
    run.until(lambda: len(run.calls) == 2)
    run.approve(next(call for call in run.calls if call.name == "pay"))
    assert run.row.status == "running"
    go.set()
    run.ends()
    assert paid == [5]
    assert len(run.calls) == 2


@one_way
def test_the_stored_verdict_stands_when_the_judge_would_now_allow(world, drex, pay, paid):
    drex.judge(risk=0.5)
    run = world.start(agent_graph(PAY_FIVE, [pay]))
    card = run.card()
    drex.judge(risk=0)
    run.reject(card, "Wrong account.")
    (reply,) = run.tool_messages
    assert (reply["status"], paid, len(drex.requests)) == ("error", [], 1)
    assert "deny.rejected" in reply["content"] and "Wrong account." in reply["content"]
    assert reply["artifact"]["nace_verdict"]["risk"] == 0.5


@one_way
@pytest.mark.usefixtures("replaying")
def test_a_replay_with_other_arguments_is_a_new_call(world, pay, paid):
    amounts = itertools.count(1)

    async def work(state):
        await pay.ainvoke({"amount": next(amounts)})

    run = world.start(node_graph(work))
    run.approve()
    assert (run.card().args["amount"], paid) == (2, [])
    run.cancel()


@one_way
@pytest.mark.usefixtures("replaying")
def test_a_card_that_a_replay_no_longer_reaches_is_withdrawn(world, pay, paid):
    amounts = itertools.count(10)

    def turn(messages):
        return tool_calls(("pay", {"amount": 1}), ("pay", {"amount": next(amounts)}))

    tools = tool_node_graph([], [pay]).nodes["tools"].bound

    async def work(state):
        message = turn([])
        for place, call in enumerate(message.tool_calls):
            call["id"] = str(place)
        await tools.ainvoke({"messages": [message]})

    run = world.start(node_graph(work))
    cards = {card.args["amount"]: card for card in run.cards()}
    run.approve(cards[1])
    assert run.card().args["amount"] == 11
    with pytest.raises(Conflict, match="withdrawn"):
        run.approve(cards[10])
    assert paid == [1]


@one_way
def test_a_reused_call_id_is_a_new_call(world, pay, paid):
    turn = AIMessage("", tool_calls=[{"id": "same", "name": "pay", "args": {"amount": 5}}])
    run = world.start(agent_graph([turn, turn], [pay]))
    run.approve()
    run.card()
    assert paid == [5]


@one_way
def test_a_repeat_of_a_rejected_call_bothers_nobody_and_ends_the_run(world, pay, paid):
    spellings = itertools.cycle([{"amount": 5}, {"amount": "5"}, {"amount": 5, "currency": "EUR"}])
    graph = agent_graph(lambda messages: tool_calls(("pay", next(spellings))), [pay])
    run = world.start(graph, max_refusals=3)
    run.reject()
    assert "repeated a refused call 3 times" in run.ends("failed").error
    assert [call.status for call in run.calls] == ["rejected", *["blocked"] * 3]
    assert paid == []


@one_way
def test_rules_and_reviewers_see_arguments_after_coercion_and_defaults(world, pay, paid):
    rules = [*allow("pay"), {"tool": "pay", "action": "ask", "when": "args.amount > 500"}]
    script = [tool_call("pay", amount="7"), tool_call("pay", amount="9999", junk=1)]
    run = world.start(agent_graph(script, [pay]), rules=rules)
    assert run.card().args == {"amount": 9999, "currency": "EUR"}
    assert paid == [7]


@one_way
def test_arguments_that_the_schema_refuses_go_back_to_the_model(world, pay, paid):
    run = world.start(agent_graph([tool_call("pay", amount="lots")], [pay]))
    assert "valid integer" in run.tool_messages[0]["content"]
    assert (run.lines(), paid) == ([("pay", {"amount": "lots"}, "blocked", "not_run")], [])


class Item(BaseModel):
    price: Decimal
    ref: uuid.UUID = Field(default_factory=uuid.uuid4)


class Order(BaseModel):
    items: list[Item]
    due: date
    euros: int = 0
    ratio: object = None
    email: str = ""
    token: str = Field(default_factory=lambda: uuid.uuid4().hex)

    @field_validator("euros")
    @classmethod
    def in_cents(cls, euros):
        return euros * 100

    @field_validator("email")
    @classmethod
    def lowered(cls, email):
        return email.lower()


@pytest.fixture
def ordering(world):
    got = []

    @tool(args_schema=Order)
    def order(**values) -> str:
        """Orders."""
        got.append(values)
        return "ordered"

    args = {"items": [{"price": "1.10"}], "due": "2027-01-02", "euros": 3, "ratio": 1.0}
    return world.start(agent_graph([tool_calls(("order", args))], [order])), got


def test_a_fresh_default_and_a_validators_result_run_as_they_were_shown(ordering):
    run, got = ordering
    shown = run.approve().args
    run.ends()
    (values,) = got
    assert (values["token"], values["euros"]) == (shown["token"], 300)
    assert str(values["items"][0].ref) == shown["items"][0]["ref"]


def test_an_edit_changes_only_what_the_reviewer_changed_and_the_model_is_told(ordering):
    run, got = ordering
    shown = run.card().args
    run.edit({**shown, "email": "Ana@Example.com", "ratio": 1})  # as a browser would send 1.0
    (reply,) = run.tool_messages
    (values,) = got
    assert (values["email"], values["due"], values["euros"]) == (
        "ana@example.com",
        date(2027, 1, 2),
        300,
    )
    assert (repr(values["ratio"]), values["items"][0].price) == ("1.0", Decimal("1.10"))
    assert values["token"] == shown["token"]
    assert "reviewer edited" in reply["content"] and "ana@example.com" in reply["content"]
    (call,) = run.calls
    assert (call.args, call.edited_args["email"]) == (shown, "ana@example.com")


@one_way
@pytest.mark.parametrize(
    "args, field",
    [
        ({"amount": "many"}, "args.amount"),
        ({"currency": "EUR"}, "args.amount"),
        ({"amount": 5, "amuont": 6}, "args.amuont"),
        ({"amount": float("nan")}, "args"),
        ({"amount": 5000}, "args"),
    ],
)
def test_an_edit_must_pass_the_schema_and_the_block_rules(world, pay, args, field):
    rules = [{"tool": "pay", "action": "block", "when": "args.amount > 1000"}]
    run = world.start(agent_graph(PAY_FIVE, [pay]), rules=rules)
    with pytest.raises(Invalid) as refused:
        run.edit(args)
    assert list(refused.value.fields) == [field]
    assert run.card().edited_args is None


@one_way
def test_past_its_deadline_a_call_expires_and_counts_as_rejected(world, pay, paid):
    run = world.start(agent_graph(PAY_FIVE, [pay]), deadline_seconds=3600)
    card = run.card()
    run.set_policy(deadline_seconds=1)
    assert (run.card().deadline - card.created_at).total_seconds() == 3600
    Call.objects.filter(id=card.id).update(deadline=timezone.now())
    with pytest.raises(Conflict, match="expired"):
        run.approve(card)
    assert "deny.approval_expired" in run.tool_messages[0]["content"]
    assert paid == []


@one_way
def test_a_sweep_expires_a_call_that_nobody_looks_at(world, pay):
    run = world.start(agent_graph(PAY_FIVE, [pay]), deadline_seconds=1)
    run.until(lambda: not run.row.active)
    assert [call.status for call in run.calls] == ["expired"]


@one_way
def test_a_block_rule_added_while_a_call_waits_stops_it(world, pay, paid):
    run = world.start(agent_graph(PAY_FIVE, [pay]))
    card = run.card()
    run.set_policy(rules=[{"tool": "p*", "action": "block"}])
    with pytest.raises(Conflict, match="blocked"):
        run.approve(card)
    assert "deny.blocked" in run.tool_messages[0]["content"]
    assert paid == []


@one_way
def test_a_policy_applies_at_once_even_to_a_run_at_work(world, pay, paid):
    arrived, go = threading.Semaphore(0), threading.Semaphore(0)

    @tool
    def slow() -> str:
        """Takes its time."""
        arrived.release()
        return str(go.acquire(timeout=30))

    async def work(state):
        await slow.ainvoke({})
        await pay.ainvoke({"amount": 5})

    run = world.start(node_graph(work), rules=allow("*"))
    assert arrived.acquire(timeout=30)
    run.set_policy(rules=[{"tool": "pay", "action": "block"}])
    go.release()
    assert "deny.blocked" in run.ends("failed").error
    assert (paid, run.calls[-1].policy.number) == ([], 2)


@one_way
def test_only_a_reviewer_who_did_not_start_the_run_may_approve(world, pay):
    run = world.start(agent_graph(PAY_FIVE, [pay]), limits={"forbid_self_approval": True})
    both = DEV.__class__(DEV.id, DEV.name, DEV.roles | RITA.roles)
    for actor, reason in [(DEV, "not a reviewer"), (both, "You started this run")]:
        with pytest.raises(Forbidden, match=reason):
            run.approve(by=actor)
    assert run.approve().status == "approved"


@pytest.mark.parametrize("change", ["default", "type", "node"])
def test_a_paused_run_whose_code_has_changed_runs_what_was_shown_or_nothing(world, change):
    got = []

    def version(**fields):
        schema = type(
            "Args",
            (BaseModel,),
            {
                "__annotations__": {k: v[0] for k, v in fields.items()},
                **{k: v[1] for k, v in fields.items()},
            },
        )

        @tool(args_schema=schema)
        def pay(**values) -> str:
            """Pays."""
            got.append(values)
            return "paid"

        return tool_node_graph(PAY_FIVE, [pay])

    run = world.start(version(amount=(int, 0), currency=(str, "EUR")))
    card = run.card()
    world.graphs[run.agent.id] = {
        "default": version(amount=(int, 0), currency=(str, "BTC")),
        "type": version(amount=(int, 0), currency=(str, "EUR"), express=(bool, True)),
        "node": node_graph(lambda state: None),
    }[change]
    run.approve(card)
    if change == "node":
        assert "no longer has the step" in run.ends("failed").error
    else:
        assert (run.card().basis, run.card().args != card.args) == ("tool_changed", True)
    assert got == []


@pytest.mark.parametrize("pay", ["async"], indirect=True)
@pytest.mark.parametrize("how, args", [("approved", None), ("edited", {"amount": 6})])
def test_a_second_decider_is_told_of_the_first_though_a_rule_stopped_the_call(
    world, pay, paid, monkeypatch, how, args
):
    run = world.start(agent_graph([tool_call("pay", amount=5)], [pay]))
    card = run.card()
    with monkeypatch.context() as patch:
        patch.setattr(leases, "claim", lambda run_id: None)
        run.edit(args, card) if args else run.approve(card)
        run.set_policy(rules=[{"tool": "pay", "action": "block"}])
    world.runner.submit(run.id)
    run.ends()
    with pytest.raises(Conflict, match=f"rita has already {how} this call. It was then blocked"):
        run.approve(card, by=OMAR)
    assert paid == []
